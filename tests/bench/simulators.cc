// The rows of `spraynic sim` and of htsim, each on one core. HTSIM names the user's own build of
// htsim_uec.
#include <cstdlib>
#include <fstream>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/random.h"
#include "tests/bench/launch.h"
#include "tests/bench/row.h"

namespace spraynic::bench {
namespace {

struct SimulationCost {
  double seconds = 0;
  double megabytes = 0;
  double frames = 0;  // Only of ours.
};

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

SimulationCost OurSimulation(const std::string& topology, const std::string& traffic) {
  auto [cost, json] = CostOf({std::filesystem::absolute(testing::SpraynicPath()), "sim",
                              "--topology", topology, "--traffic", traffic, "--json"});
  const std::string key = "\"frames\":";
  cost.frames = std::stod(json.substr(json.find(key) + key.size()));
  return cost;
}

// UET with NSCC, and 2 MB from every host of a fat tree. htsim is given the same flows.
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

// A run's time and memory, as two measures. The second takes the runs that the first has made.
std::pair<Measure, Measure> TimeAndMemory(const std::string& what,
                                          const std::function<SimulationCost()>& run) {
  const auto peaks = std::make_shared<std::vector<double>>();
  const auto time = [=] {
    const SimulationCost cost = run();
    peaks->push_back(cost.megabytes);
    return cost.seconds;
  };
  const auto memory = [=] {
    if (peaks->empty()) time();
    const double peak = peaks->back();
    peaks->pop_back();
    return peak;
  };
  return {{what, kSeconds, time}, {what, kMegabytes, memory}};
}

Group BesideHtsim(uint32_t k) {
  const auto ours = TimeAndMemory(absl::StrCat("sim, a permutation on fat-tree:k=", k),
                                  [k] { return OurPermutation(k); });
  const auto theirs = TimeAndMemory("htsim", [k] { return HtsimPermutation(k); });
  return {absl::StrCat("sim-", HostsOf(k)),
          {{"time", ours.first, {{theirs.first}}}, {"memory", ours.second, {{theirs.second}}}}};
}

Measure TimePerFrame(const char* hosts, const char* topology, const char* traffic) {
  return {absl::StrCat("sim, time for each frame with ", hosts), kMicroseconds, [=] {
            const SimulationCost cost = OurSimulation(topology, traffic);
            return 1e6 * cost.seconds / cost.frames;
          }};
}

}  // namespace

std::vector<Group> SimulatorGroups() {
  constexpr const char *kLong = "permutation:size=2MB", *kShort = "permutation:size=64KiB";
  constexpr const char* kFull = "multiplane:planes=8,radix=512";
  const auto full = TimeAndMemory("sim, 64 KiB from each of 131,072 NICs",
                                  [] { return OurSimulation(kFull, kShort); });
  return {BesideHtsim(16),
          BesideHtsim(32),
          {"sim-full", {{"time", full.first}, {"memory", full.second}}},
          {"sim-growth",
           {{"fat-tree",
             TimePerFrame("9,826 hosts", "fat-tree:k=34", kLong),
             {{TimePerFrame("1,024 hosts", "fat-tree:k=16", kLong)}}},
            {"multiplane",
             TimePerFrame("131,072 NICs", kFull, kShort),
             {{TimePerFrame("13,122 NICs", "multiplane:planes=8,radix=162", kShort)}}}}}};
}

}  // namespace spraynic::bench
