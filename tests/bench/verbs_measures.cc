// Runs of verbs and libmrc programs.
#include <chrono>
#include <ctime>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/clock.h"
#include "tests/bench/measures.h"

namespace spraynic::bench {
namespace {

// Fields of perftest's line of results.
constexpr size_t kRateField = 4, kMedianField = 4, kP99Field = 7;

Words ProgramOf(const Perftest& run, const char* kind) {
  return Words{absl::StrCat("ib_", run.operation, "_", kind)} + run.options;
}

std::string TitleOf(const Path& path, const Words& program, uint64_t size) {
  return absl::StrCat(Describe(path), ": ", absl::StrJoin(program, " "), ", ", SizeName(size));
}

// `device_options` are the client's.
double PerftestField(const Network& network, Words program, uint64_t size, size_t field,
                     const Words& device_options = {}) {
  const uint16_t port = testing::FreeTcpPort();
  // An atomic's size cannot be given.
  if (!program[0].starts_with("ib_atomic")) program = program + Words{"-s", absl::StrCat(size)};
  program = program + Words{"-F", "-p", absl::StrCat(port)};
  const Command client =
      network.On(kClient, program + Words{network.ServerAddress()}, device_options);
  return FieldOf(RunPair(network.On(kServer, program), port, client), absl::StrCat(size), field);
}

Measure PerftestQuantile(const Perftest& run, const char* name, size_t field) {
  const Words program = ProgramOf(run, "lat");
  const Words count = {
      "-n", CountFor(2 * run.size, 30 * ExpectedMicroseconds(run.path), ExpectedGbps(run.path))};
  return {TitleOf(run.path, program, run.size) + name, kMicroseconds,
          [=] { return PerftestField(Network(run.path), program + count, run.size, field); }};
}

double OwnFigure(const Path& path, const char* program, const Words& arguments) {
  const Network network(path);
  return std::stod(
      Run({.argv = network.Launcher(kClient) + Words{OwnProgram(program)} + arguments}));
}

double StreamsFigure(const Path& path, const Words& arguments) {
  if (path.wire == Wire::kLocalFabric) return OwnFigure(path, "streams", arguments);
  const Network network(path);
  const auto command = [&](int side) {
    return network.On(side, Words{OwnProgram("streams"), absl::StrCat("--side=", side), "--board",
                                  network.File("board")} +
                                arguments);
  };
  return std::stod(RunTogether(command(kServer), command(kClient)));
}

// Of the generator waiting at its prompt, with 64 connected QPs that have carried traffic.
double IdlePercentOfCore() {
  const testing::TemporaryDirectory directory;
  const Prompt prompt(testing::Spraynic({"gen", "-i", "--qps", "64", "--count", "1000"}));
  const Process& process = prompt.process();
  prompt.Type("start\nwait\n");
  std::this_thread::sleep_for(std::chrono::milliseconds(500));

  const auto used = [&] {
    clockid_t clock = 0;
    timespec time{};
    if (clock_getcpuclockid(process.pid(), &clock) != 0 || clock_gettime(clock, &time) != 0) {
      throw std::runtime_error(process.out() + process.err());
    }
    return time.tv_sec * kSecond + time.tv_nsec;
  };
  const Nanos before = used();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  return 100.0 * static_cast<double>(used() - before) / kSecond;
}

}  // namespace

Measure PerftestSpeed(const Perftest& run, Unit unit) {
  const Words program = ProgramOf(run, "bw");
  const Words count = {"--noPeak", "-n",
                       CountFor(run.size, ExpectedMicroseconds(run.path), ExpectedGbps(run.path))};
  // Its rate has six decimal places and its bandwidth two, so each is too coarse at one end.
  const bool by_rate = run.size <= kMiB;
  return {TitleOf(run.path, program, run.size), unit, [=] {
            const double figure =
                PerftestField(Network(run.path), program + count + Words{"--report_gbits"},
                              run.size, by_rate ? kRateField : kRateField - 1);
            return SpeedIn(unit, by_rate ? figure : figure / SpeedIn(kGbps, 1, run.size), run.size);
          }};
}

Measure PerftestLatency(const Perftest& run) { return PerftestQuantile(run, "", kMedianField); }
Measure PerftestP99(const Perftest& run) { return PerftestQuantile(run, ", p99", kP99Field); }

uint64_t FrameSizeOn(const Path& path) {
  const Network network(path);
  const std::string stats = network.File("stats");
  PerftestField(network, {"ib_write_bw", "-n", "10"}, kMiB, kRateField, {"--stats", stats});
  const nlohmann::json plane = nlohmann::json::parse(std::ifstream(stats))["planes"][0];
  return plane["tx_bytes"].get<uint64_t>() / plane["tx_frames"].get<uint64_t>();
}

Measure StreamSpeed(const Path& path, uint64_t size, const Words& options, Unit unit) {
  return {TitleOf(path, Words{"streams"} + options, size), unit, [=] {
            const Words arguments = options + Words{absl::StrCat("--size=", size)};
            return SpeedIn(unit, StreamsFigure(path, arguments), size);
          }};
}

Measure P99BehindBulk(const Path& path) {
  return {Describe(path) + ": round trip of 8B behind 1MiB writes, p99", kMicroseconds,
          [=] { return StreamsFigure(path, {"--probe", absl::StrCat("--size=", kMiB)}); }};
}

Measure SetupCall(const Path& path, const std::string& call, const std::string& what) {
  return {absl::StrCat(Describe(path), ": ", what), kMicroseconds,
          [=] { return OwnFigure(path, "setup_calls", {call}); }};
}

Measure Devinfo() {
  return {"ibv_devinfo", kMilliseconds, [] {
            const testing::TemporaryDirectory directory;
            const Nanos start = MonotonicNow();
            Run(testing::Spraynic({"run", "--", "ibv_devinfo"}));
            return static_cast<double>(MonotonicNow() - start) / kMillisecond;
          }};
}

Measure IdleProcess() { return {"An idle process with 64 QPs", kPercentOfCore, IdlePercentOfCore}; }

}  // namespace spraynic::bench
