#include "lib/fabric/host_ports.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "lib/wire/frame.h"

namespace spraynic {
namespace {

constexpr uint32_t kBacklogBytes = 3 * kMaxFrameSize;

}  // namespace

HostPorts::HostPorts(const FabricConfig& config, const Topology& topology, const FabricState& state,
                     uint32_t host)
    : state_(state),
      bytes_per_tick_(config.link_gbps * topology.hosts().speed / (8 * kTicksPerNano)),
      count_(topology.port_count()) {
  for (uint32_t port = 0; port < count_; ++port) uplinks_[port] = topology.Uplink(host, port);
}

PortMask HostPorts::FindLive() const {
  PortMask live = 0;
  for (uint32_t port = 0; port < count_; ++port) {
    live |= PortMask{state_.Passable(uplinks_[port])} << port;
  }
  return live;
}

HostPorts::Space HostPorts::SpaceAt(Nanos now) const {
  constexpr uint32_t kUnlimited = std::numeric_limits<int32_t>::max();
  const PortMask live = Live();
  if (live == 0) return {.bytes = kBacklogBytes, .ports = FirstPorts(count_)};
  if (bytes_per_tick_ == 0) return {.bytes = kUnlimited, .ports = live};

  const auto limit = static_cast<Ticks>(kBacklogBytes / bytes_per_tick_);
  Space space;
  for (uint32_t port = 0; port < count_; ++port) {
    if (!HasPort(live, port)) continue;
    const Ticks spare = limit - state_.QueueOf(uplinks_[port]).DataBacklog(ToTicks(now));
    if (spare > 0) {
      space.ports |= PortMask{1} << port;
      space.bytes = std::max<uint32_t>(space.bytes, std::ceil(spare * bytes_per_tick_));
    } else {
      space.next_opening = std::min(space.next_opening, now + CeilToNanos(1 - spare));
    }
  }
  return space;
}

}  // namespace spraynic
