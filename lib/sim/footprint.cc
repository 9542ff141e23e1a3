#include "lib/sim/footprint.h"

#include <malloc.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "drivers/virtual_time/packet_store.h"
#include "lib/fabric/egress_queue.h"
#include "lib/fabric/fabric_state.h"
#include "lib/sim/recorder.h"

namespace spraynic::sim {
namespace {

// Fitted to the peak resident size of runs with each transport and kind of traffic, and rounded up.
constexpr double kBaseBytes = 12 << 20;
constexpr double kBytesPerNic = 12 << 10;
constexpr double kBytesPerUetPair = 13 << 10, kBytesPerMrcPair = 9 << 10,
                 kBytesPerRocePair = 6 << 10;
constexpr double kBytesPerEv = 2;
constexpr double kBytesPerFlow = 112;
constexpr double kBytesPerPacket = sizeof(Packet) + 96;
constexpr double kBytesPerPausingChannel = 2400;
constexpr double kRecordedBytesPerChannel = 48;
// A leg is the paths from one port to one peer.
constexpr double kBytesPerLeg = 512, kSwitchesPerLeg = 64, kBytesPerTableEntry = 4;
// What a sender may have in the network, in bandwidth-delay products.
constexpr double kWindows = 1.5, kLosslessWindows = 4;
// Between switches, for a packet and its answer.
constexpr double kChannelsPerPath = 8;

struct Demand {
  double nics = 0;
  double senders = 0;
  double qp_pairs = 0;
  double packets = 0;
};

// The flows of a collective share QPs. Any other may find none idle.
Demand DemandOf(const Scenario& scenario, const Topology& topology,
                const workload::Workload& workload) {
  std::vector<uint64_t> shared;
  std::vector<bool> sends(topology.host_count());
  std::vector<bool> takes_part(topology.host_count());
  Demand demand;
  for (const workload::Flow& flow : workload.flows) {
    if (workload.groups[flow.group].collective_bytes != 0) {
      shared.push_back((uint64_t{flow.group} * sends.size() + flow.source) * sends.size() +
                       flow.destination);
    } else {
      ++demand.qp_pairs;
    }
    sends[flow.source] = takes_part[flow.source] = takes_part[flow.destination] = true;
    demand.packets += static_cast<double>(flow.bytes) / scenario.mtu + 2;
  }
  std::ranges::sort(shared);
  demand.qp_pairs += std::ranges::unique(shared).begin() - shared.begin();
  demand.qp_pairs *= scenario.qps;
  demand.nics = std::ranges::count(takes_part, true);
  demand.senders = std::ranges::count(sends, true);
  return demand;
}

double BytesPerPair(const NicConfig& nic) {
  if (nic.transport == Transport::kRoce) return kBytesPerRocePair;
  return nic.transport == Transport::kUet ? kBytesPerUetPair + kBytesPerEv * nic.uet.ev_count
                                          : kBytesPerMrcPair + kBytesPerEv * nic.mrc.ev_count;
}

double PacketBytes(const Scenario& scenario, const Topology& topology, const Demand& demand) {
  const double all_ports = demand.senders * topology.port_count();
  // A RoCEv2 QP keeps to one port.
  const double busy_ports =
      scenario.nic.transport == Transport::kRoce ? std::min(all_ports, demand.qp_pairs) : all_ports;
  const double port_gbps = topology.host_gbps() / topology.port_count();
  const double window = port_gbps / 8 * topology.MaxBaseRtt() / scenario.mtu + 4;
  const double in_flight =
      busy_ports * window * (scenario.lossless() ? kLosslessWindows : kWindows);
  return std::min(demand.packets, in_flight) *
         (kBytesPerPacket + (scenario.lossless() ? sizeof(Parcel) : 0));
}

// With PFC, a channel gets real queues when it is first used.
double PausingBytes(const Scenario& scenario, const Topology& topology, const Demand& demand) {
  if (!scenario.lossless()) return 0;
  const double paths =
      scenario.nic.transport == Transport::kRoce ? demand.qp_pairs : demand.packets;
  const double used = demand.nics * topology.port_count() + paths * kChannelsPerPath;
  return kBytesPerPausingChannel * std::min<double>(used, topology.channel_count());
}

// Where routes are searched for, each switch that one names gets a table of the way from all
// others.
double RoutingBytes(const Scenario& scenario, const Topology& topology, const Demand& demand) {
  const TopologySpec::Kind kind = scenario.fabric.topology.kind;
  if (kind != TopologySpec::kZcube && kind != TopologySpec::kDragonfly &&
      kind != TopologySpec::kBoardfly && kind != TopologySpec::kGraph) {
    return 0;
  }
  const double switches = topology.switches().size();
  const double legs = demand.qp_pairs / scenario.qps * topology.port_count();
  return kBytesPerLeg * legs +
         kBytesPerTableEntry * switches * std::min(switches, legs * kSwitchesPerLeg);
}

double RecordedBytes(const Scenario& scenario, const Topology& topology, const Demand& demand) {
  if (!scenario.detailed) return 0;
  const double samples =
      std::min<double>(Recorder::kMostSamples, demand.packets * kChannelsPerPath);
  return kRecordedBytesPerChannel * topology.channel_count() +
         2 * samples * sizeof(QueueTrace::Sample);
}

uint64_t AvailableMemory() {
  malloc_trim(0);  // What an earlier run freed would otherwise count as taken.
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
  const Demand demand = DemandOf(scenario, topology, workload);
  return kBaseBytes + FabricState::SizeFor(scenario.fabric, topology) + kBytesPerNic * demand.nics +
         BytesPerPair(scenario.nic) * demand.qp_pairs + kBytesPerFlow * workload.flows.size() +
         PacketBytes(scenario, topology, demand) + PausingBytes(scenario, topology, demand) +
         RoutingBytes(scenario, topology, demand) + RecordedBytes(scenario, topology, demand);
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
