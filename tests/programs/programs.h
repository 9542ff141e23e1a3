// Runs stock RDMA programs against each other, and reads what their devices counted.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tests/cli/installation.h"

namespace spraynic::testing {

// One line of a --stats file.
struct DeviceStats {
  std::string description;
  std::map<std::string, uint64_t> counters;
};

std::vector<DeviceStats> ReadStats(const std::string& file);
uint64_t Total(const std::vector<DeviceStats>& devices, const std::string& counter);

// A server and its client. In both commands, PORT stands for a free port number.
struct Pair {
  std::string server;
  std::string client;
  // The least payload that each end's device must place in memory.
  uint64_t to_server = 0;
  uint64_t to_client = 0;
  std::string client_says;
  bool listens_on_tcp = true;  // Otherwise through the connection manager.
  // UC and UD never send again, so one lost or overtaken packet leaves a ping-pong waiting for
  // ever, as it would on hardware. On a faulty fabric these get reordering without loss, and keep
  // to one packet in flight, which it can only delay.
  bool reliable = true;
  // What either end prints when a known flaw of the program itself strikes. It is then run again.
  std::string own_flaw;
};

// The default transport runs on both kinds of fabric, and RoCEv2 on the harder one.
enum class Fabric : uint8_t { kClean, kFaulty, kFaultyWithRoce };

inline auto EveryFabric() {
  return ::testing::Values(Fabric::kClean, Fabric::kFaulty, Fabric::kFaultyWithRoce);
}
inline std::string FabricName(const ::testing::TestParamInfo<Fabric>& fabric) {
  return std::array{"Clean", "Faulty", "FaultyWithRoce"}.at(static_cast<size_t>(fabric.param));
}

class Programs : public InstalledTest, public ::testing::WithParamInterface<Fabric> {
 protected:
  Programs();

  // `spraynic run`, on this test's fabric.
  Command Run(const std::string& stats_file, const std::string& options, const std::string& program,
              bool reliable = true) const;

  // Several at a time, since most spend longer starting than moving data.
  void ExpectToWork(const std::vector<Pair>& pairs) const;

  // That a faulty fabric did lose and reorder frames, and a clean one did not.
  void ExpectFaultsAsAsked() const;

 private:
  struct Ends {
    bool Said(const std::string& text) const;

    std::unique_ptr<Process> server;
    std::unique_ptr<Process> client;
  };

  // Returns when the client has ended, or has had its time.
  Ends RunClient(const Pair& pair, const std::string& name) const;
  void RunPair(const Pair& pair, const std::string& name) const;
};

}  // namespace spraynic::testing
