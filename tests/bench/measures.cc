#include "tests/bench/measures.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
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

void AddAddresses(const VethPair& veth) {
  for (const int side : {kClient, kServer}) veth.AddAddress(side, KernelAddress(side) + "/24");
}

// Enough for the largest path MTU that each allows.
int MtuOf(Wire wire) {
  if (wire == Wire::kAfPacket) return 4200;
  return wire == Wire::kAfXdp ? 2200 : 1500;
}

// Where the two sides run, if that is on a kernel's interfaces.
class KernelWire {
 public:
  static bool Needs(Wire wire) { return wire != Wire::kLocalFabric && wire != Wire::kMemif; }

  explicit KernelWire(Wire wire) : wire_(wire), veth_(MtuOf(wire)) {
    if (wire != Wire::kTap) {
      AddAddresses(veth_);
      return;
    }
    Ip({"link", "add", "bridge0", "up", "type", "bridge"});
    for (const int side : {kClient, kServer}) {
      Ip({"tuntap", "add", InterfaceOf(side), "mode", "tap", "multi_queue"});
      Ip({"link", "set", InterfaceOf(side), "master", "bridge0"});
    }
  }

  const char* pmd() const {
    return wire_ == Wire::kTap ? "tap" : wire_ == Wire::kAfXdp ? "af_xdp" : "af_packet";
  }
  std::string InterfaceOf(int side) const {
    return wire_ == Wire::kTap ? absl::StrCat("tap", side) : VethPair::kInterface;
  }
  // For the programs' TCP set-up. A NIC behind a tap has an address that the kernel does not.
  std::string ServerAddress() const {
    return wire_ == Wire::kTap ? "127.0.0.1" : KernelAddress(kServer);
  }
  // Both taps are in the server's namespace.
  Command Inside(int side, const Command& command) const {
    return veth_.Inside(wire_ == Wire::kTap ? kServer : side, command);
  }

 private:
  void Ip(const Words& words) const {
    OutputOf(testing::Finish(veth_.Inside(kServer, {.argv = Words{"ip"} + words})));
  }

  Wire wire_;
  VethPair veth_;
};

// A program that reads its orders from standard input.
class Prompt {
 public:
  explicit Prompt(Command command) {
    if (pipe2(pipe_.data(), O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
    command.input_fd = pipe_[0];
    process_ = testing::Start(command);
  }
  Prompt(const Prompt&) = delete;
  Prompt& operator=(const Prompt&) = delete;
  ~Prompt() { std::ranges::for_each(pipe_, close); }

  Process& process() const { return *process_; }
  void Type(const char* lines) const { dprintf(pipe_[1], "%s", lines); }

  void Await(const char* text) const {
    const auto said = [&] { return absl::StrContains(process_->out(), text); };
    testing::Eventually([&] { return said() || !process_->Running(); });
    if (!said()) throw std::runtime_error(process_->out() + process_->err());
  }

 private:
  std::array<int, 2> pipe_{};
  std::unique_ptr<Process> process_;
};

Words DeviceOptions(const Perftest& run, int side, const std::filesystem::path& directory,
                    const std::optional<KernelWire>& kernel) {
  if (run.wire == Wire::kLocalFabric) return {"--fabric", "bench"};
  if (kernel) {
    return {"--port", absl::StrCat(kernel->pmd(), ":", kernel->InterfaceOf(side)), "--address",
            KernelAddress(side) + "/24"};
  }
  const std::string port = "memif:" + (directory / "memif").string();
  // Hosts 0 and 8, which are on different leaves and so have routes of four uSIDs.
  return {"--port",     port,
          "--address",  absl::StrCat("10.200.0.", 1 + 8 * side, "/14"),
          "--topology", "multiplane:planes=1"};
}

// Returns the client's output. `options` are for its device.
std::string RunPerftest(const Perftest& run, const Words& options = {}) {
  const testing::TemporaryDirectory directory;
  OutputOf(testing::Finish(
      testing::Spraynic({"fabric", "create", "bench", "--loss", absl::StrCat(run.loss)})));
  const std::string keys = directory.path() / "keys";
  if (run.encrypted) OutputOf(testing::Finish(testing::Spraynic({"keys", "create", keys})));
  std::optional<KernelWire> kernel;
  if (KernelWire::Needs(run.wire)) kernel.emplace(run.wire);
  const uint16_t port = testing::FreeTcpPort();
  const auto command = [&](int side, const Words& peer) {
    Words words = Words{testing::SpraynicPath(), "run", "--transport", run.transport} +
                  DeviceOptions(run, side, directory.path(), kernel) +
                  (run.encrypted ? Words{"--uet-keys", keys} : Words()) +
                  (side == kClient ? options : Words()) +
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
    return kernel ? kernel->Inside(side, pinned) : pinned;
  };
  return RunPair(command(kServer, {}), port,
                 command(kClient, {kernel ? kernel->ServerAddress() : "127.0.0.1"}));
}

double PerftestField(const Perftest& run, size_t field) {
  return FieldOf(RunPerftest(run), absl::StrCat(run.size), field);
}

// The mean of those that the client sends.
uint64_t FrameSizeOf(Perftest run) {
  const testing::TemporaryDirectory directory;
  const std::filesystem::path stats = directory.path() / "stats";
  run.iterations = 10;
  RunPerftest(run, {"--stats", stats});
  const nlohmann::json plane = nlohmann::json::parse(std::ifstream(stats))["planes"][0];
  return plane["tx_bytes"].get<uint64_t>() / plane["tx_frames"].get<uint64_t>();
}

Command Testpmd(const KernelWire& kernel, int side, const Words& mode) {
  std::string device =
      absl::StrCat("--vdev=net_", kernel.pmd(), "0,iface=", kernel.InterfaceOf(side));
  Words buffers = {"--total-num-mbufs=8192"};
  if (absl::string_view(kernel.pmd()) == "af_packet") {
    device += ",framesz=4608,blocksz=36864";
    buffers.emplace_back("--mbuf-size=4800");
  } else if (absl::string_view(kernel.pmd()) == "af_xdp") {
    buffers.emplace_back("--mbuf-size=3584");
  }
  return kernel.Inside(
      side, {.argv = Words{"stdbuf", "-oL", "dpdk-testpmd", absl::StrCat("--lcores=(0,1)@", side),
                           "--no-huge", "-m256", "--no-pci", "--no-shconf", "--no-telemetry",
                           device, "--", "--interactive", "--auto-start"} +
                     buffers + mode});
}

std::string OwnProgram(const char* name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

double OwnYardstick(const char* program) {
  const testing::TemporaryDirectory directory;
  return std::stod(OutputOf(testing::Finish(Command{.argv = {OwnProgram(program)}})));
}

double LoadMpps(const std::string& in, const std::string& out) {
  return std::stod(
      OutputOf(testing::Finish(OnCore(kClient, {OwnProgram("switch_load"), in, out}))));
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

double KernelTcpGbps(const std::string& algorithm, Wire wire) {
  constexpr uint16_t kPort = 5201;
  const VethPair veth(MtuOf(wire));
  AddAddresses(veth);
  const std::string output =
      RunPair(veth.Inside(kServer, OnCore(kServer, {"iperf3", "-s", "-1"})), kPort,
              veth.Inside(kClient, OnCore(kClient, {"iperf3", "-c", KernelAddress(kServer), "-l",
                                                    "1M", "-n", "2G", "-C", algorithm, "--json"})));
  return nlohmann::json::parse(output)["end"]["sum_received"]["bits_per_second"].get<double>() /
         1e9;
}

double TestpmdGbps(const Perftest& run) {
  static std::map<Wire, uint64_t> frame_sizes;
  if (!frame_sizes.contains(run.wire)) frame_sizes[run.wire] = FrameSizeOf(run);
  const KernelWire kernel(run.wire);
  const Prompt receiver(Testpmd(kernel, kServer, {"--forward-mode=rxonly"}));
  receiver.Await("RX desc=");
  const Prompt sender(
      Testpmd(kernel, kClient,
              {"--forward-mode=txonly", absl::StrCat("--txpkts=", frame_sizes[run.wire])}));
  sender.Await("RX desc=");
  for (const int milliseconds : {100, 700}) {
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    receiver.Type("show port stats 0\n");
  }
  receiver.Type("show port summary 0\n");
  receiver.Await("Number of available ports");
  return FieldOf(receiver.process().out(), "Rx-pps:", 3) / 1e9;
}

double SwitchMpps() {
  const testing::TemporaryDirectory directory;
  const std::string in = directory.path() / "in", out = directory.path() / "out";
  const std::string file = directory.path() / "switch.toml";
  std::ofstream(file) << "sid = [{prefix = 'fcbb:bb00:1::/48', behavior = 'uN'}]\n"
                         "route = [{prefix = 'fcbb:bb00:2::/48', port = 1}]\n";
  const Prompt prompt(OnCore(kServer, {testing::SpraynicPath(), "switch", file, "-i", "--port",
                                       "memif:" + in, "--port", "memif:" + out}));
  prompt.Type("show ports\n");
  prompt.Await("mtu");
  return LoadMpps(in, out);
}

double TestpmdIoMpps() {
  const testing::TemporaryDirectory directory;
  const std::string in = directory.path() / "in", out = directory.path() / "out";
  const std::string memif = ",role=server,socket-abstract=no,socket=";
  const Prompt prompt(
      {.argv = {"stdbuf", "-oL", "dpdk-testpmd", absl::StrCat("--lcores=(0,1)@", kServer),
                "--no-huge", "-m256", "--no-pci", "--no-shconf", "--no-telemetry",
                "--vdev=net_memif0" + memif + in, "--vdev=net_memif1" + memif + out, "--",
                "--interactive", "--auto-start", "--forward-mode=io", "--total-num-mbufs=8192",
                "--disable-link-check"}});
  prompt.Await("RX desc=");
  return LoadMpps(in, out);
}

double ForwardingMpps() { return OwnYardstick("switch_load"); }

double DevinfoMilliseconds() {
  const testing::TemporaryDirectory directory;
  const Nanos start = MonotonicNow();
  OutputOf(testing::Finish(testing::Spraynic({"run", "--", "ibv_devinfo"})));
  return static_cast<double>(MonotonicNow() - start) / kMillisecond;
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

double RingCeilingGbps() { return OwnYardstick("ring_ceiling"); }
double BareMemifGbps() { return OwnYardstick("bare_memif"); }

double OpenSslGbps(bool slower_core) {
  const Words speed = {"openssl", "speed",       "-mr",    "-seconds", "1",
                       "-evp",    "aes-256-gcm", "-bytes", "4096"};
  const auto gbps = [](const ProcessResult& result) {
    // It ends with bytes per second, as in +F:25:AES-256-GCM:4900000000.00.
    const std::string output = OutputOf(result);
    return std::stod(output.substr(output.rfind(':') + 1)) * 8 / 1e9;
  };
  const std::unique_ptr<Process> other =
      slower_core ? testing::Start(OnCore(kServer, speed)) : nullptr;
  const double client = gbps(testing::Finish(OnCore(kClient, speed)));
  return slower_core ? std::min(client, gbps(testing::Finish(*other))) : client;
}

double FabricPingPongMicroseconds(const std::string& provider, uint32_t size, uint32_t iterations) {
  const testing::TemporaryDirectory directory;
  const uint16_t port = testing::FreeTcpPort();
  const bool ours = provider == "spraynic";
  const Words words =
      (ours ? Words{testing::SpraynicPath(), "run", "--"} : Words()) +
      Words{"fi_pingpong", "-p", provider,           "-d", ours ? "spray0" : "lo",  "-e",
            "rdm",         "-S", absl::StrCat(size), "-I", absl::StrCat(iterations)};
  const std::string output =
      RunPair(OnCore(kServer, words + Words{"-B", absl::StrCat(port)}), port,
              OnCore(kClient, words + Words{"-P", absl::StrCat(port), "127.0.0.1"}));
  // The line after the heading starts with the size, which is abbreviated.
  const std::string result = output.substr(output.find('\n') + 1);
  return FieldOf(result, result.substr(0, result.find(' ')), 6);
}

double KnownPeersMegabytes() { return OwnYardstick("known_peers"); }

double UcxMillionsPerSecond(const std::string& test) { return UcxField(test, 8) / 1e6; }
double UcxMicroseconds(const std::string& test) { return UcxField(test, 2); }

}  // namespace spraynic::bench
