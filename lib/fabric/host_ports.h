// One host's links into a fabric.
#pragma once

#include <array>
#include <cstdint>

#include "lib/base/ports.h"
#include "lib/fabric/fabric_state.h"
#include "lib/fabric/topology.h"

namespace spraynic {

class HostPorts {
 public:
  struct Space {
    uint32_t bytes = 0;  // What the emptiest port can take.
    PortMask ports = 0;
    Nanos next_opening = kNever;  // Of a port that is full.
  };

  HostPorts(const FabricConfig& config, const Topology& topology, const FabricState& state,
            uint32_t host);

  bool Has(uint32_t port) const { return port < count_; }
  const Channel& uplink(uint32_t port) const { return uplinks_[port]; }

  // Those whose link, switch and plane are up.
  PortMask Live() const { return state_.all_up() ? FirstPorts(count_) : FindLive(); }

  // A port has space while only a few frames wait for its link, so that queues form in the switches
  // and not in the NIC. With no live port all have space, and lose what they are given.
  Space SpaceAt(Nanos now) const;

 private:
  PortMask FindLive() const;

  const FabricState state_;
  const double bytes_per_tick_;
  const uint32_t count_;
  std::array<Channel, kMaxPorts> uplinks_;
};

}  // namespace spraynic
