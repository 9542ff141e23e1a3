#include "lib/sim/footprint.h"

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_format.h"
#include "drivers/virtual_time/packet_store.h"
#include "lib/fabric/fabric_state.h"
#include "lib/sim/recorder.h"

namespace spraynic::sim {
namespace {

// Measured, and rounded up.
constexpr uint64_t kBaseBytes = 16 << 20;
constexpr uint64_t kBytesPerNic = 12 << 10;
constexpr uint64_t kBytesPerQpPair = 16 << 10;
constexpr uint64_t kBytesPerFlow = 96;
constexpr uint64_t kBytesPerPacket = sizeof(Packet) + 64;
constexpr uint64_t kRecordedBytesPerChannel = 48;
// What a sender may have in the network, in bandwidth-delay products.
constexpr double kWindows = 2, kLosslessWindows = 10;

uint64_t AvailableMemory() {
  uint64_t available = std::numeric_limits<uint64_t>::max();
  std::ifstream meminfo("/proc/meminfo");
  for (std::string word; meminfo >> word;) {
    if (word == "MemAvailable:" && meminfo >> available) available <<= 10;
  }
  uint64_t container_limit = 0;
  const bool limited = !!(std::ifstream("/sys/fs/cgroup/memory.max") >> container_limit);
  return limited ? std::min(available, container_limit) : available;
}

}  // namespace

uint64_t EstimateMemory(const Scenario& scenario, const Topology& topology,
                        const workload::Workload& workload) {
  absl::flat_hash_set<std::tuple<uint32_t, uint32_t, uint8_t>> pairs;
  std::vector<bool> sends(topology.host_count());
  std::vector<bool> takes_part(topology.host_count());
  uint64_t connections = 0;
  double packets = 0;
  for (const workload::Flow& flow : workload.flows) {
    const bool shares = workload.groups[flow.group].collective_bytes != 0;
    connections += !shares || pairs.insert({flow.source, flow.destination, flow.group}).second;
    sends[flow.source] = takes_part[flow.source] = takes_part[flow.destination] = true;
    packets += static_cast<double>(flow.bytes) / scenario.mtu + 2;
  }
  // Links with no rate take whole flows at once, as far as the windows of their QPs allow.
  const double window = topology.host_gbps() > 0
                            ? topology.host_gbps() / 8 * topology.MaxBaseRtt() / scenario.mtu
                            : 1024;
  const double in_flight = std::ranges::count(sends, true) * (window + 16) *
                           (scenario.lossless() ? kLosslessWindows : kWindows);
  const uint64_t recorded = kRecordedBytesPerChannel * topology.channel_count() +
                            2 * Recorder::kMostSamples * sizeof(QueueTrace::Sample);
  return kBaseBytes + FabricState::SizeFor(scenario.fabric, topology) +
         kBytesPerNic * std::ranges::count(takes_part, true) +
         kBytesPerQpPair * connections * scenario.qps + kBytesPerFlow * workload.flows.size() +
         kBytesPerPacket * static_cast<uint64_t>(std::min(packets, in_flight)) +
         (scenario.detailed ? recorded : 0);
}

absl::Status CheckMemory(const Scenario& scenario, const Topology& topology,
                         const workload::Workload& workload) {
  const uint64_t needed = EstimateMemory(scenario, topology, workload);
  const uint64_t limit = scenario.memory_limit != 0 ? scenario.memory_limit : AvailableMemory();
  if (needed <= limit) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrFormat(
      "the run needs about %.3g GB of memory, and %s %.3g GB; use fewer hosts, flows or QPs",
      needed / 1e9, scenario.memory_limit != 0 ? "the limit is" : "this machine has", limit / 1e9));
}

}  // namespace spraynic::sim
