// What tests need to run the built commands. Set-up that fails throws, which ends the test.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "lib/base/process.h"

namespace spraynic {

// Lets a test write `EXPECT_EQ(result.exit_code, 0) << result`.
std::ostream& operator<<(std::ostream& stream, const ProcessResult& result);

}  // namespace spraynic

namespace spraynic::testing {

// Long enough for a loaded machine: only a hang should reach it.
inline constexpr Nanos kPatience = 60 * kSecond;

// The built `spraynic`, from SPRAYNIC_BIN.
std::string SpraynicPath();

// `spraynic ARGUMENTS`, to adjust and then pass to Start or Finish.
Command Spraynic(std::vector<std::string> arguments);

std::unique_ptr<Process> Start(const Command& command);
ProcessResult Finish(Process& process, Nanos timeout = kPatience);
ProcessResult Finish(const Command& command, Nanos timeout = kPatience);

// The standard output of a command that must succeed.
std::string OutputOf(const Command& command, Nanos timeout = kPatience);

// A value for Command::uid: `nobody` when the tests run as root, and otherwise no change.
std::optional<uid_t> OrdinaryUser();

// Polls until `condition` holds. False if it never did.
bool Eventually(const std::function<bool()>& condition, Nanos timeout = kPatience);

// A private directory that is SPRAYNIC_DIR for as long as it lives.
class TemporaryDirectory {
 public:
  explicit TemporaryDirectory(std::optional<uid_t> owner = std::nullopt);
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  std::optional<std::string> previous_;
};

uint16_t FreeTcpPort();

// Waits until `port` is listening in the network namespace of `server`, without connecting: a
// one-shot server would take the probe for its client. False if `server` ends first.
bool WaitUntilListening(const Process& server, uint16_t port);

// A network namespace with only its loopback interface, which is up.
class NetworkNamespace {
 public:
  NetworkNamespace();
  NetworkNamespace(const NetworkNamespace&) = delete;
  NetworkNamespace& operator=(const NetworkNamespace&) = delete;
  ~NetworkNamespace();

  const std::string& name() const { return name_; }
  Command Inside(Command command) const;

 private:
  std::string name_;
};

// Two network namespaces, sides 0 and 1, joined by a veth pair that is up and has no addresses.
class VethPair {
 public:
  // The name of the veth end on either side.
  static constexpr const char* kInterface = "wire0";

  // The reason to skip, if this user or kernel cannot make one.
  static std::optional<std::string> Unavailable();

  explicit VethPair(int mtu = 1500);

  // `command`, run inside one side.
  Command Inside(int side, Command command) const;

  // Gives the kernel an address, such as "10.0.0.1/24", on the end of one side.
  void AddAddress(int side, const std::string& address) const;

  // A counter of the end of one side, such as "tx_bytes".
  uint64_t Statistic(int side, const std::string& name) const;

 private:
  NetworkNamespace sides_[2];
};

}  // namespace spraynic::testing
