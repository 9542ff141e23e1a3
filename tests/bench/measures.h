// Our programs and their yardsticks, as measures. A latency is half of a round trip, except for a
// Read, an atomic, and where stated.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tests/bench/network.h"
#include "tests/bench/row.h"

namespace spraynic::bench {

inline constexpr uint64_t kKiB = 1 << 10, kMiB = 1 << 20, kGiB = 1 << 30;

// As in 8B, 4KiB or 4097B.
inline std::string SizeName(uint64_t size) {
  if (size % kGiB == 0) return std::to_string(size / kGiB) + "GiB";
  if (size % kMiB == 0) return std::to_string(size / kMiB) + "MiB";
  return size % kKiB == 0 ? std::to_string(size / kKiB) + "KiB" : std::to_string(size) + "B";
}

// Gb/s or M/s, whichever `unit` is.
inline double SpeedIn(Unit unit, double millions_per_second, uint64_t size) {
  return millions_per_second * (unit == kGbps ? static_cast<double>(size) * 8e-3 : 1);
}

// verbs_measures.cc

struct Perftest {
  Path path;
  std::string operation = "write";  // Or send, read or atomic.
  uint64_t size = kMiB;
  Words options;  // For both ends.
};

Measure PerftestSpeed(const Perftest& run, Unit unit = kGbps);
Measure PerftestLatency(const Perftest& run);
Measure PerftestP99(const Perftest& run);
// The mean of the frames that ib_write_bw sends on `path`.
uint64_t FrameSizeOn(const Path& path);

// The program `streams`, for what perftest cannot do or cannot stop in time.
Measure StreamSpeed(const Path& path, uint64_t size, const Words& options = {}, Unit unit = kGbps);
// From post to completion, while another QP sends 1 MiB writes.
Measure P99BehindBulk(const Path& path);
// `call` is an argument of the program `setup_calls`.
Measure SetupCall(const Path& path, const std::string& call, const std::string& what);
// From the start of `spraynic run` to the end, with no fabric made yet.
Measure Devinfo();
Measure IdleProcess();

// middleware_measures.cc. With no path or route, these run over TCP on loopback.

Measure UcxSpeed(const std::optional<Path>& path, const std::string& test, uint64_t size,
                 Unit unit = kGbps);
Measure UcxLatency(const std::optional<Path>& path, const std::string& test, uint64_t size = 8);

// tag_lat with both ends asleep between messages.
Measure UcxSleepingLatency(const std::optional<Path>& path);

// On a reliable endpoint. Providers other than `spraynic` use loopback.
Measure FabricPingPong(const std::string& provider, uint64_t size, const Path& path = {});
Measure FabricAccess(const std::string& provider, const std::string& operation, uint64_t size);
// `operation` is an argument of the program `fabric_access` that is done one at a time.
Measure FabricTime(const std::string& provider, const std::string& operation);
Measure KnownPeers();

struct MpiRoute {
  bool ours() const { return layer == "libfabric" || layer == "ucx"; }

  std::string layer;  // One of those, or Open MPI's own tcp or vader, which is shared memory.
  Path path;
};

Measure Allreduce(const MpiRoute& route, int ranks, uint64_t size);

// yardsticks.cc

Measure RingCeiling();
Measure RingWithOwnRoutines();
Measure BareMemif();
Measure BareMemifWithOwnCrc();
// iperf3 over veth with offloads on, and the MTU of `wire`.
Measure KernelTcp(const std::string& algorithm, Wire wire = Wire::kAfPacket);
// What testpmd in rxonly mode gets from another in txonly mode, headers and all, on the wire of
// `path` and with frames as long as ours.
Measure Testpmd(const Path& path);
// AES-256-GCM on 4 KiB blocks.
Measure OpenSslSpeed();

// switch_measures.cc

// 128-byte uSID frames, from one memif to another, with the forwarding program on core 1.
Measure SwitchOnMemif();
Measure TestpmdOnMemif();
Measure ForwardingFunction();

}  // namespace spraynic::bench
