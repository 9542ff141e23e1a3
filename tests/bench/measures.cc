#include "tests/bench/measures.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <filesystem>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/clock.h"
#include "tests/support/process.h"

namespace spraynic::bench {
namespace {

using testing::VethPair;
using Words = std::vector<std::string>;

constexpr int kClient = 0, kServer = 1;  // Each is also its core, and its side of a veth pair.
constexpr int kVethMtu = 4200;

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Command OnCore(int core, const Words& words) {
  return {.argv = Words{"taskset", "-c", absl::StrCat(core)} + words};
}

std::string OutputOf(const ProcessResult& result) {
  if (result.exit_code != 0) throw std::runtime_error(result.out + result.err);
  return result.out;
}

// Returns the client's output.
std::string RunPair(const Command& server, uint16_t port, const Command& client) {
  const std::unique_ptr<Process> running = testing::Start(server);
  if (!testing::WaitUntilListening(*running, port)) {
    throw std::runtime_error(running->out() + running->err());
  }
  std::string output = OutputOf(testing::Finish(client));
  OutputOf(testing::Finish(*running));
  return output;
}

// A field of the last line that starts with `first` and has a number there.
double FieldOf(const std::string& output, const std::string& first, size_t field) {
  std::optional<double> found;
  for (const absl::string_view line : absl::StrSplit(output, '\n')) {
    const Words words = absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    double value = 0;
    if (words.size() > field && words[0] == first && absl::SimpleAtod(words[field], &value)) {
      found = value;
    }
  }
  if (!found) throw std::runtime_error("no result in:\n" + output);
  return *found;
}

std::string KernelAddress(int side) { return absl::StrCat("10.77.0.", side + 1); }

std::unique_ptr<VethPair> AddressedVeth() {
  auto veth = std::make_unique<VethPair>(kVethMtu);
  for (const int side : {kClient, kServer}) veth->AddAddress(side, KernelAddress(side) + "/24");
  return veth;
}

Words DeviceOptions(const Perftest& run, int side, const std::filesystem::path& directory) {
  if (run.wire == Wire::kLocalFabric) return {"--fabric", "bench"};
  const std::string port = run.wire == Wire::kMemif
                               ? "memif:" + (directory / "memif").string()
                               : std::string("af_packet:") + VethPair::kInterface;
  // Hosts 0 and 8, which are on different leaves and so have routes of four uSIDs.
  return {"--port",     port,
          "--address",  absl::StrCat("10.200.0.", 1 + 8 * side, "/14"),
          "--topology", "multiplane:planes=1"};
}

double PerftestField(const Perftest& run, size_t field) {
  const testing::TemporaryDirectory directory;
  OutputOf(testing::Finish(
      testing::Spraynic({"fabric", "create", "bench", "--loss", absl::StrCat(run.loss)})));
  const std::unique_ptr<VethPair> veth = run.wire == Wire::kVeth ? AddressedVeth() : nullptr;
  const uint16_t port = testing::FreeTcpPort();
  const auto command = [&](int side, const Words& peer) {
    Words words = Words{testing::SpraynicPath(), "run", "--transport", run.transport} +
                  DeviceOptions(run, side, directory.path()) +
                  Words{"--",
                        run.program,
                        "-F",
                        "-p",
                        absl::StrCat(port),
                        "-s",
                        absl::StrCat(run.size),
                        "-n",
                        absl::StrCat(run.iterations)};
    if (run.program.ends_with("_bw")) words = words + Words{"--report_gbits", "--noPeak"};
    const Command pinned = OnCore(side, words + peer);
    return veth ? veth->Inside(side, pinned) : pinned;
  };
  const std::string output = RunPair(
      command(kServer, {}), port, command(kClient, {veth ? KernelAddress(kServer) : "127.0.0.1"}));
  return FieldOf(output, absl::StrCat(run.size), field);
}

double OwnYardstick(const char* program) {
  const testing::TemporaryDirectory directory;
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe");
  return std::stod(OutputOf(testing::Finish(Command{.argv = {self.parent_path() / program}})));
}

double UcxField(const std::string& test, size_t field) {
  const uint16_t port = testing::FreeTcpPort();
  const auto command = [&](int side, const Words& more) {
    Command pinned = OnCore(side, Words{"ucx_perftest", "-p", absl::StrCat(port)} + more);
    pinned.environment = {{"UCX_TLS", "tcp"}, {"UCX_NET_DEVICES", "lo"}};
    return pinned;
  };
  return FieldOf(
      RunPair(command(kServer, {}), port,
              command(kClient, {"127.0.0.1", "-t", test, "-s", "8", "-n", "30000", "-w", "2000"})),
      "Final:", field);
}

}  // namespace

double PerftestGbps(const Perftest& run) { return PerftestField(run, 3); }
double PerftestMillionsPerSecond(const Perftest& run) { return PerftestField(run, 4); }
double PerftestMicroseconds(const Perftest& run) { return PerftestField(run, 4); }

double KernelTcpGbps(const std::string& algorithm) {
  constexpr uint16_t kPort = 5201;
  const std::unique_ptr<VethPair> veth = AddressedVeth();
  const std::string output = RunPair(
      veth->Inside(kServer, OnCore(kServer, {"iperf3", "-s", "-1"})), kPort,
      veth->Inside(kClient, OnCore(kClient, {"iperf3", "-c", KernelAddress(kServer), "-l", "1M",
                                             "-n", "2G", "-C", algorithm, "--json"})));
  return nlohmann::json::parse(output)["end"]["sum_received"]["bits_per_second"].get<double>() /
         1e9;
}

double DevinfoMilliseconds() {
  const testing::TemporaryDirectory directory;
  const Nanos start = MonotonicNow();
  OutputOf(testing::Finish(testing::Spraynic({"run", "--", "ibv_devinfo"})));
  return static_cast<double>(MonotonicNow() - start) / kMillisecond;
}

// Of the generator waiting at its prompt, with 64 connected QPs that have carried traffic.
double IdlePercentOfCore() {
  const testing::TemporaryDirectory directory;
  std::array<int, 2> prompt{};
  if (pipe2(prompt.data(), O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
  const absl::Cleanup close_prompt = [&] { std::ranges::for_each(prompt, close); };
  Command command = testing::Spraynic({"gen", "-i", "--qps", "64", "--count", "1000"});
  command.input_fd = prompt[0];
  const std::unique_ptr<Process> process = testing::Start(command);
  dprintf(prompt[1], "start\nwait\n");
  std::this_thread::sleep_for(std::chrono::milliseconds(500));

  const auto used = [&] {
    clockid_t clock = 0;
    timespec time{};
    if (clock_getcpuclockid(process->pid(), &clock) != 0 || clock_gettime(clock, &time) != 0) {
      throw std::runtime_error(process->out() + process->err());
    }
    return time.tv_sec * kSecond + time.tv_nsec;
  };
  const Nanos before = used();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  return 100.0 * static_cast<double>(used() - before) / kSecond;
}

double RingCeilingGbps() { return OwnYardstick("ring_ceiling"); }
double BareMemifGbps() { return OwnYardstick("bare_memif"); }

double UcxMillionsPerSecond(const std::string& test) { return UcxField(test, 8) / 1e6; }
double UcxMicroseconds(const std::string& test) { return UcxField(test, 2); }

}  // namespace spraynic::bench
