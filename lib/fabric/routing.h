// What each kind of topology supplies besides its cables: source routes, and routes for IP.
#pragma once

#include <algorithm>
#include <cstdint>

#include "lib/fabric/cabling.h"
#include "lib/fabric/frame_view.h"
#include "lib/wire/route.h"

namespace spraynic {

// There is none if `group` is null.
struct SwitchPort {
  const PortGroup* group = nullptr;
  uint32_t port = 0;
};

// Picks among equal next hops for one packet at one switch.
struct NextHopChooser {
  // By a hash that each switch salts with its number, so that tiers choose independently. A
  // structured EV is instead read as digits: the choice is (slot / `unit` + `offset`) % `count`.
  uint32_t Pick(uint32_t count, uint32_t unit = 1, uint32_t offset = 0) const {
    if (count == 1) return 0;
    if (!structured) return (FlowHash(frame, salt) >> 32) * count >> 32;
    return (ev_layout::SlotOf(UdpSourcePortOf(frame)) / unit + offset) % count;
  }
  // Where switches have no tiers, the digit depends on how far the packet has to go.
  uint32_t PickWithLinksLeft(uint32_t count, uint32_t links) const {
    return count == 0 ? 0 : Pick(count, 2 * links - 1);
  }

  const FrameView& frame;
  uint32_t salt;
  bool structured;
};

// From host to host.
struct PathLength {
  void Add(uint32_t count, uint32_t speed) {
    links += count;
    sendings += static_cast<double>(count) / speed;
  }
  // Makes this no shorter than `other`.
  void Cover(const PathLength& other) {
    links = std::max(links, other.links);
    sendings = std::max(sendings, other.sendings);
  }

  uint32_t links = 0;
  double sendings = 0;  // The time to send a frame over them all, where a link of speed 1 takes 1.
};

// Any number of threads may use one at once. Its hosts and switches exist.
class Routing {
 public:
  virtual ~Routing() = default;

  virtual bool Connects(uint32_t /*source*/, uint32_t /*destination*/) const { return true; }

  // Gives `route` the uSIDs between its two hosts, and returns the length of its longest path.
  virtual PathLength Plan(Route& route) const = 0;
  virtual PathLength Longest() const = 0;

  virtual SwitchPort TowardsHost(uint32_t index, uint32_t host, NextHopChooser chooser) const = 0;
  // The static route to a uSID that is not in the switch's searched groups.
  virtual SwitchPort TowardsUsid(uint32_t /*index*/, uint32_t /*usid*/) const { return {}; }
};

}  // namespace spraynic
