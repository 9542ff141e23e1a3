// Single short runs of our programs and of their yardsticks. The server of each pair is on core 1
// and the client on core 0. Each throws std::runtime_error if a program fails.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace spraynic::bench {

enum class Wire : uint8_t { kLocalFabric, kMemif, kVeth };

struct Perftest {
  std::string program = "ib_write_bw";
  std::string transport = "mrc";
  uint32_t size = 1 << 20;
  uint32_t iterations = 5000;
  Wire wire = Wire::kLocalFabric;
  double loss = 0;  // On the local fabric.
};

double PerftestGbps(const Perftest& run);
double PerftestMillionsPerSecond(const Perftest& run);
// The median of a *_lat program: half of a round trip.
double PerftestMicroseconds(const Perftest& run);

// iperf3 over veth with an MTU of 4,200 and offloads on.
double KernelTcpGbps(const std::string& algorithm);
double RingCeilingGbps();
double BareMemifGbps();

// From the start of `spraynic run` to the end, with no fabric made yet.
double DevinfoMilliseconds();
double IdlePercentOfCore();

// ucx_perftest over TCP on loopback, with 8-byte messages.
double UcxMillionsPerSecond(const std::string& test);
double UcxMicroseconds(const std::string& test);

}  // namespace spraynic::bench
