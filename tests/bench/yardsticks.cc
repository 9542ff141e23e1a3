// Runs of what the wires, the kernel and the cipher can do without us.
#include <chrono>
#include <csignal>
#include <memory>
#include <nlohmann/json.hpp>
#include <thread>

#include "absl/strings/str_cat.h"
#include "tests/bench/measures.h"

namespace spraynic::bench {
namespace {

Measure OwnYardstick(const char* what, const char* program, const Words& options = {}) {
  return {what, kGbps, [=] {
            const testing::TemporaryDirectory directory;
            return std::stod(Run({.argv = Words{OwnProgram(program)} + options}));
          }};
}

double KernelTcpGbps(const std::string& algorithm, Wire wire) {
  constexpr uint16_t kPort = 5201;
  const testing::VethPair veth(MtuOf(wire));
  for (const int side : {kClient, kServer}) veth.AddAddress(side, KernelAddress(side) + "/24");
  const std::string output =
      RunPair(veth.Inside(kServer, OnCore(kServer, {"iperf3", "-s", "-1"})), kPort,
              veth.Inside(kClient, OnCore(kClient, {"iperf3", "-c", KernelAddress(kServer), "-l",
                                                    "1M", "-n", "2G", "-C", algorithm, "--json"})));
  return nlohmann::json::parse(output)["end"]["sum_received"]["bits_per_second"].get<double>() /
         1e9;
}

// The tap PMD has the kernel send it a real-time signal for each frame, and under load the receiver
// does little but take them. If it finds none of those signals free it polls instead, as we do.
Words WithNoFreeSignals() {
  Words words = {"env"};
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) {
    words.push_back(absl::StrCat("--ignore-signal=", signal));
  }
  return words;
}

Command TestpmdOn(Wire wire, const KernelWire& kernel, int side, const Words& mode) {
  std::string device =
      absl::StrCat("--vdev=net_", NameOf(wire), "0,iface=", kernel.InterfaceOf(side));
  Words buffers = {"--total-num-mbufs=8192"};
  if (wire == Wire::kAfPacket) {
    device += ",framesz=4608,blocksz=36864";
    buffers.emplace_back("--mbuf-size=4800");
  } else if (wire == Wire::kAfXdp) {
    buffers.emplace_back("--mbuf-size=3584");
  }
  return kernel.Inside(
      side, {.argv = (wire == Wire::kTap ? WithNoFreeSignals() : Words()) +
                     Words{"stdbuf", "-oL", "dpdk-testpmd", absl::StrCat("--lcores=(0,1)@", side),
                           "--no-huge", "-m256", "--no-pci", "--no-shconf", "--no-telemetry",
                           device, "--", "--interactive", "--auto-start"} +
                     buffers + mode});
}

double TestpmdGbps(Wire wire, uint64_t frame_size) {
  const KernelWire kernel(wire);
  const Prompt receiver(TestpmdOn(wire, kernel, kServer, {"--forward-mode=rxonly"}));
  receiver.Await("RX desc=");
  const Prompt sender(TestpmdOn(wire, kernel, kClient,
                                {"--forward-mode=txonly", absl::StrCat("--txpkts=", frame_size)}));
  sender.Await("RX desc=");
  // A bridge may take a second to notice that a tap has a carrier.
  for (const int milliseconds : {wire == Wire::kTap ? 1300 : 100, 300}) {
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
    receiver.Type("show port stats 0\n");
  }
  receiver.Type("show port summary 0\n");
  receiver.Await("Number of available ports");
  return FieldOf(receiver.process().out(), "Rx-pps:", 3) / 1e9;
}

}  // namespace

Measure RingCeiling() { return OwnYardstick("ring ceiling", "ring_ceiling"); }
Measure RingWithOwnRoutines() {
  return OwnYardstick("ring with our CRC and stores", "ring_ceiling", {"--own-routines"});
}
Measure BareMemif() { return OwnYardstick("bare memif", "bare_memif"); }
Measure BareMemifWithOwnCrc() {
  return OwnYardstick("bare memif with our CRC", "bare_memif", {"--own-crc"});
}

Measure KernelTcp(const std::string& algorithm, Wire wire) {
  return {absl::StrCat("kernel TCP (", algorithm, ") on veth"), kGbps,
          [=] { return KernelTcpGbps(algorithm, wire); }};
}

Measure Testpmd(const Path& path) {
  return {"testpmd, the same frames", kGbps, [path, frame_size = std::make_shared<uint64_t>()] {
            if (*frame_size == 0) *frame_size = FrameSizeOn(path);
            return TestpmdGbps(path.wire, *frame_size);
          }};
}

Measure OpenSslSpeed() {
  return {"openssl speed, one core", kGbps, [] {
            const std::string output =
                Run(OnCore(kClient, {"openssl", "speed", "-mr", "-seconds", "1", "-evp",
                                     "aes-256-gcm", "-bytes", "4096"}));
            // It ends with bytes per second, as in +F:25:AES-256-GCM:4900000000.00.
            return std::stod(output.substr(output.rfind(':') + 1)) * 8 / 1e9;
          }};
}

}  // namespace spraynic::bench
