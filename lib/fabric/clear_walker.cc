#include "lib/fabric/clear_walker.h"

#include <algorithm>

namespace spraynic {

ClearWalker::ClearWalker(const Topology& topology, Forwarder& forwarder, FabricCounters& counters,
                         std::span<Traffic> switch_traffic)
    : forwarder_(forwarder),
      counters_(counters),
      switch_traffic_(switch_traffic.data()),
      switches_(topology.switches()),
      fans_(switches_.size()) {
  for (size_t index = 0; index < switches_.size(); ++index) {
    const Switch& each = switches_[index];
    const size_t count = std::min<size_t>(each.searched_groups, Fans().size());
    for (size_t i = 0; i < count && IsFan(each.groups[i]); ++i) {
      const PortGroup& group = each.groups[i];
      fans_[index][i] = {group.first_usid, group.port_count, group.first.node - group.first_usid,
                         group.first.to_host, group.first.host_port};
    }
  }
}

// The switches of a group are of one kind, so its two ends speak for the rest.
bool ClearWalker::IsFan(const PortGroup& group) const {
  if (!group.plain || group.first_usid == 0 || group.port_count == 0) return false;
  const auto leads_to_owner = [&](uint32_t port) {
    return switches_[group.first.node + port].usid == group.first_usid + port;
  };
  return group.first.to_host || (leads_to_owner(0) && leads_to_owner(group.port_count - 1));
}

[[gnu::flatten]] Hop ClearWalker::Cross(const Channel& uplink, FrameView& frame, uint32_t host,
                                        uint32_t followers) {
  const uint32_t size = frame.size;
  crossed_.clear();
  Hop hop = forwarder_.Enter(uplink, frame, 0);
  for (; hop.place == Hop::kSwitch; hop = forwarder_.Forward(hop.node, frame, 0)) {
    if (followers != 0) crossed_.push_back(hop.node);
  }
  if (hop.place != Hop::kHost || hop.node != host || frame.size != size) return hop;
  counters_.planes[switches_[uplink.node].plane].Count(size, followers);
  for (const uint32_t index : crossed_) switch_traffic_[index].Count(size, followers);
  return hop;
}

}  // namespace spraynic
