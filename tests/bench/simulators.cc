#include "tests/bench/simulators.h"

#include <cstdlib>
#include <fstream>
#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/random.h"
#include "tests/support/process.h"

namespace spraynic::bench {
namespace {

using Words = std::vector<std::string>;

constexpr Nanos kLongestRun = 1800 * kSecond;

uint32_t HostsOf(uint32_t k) { return k * k * k / 4; }

// One cycle through all the hosts, so that none sends to itself.
std::string WriteMatrix(const testing::TemporaryDirectory& directory, uint32_t hosts) {
  std::vector<uint32_t> to(hosts);
  std::iota(to.begin(), to.end(), 0);
  Random random(1);
  for (uint32_t i = hosts - 1; i > 0; --i) std::swap(to[i], to[random.Below(i)]);
  const std::string path = directory.path() / "permutation.cm";
  std::ofstream file(path);
  file << "Nodes " << hosts << "\nConnections " << hosts << '\n';
  for (uint32_t i = 0; i < hosts; ++i) {
    file << i << "->" << to[i] << " id " << i + 1 << " start 0 size 2000000\n";
  }
  return path;
}

// Also gives its output. It runs in a directory of its own, since htsim leaves files behind.
std::pair<SimulationCost, std::string> CostOf(const Words& words) {
  const testing::TemporaryDirectory directory;
  const std::string costs = directory.path() / "costs";
  Command command{.argv = {"env", "-C", directory.path(), "time", "-o", costs, "-f", "%e %M"}};
  command.argv.insert(command.argv.end(), words.begin(), words.end());
  ProcessResult result = testing::Finish(command, kLongestRun);
  if (result.exit_code != 0) throw std::runtime_error(result.err);
  SimulationCost cost;
  std::ifstream(costs) >> cost.seconds >> cost.megabytes;
  cost.megabytes *= 1024 / 1e6;
  return {cost, std::move(result.out)};
}

}  // namespace

SimulationCost OurSimulation(const std::string& topology, const std::string& traffic) {
  auto [cost, json] = CostOf({std::filesystem::absolute(testing::SpraynicPath()), "sim",
                              "--topology", topology, "--traffic", traffic, "--json"});
  const std::string key = "\"frames\":";
  cost.frames = std::stod(json.substr(json.find(key) + key.size()));
  return cost;
}

SimulationCost OurPermutation(uint32_t k) {
  const testing::TemporaryDirectory directory;
  return OurSimulation(absl::StrCat("fat-tree:k=", k), WriteMatrix(directory, HostsOf(k)));
}

SimulationCost HtsimPermutation(uint32_t k) {
  const char* program = std::getenv("HTSIM");
  if (program == nullptr) throw std::runtime_error("set HTSIM to the path of htsim_uec");
  const testing::TemporaryDirectory directory;
  const auto [cost, log] = CostOf(
      {std::filesystem::absolute(program), "-tm", WriteMatrix(directory, HostsOf(k)), "-nodes",
       absl::StrCat(HostsOf(k)), "-linkspeed", "100000", "-sender_cc_only", "-end", "1000"});
  if (!absl::StrContains(log, "finished at")) throw std::runtime_error("htsim finished no flow");
  return cost;
}

}  // namespace spraynic::bench
