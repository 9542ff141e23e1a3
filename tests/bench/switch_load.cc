// The rate at which uSID frames are forwarded, in millions a second.
//   switch_load            By the forwarding function alone, on this core.
//   switch_load IN OUT     By whatever program serves those two memif sockets.
#include <rte_mbuf.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <iostream>
#include <string>
#include <vector>

#include "drivers/ethdev/port.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"
#include "lib/fabric/switch_pipeline.h"
#include "tests/switch/packets.h"

namespace spraynic::bench {
namespace {

using testing::Buffer;

constexpr size_t kBurst = 32;
constexpr Nanos kWarmUp = 100 * kMillisecond, kDuration = 400 * kMillisecond;

// For the switch of fcbb:bb00:1::/48, and then that of `next`. It is as long as a trimmed frame.
Buffer UsidFrame(uint32_t next) {
  Buffer frame =
      Framed(Packet("fcbb:bb00:1:2:3:4::", Packet("fd00:2::1", testing::Udp(0xc000, 26))));
  Store16(&frame[ethernet::kSize + ipv6::kDestination + 6], next);
  return frame;
}

// `step` returns how many frames it saw through.
template <typename Step>
double MillionsPerSecond(Step step) {
  const auto run = [&](Nanos time) {
    uint64_t frames = 0;
    const Nanos start = MonotonicNow();
    Nanos now = start;
    for (; now < start + time; now = MonotonicNow()) {
      for (int i = 0; i < 16; ++i) frames += step();
    }
    return 1e3 * frames / (now - start);
  };
  run(kWarmUp);
  return run(kDuration);
}

struct NoOutput final : PipelineOutput {
  void Send(uint16_t /*port*/, const Transit& /*transit*/) override {}
  bool Accept(uint16_t /*port*/, const FrameView& /*frame*/) override { return false; }
};

// A switch of 512 ports, with a route for each, and frames for all of them in no order. Each is
// checked, shifted and looked up twice.
double FunctionAlone() {
  constexpr uint16_t kPorts = 512;
  const std::unique_ptr<Topology> topology = Topology::LoneSwitch(kPorts);
  std::vector<RouteEntry> entries = {{.action = RouteEntry::kNextCsid,
                                      .format = CsidFormat(32, 16),
                                      .prefix = {testing::Ip("fcbb:bb00:1::"), 48}}};
  std::vector<PipelinePort> ports;
  std::vector<Buffer> originals;
  Random random(1);
  for (uint16_t port = 0; port < kPorts; ++port) {
    RouteEntry& route =
        entries.emplace_back(RouteEntry{.adjacencies = {{port}}, .prefix = entries[0].prefix});
    Store16(&route.prefix.address.bytes[4], 2 + port);
    ports.push_back({.entrance = topology->Uplink(port, 0)});
    originals.push_back(UsidFrame(2 + random.Below(kPorts)));
  }
  const RouteTable routes(entries);
  NoOutput output;
  SwitchPipeline pipeline({.link_gbps = 0, .hop_delay = 0}, {}, *topology, routes, ports, output,
                          1);
  std::vector<Buffer> frames(kBurst, originals[0]);
  size_t next = 0;
  return MillionsPerSecond([&] {
    for (Buffer& frame : frames) std::memcpy(frame.data(), originals[next++ % kPorts].data(), 64);
    size_t forwarded = 0;
    for (Buffer& frame : frames) {
      const uint32_t size = frame.size();
      FrameView view{frame.data(), size, size};
      forwarded += pipeline.Receive(0, view) ? 1 : 0;
    }
    return forwarded;
  });
}

// The same mbufs are sent again and again, so that this end does less than the one being measured.
absl::StatusOr<double> Through(const std::string& in, const std::string& out) {
  constexpr size_t kWindow = 7 * kBurst;  // Fits in a ring, so that nothing is dropped.
  ASSIGN_OR_RETURN(
      const auto ports,
      ethdev::Port::OpenAll({"memif:" + in + ",role=client", "memif:" + out + ",role=client"}, {}));
  const Buffer frame = UsidFrame(2);
  std::array<rte_mbuf*, kBurst> sent{}, received{};
  if (rte_pktmbuf_alloc_bulk(ports[0]->pool(), sent.data(), kBurst) != 0) {
    return absl::ResourceExhaustedError("no mbufs");
  }
  for (rte_mbuf* mbuf : sent)
    std::memcpy(rte_pktmbuf_append(mbuf, frame.size()), frame.data(), frame.size());
  size_t in_flight = 0;
  return MillionsPerSecond([&] {
    if (in_flight + kBurst <= kWindow) {
      for (rte_mbuf* mbuf : sent) rte_mbuf_refcnt_set(mbuf, 2);
      in_flight += ports[0]->Send(sent);
    }
    const size_t count = ports[1]->Receive(received);
    rte_pktmbuf_free_bulk(received.data(), count);
    in_flight -= std::min(count, in_flight);
    return count;
  });
}

}  // namespace
}  // namespace spraynic::bench

// NOLINTNEXTLINE(bugprone-exception-escape): only a fault in this program throws that far.
int main(int argc, char** argv) {
  const absl::StatusOr<double> rate =
      argc == 3 ? spraynic::bench::Through(argv[1], argv[2]) : spraynic::bench::FunctionAlone();
  if (!rate.ok() || *rate == 0) {
    std::cerr << "switch_load: nothing was forwarded. " << rate.status().message() << '\n';
    return 1;
  }
  std::printf("%.2f Mpps\n", *rate);
  return 0;
}
