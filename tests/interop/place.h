// The places where the two ends of a test run, and the programs that run there.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/process.h"

namespace spraynic::testing {

// The reason to skip, if a privilege, a program or a kernel feature is lacking to run `script` in a
// new network namespace. Throws if it fails for any other cause.
std::optional<std::string> UnlessNamespaceRuns(const std::string& script);

inline constexpr const char* kOperations = SPRAYNIC_INTEROP_BUILD "/operations";

// For what may have to start DPDK in the guest, on a loaded machine.
inline constexpr Nanos kGuestPatience = 3 * kPatience;

// A file of tests/interop, in the source tree.
std::string InteropFile(const std::string& name);

// `prefix`, whose words may hold spaces, and then the words of `line`.
Command Words(std::vector<std::string> prefix, const std::string& line);

// One of this folder's scapy programs.
Command Python(const std::string& program, std::vector<std::string> arguments);

// For a server on our NIC, outside the guest. False if it ends first.
bool WaitUntilOurCmListens(const Process& server);

class Place {
 public:
  virtual ~Place() = default;

  virtual Command Inside(Command command) const = 0;

  // The output of a script in which every command must succeed.
  std::string Shell(const std::string& script) const;

  // Starts `server`, and returns when `script` succeeds. Throws if the server ends first.
  std::unique_ptr<Process> StartUntil(const Command& server, const std::string& script) const;
  std::unique_ptr<Process> StartListener(const Command& server, uint16_t tcp_port) const;
};

// A network namespace on this machine.
class Site : public Place {
 public:
  Command Inside(Command command) const override { return namespace_.Inside(std::move(command)); }

  // Adds a veth pair that is up. Its ends have these names, here and at `other`.
  void Join(const std::string& here, const Site& other, const std::string& there) const;

 private:
  NetworkNamespace namespace_;
};

// Room for a path MTU of 4096 under the longest headers.
inline constexpr int kLinkMtu = 4400;

// `spraynic switch`, once it forwards.
std::unique_ptr<Process> StartSwitch(const Place& place, std::vector<std::string> arguments);

using CounterValues = std::map<std::string, uint64_t>;

// From the first line of a --stats file.
CounterValues ReadCounters(const std::string& file);

// One end of `spraynic gen`, with its device options.
struct GeneratorEnd {
  const Place& place;
  std::string options;
};

// A run of `spraynic gen --verify`, in which the receiver compares every byte.
class Transfer {
 public:
  // The sender reaches the receiver's TCP listener at `receiver_address`.
  Transfer(const GeneratorEnd& sender, const GeneratorEnd& receiver,
           const std::string& receiver_address, const std::string& traffic);

  struct Report {
    uint64_t bytes = 0;
    uint64_t retransmits = 0;
    std::vector<uint64_t> frames_sent;  // On each plane.
  };

  // Waits for the end of the run, and expects every request to have succeeded.
  Report ExpectIntact();
  // The same for a run with no limit, which this ends.
  Report Stop();

  // Returns when the receiver has placed much more than can be in flight. Throws if it does not.
  void AwaitProgress() const;

 private:
  std::unique_ptr<Process> receiver_;
  std::unique_ptr<Process> sender_;
};

}  // namespace spraynic::testing
