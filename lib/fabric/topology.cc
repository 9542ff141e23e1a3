#include "lib/fabric/topology.h"

#include <cmath>
#include <utility>

#include "lib/base/invalid.h"
#include "lib/fabric/routing.h"
#include "lib/fabric/topologies/kinds.h"
#include "lib/wire/frame.h"

namespace spraynic {
namespace {

constexpr uint32_t kSackFrameSize = 154;  // With IPv6 inside SRv6.

}  // namespace

Topology::~Topology() = default;

Topology::Topology(const FabricConfig& config)
    : link_gbps_(config.link_gbps),
      hop_delay_(config.hop_delay),
      routing_(KindOf(config.topology).build(config.topology, *this)) {}

Topology::Topology(const Hosts& hosts, SwitchKind lone) {
  SetHosts(hosts);
  Attach({.count = hosts.count}, 0, AddSwitches(std::move(lone)));
  Finish();
}

std::unique_ptr<Topology> Topology::LoneSwitch(uint16_t port_count) {
  return std::unique_ptr<Topology>(
      new Topology({.count = port_count}, {.name = "switch", .axes = {{"switch", 1}}}));
}

absl::Status Topology::CheckPortCount(uint32_t count) const {
  if (count == port_count()) return absl::OkStatus();
  if (plane_count() == port_count()) {
    return Invalid("the topology has ", plane_count(), " planes and the NIC has ", count,
                   " ports; name one port for each plane");
  }
  return Invalid("the topology's hosts have ", port_count(), " ports and the NIC has ", count,
                 "; name one port for each");
}

absl::StatusOr<uint32_t> Topology::HostWith(const IpPrefix& address,
                                            const IpPrefix& other_family) const {
  const uint32_t host = address.HostOf(address.address);
  for (const IpPrefix& each : {address, other_family}) {
    if (host < host_count() && each.HostOf(each.address) == host) continue;
    return Invalid("address ", each.address.ToString(),
                   " has no place in the topology; give it a host part from 1 to ", host_count(),
                   ", the same in both families");
  }
  return host;
}

bool Topology::Connects(uint32_t source, uint32_t destination) const {
  return source < host_count() && destination < host_count() && routing_ != nullptr &&
         routing_->Connects(source, destination);
}

Route Topology::RouteBetween(uint32_t source, uint32_t destination) const {
  Route route{.next_hop = destination,
              .usids = {.block = kUsidBlock},
              .source = source,
              .destination = destination};
  if (Connects(source, destination)) {
    route.base_rtt = BaseRtt(routing_->Plan(route));
    return route;
  }
  route.next_hop = kNoHost;
  const bool planar = port_count() == plane_count();
  const uint16_t per_plane = planar ? usid_plan::kPerPlane : 0;
  if (planar) {
    route.usids.Add({static_cast<uint16_t>(switches()[SwitchOf(source, 0)].usid), per_plane});
  }
  route.usids.Add({usid_plan::kNowhere, per_plane});
  PathLength length;
  length.Add(2, hosts().speed);
  route.base_rtt = BaseRtt(length);
  return route;
}

Nanos Topology::MaxBaseRtt() const {
  return routing_ == nullptr ? 0 : BaseRtt(routing_->Longest());
}

// Switches store and forward, so each link sends the whole of both packets.
Nanos Topology::BaseRtt(const PathLength& length) const {
  const double sending = link_gbps_ > 0 ? 8 * (kMaxFrameSize + kSackFrameSize) / link_gbps_ : 0;
  return 2 * hop_delay_ * length.links + std::llround(sending * length.sendings);
}

}  // namespace spraynic
