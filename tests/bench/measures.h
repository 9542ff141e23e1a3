// Single short runs of our programs and of their yardsticks. The server of each pair is on core 1
// and the client on core 0. Each throws std::runtime_error if a program fails.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace spraynic::bench {

// af_packet and af_xdp are on a veth pair, and the two taps are joined by a Linux bridge.
enum class Wire : uint8_t { kLocalFabric, kMemif, kAfPacket, kAfXdp, kTap };

struct Perftest {
  std::string program = "ib_write_bw";
  std::string transport = "mrc";
  uint32_t size = 1 << 20;
  uint32_t iterations = 5000;
  Wire wire = Wire::kLocalFabric;
  double loss = 0;  // On the local fabric.
  bool encrypted = false;
};

double PerftestGbps(const Perftest& run);
double PerftestMillionsPerSecond(const Perftest& run);
// The median of a *_lat program: half of a round trip.
double PerftestMicroseconds(const Perftest& run);

// iperf3 over veth with offloads on, and the MTU of `wire`: 4,200, 2,200 or 1,500.
double KernelTcpGbps(const std::string& algorithm, Wire wire = Wire::kAfPacket);
// What testpmd in rxonly mode gets from another in txonly mode, headers and all, on the wire of
// `run` and with frames as long as its own.
double TestpmdGbps(const Perftest& run);
double RingCeilingGbps();
double BareMemifGbps();
// One core of `openssl speed`, with AES-256-GCM on 4 KiB blocks.
// Or on both cores at once. Virtual cores can differ twofold, and the slower one sets the pace.
double OpenSslGbps(bool slower_core);

// Of 128-byte uSID frames, from one memif to another, with the forwarding program on core 1.
double SwitchMpps();
double TestpmdIoMpps();
// With no ports.
double ForwardingMpps();

// From the start of `spraynic run` to the end, with no fabric made yet.
double DevinfoMilliseconds();
double IdlePercentOfCore();

// fi_pingpong on a reliable endpoint: half of a round trip. Providers other than ours use loopback.
double FabricPingPongMicroseconds(const std::string& provider, uint32_t size, uint32_t iterations);
double KnownPeersMegabytes();

// ucx_perftest over TCP on loopback, with 8-byte messages.
double UcxMillionsPerSecond(const std::string& test);
double UcxMicroseconds(const std::string& test);

}  // namespace spraynic::bench
