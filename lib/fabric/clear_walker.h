// Carries frames from a host through every switch of a fabric that is clear (Forwarder::IsClear).
// It does what the forwarder would do at each, with the work that a burst shares done once.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "lib/fabric/forwarder.h"

namespace spraynic {

class ClearWalker {
 public:
  // The counters are those that `forwarder` was given.
  ClearWalker(const Topology& topology, Forwarder& forwarder, FabricCounters& counters,
              std::span<Traffic> switch_traffic);

  // For an IP frame: Enter, and then Forward for as long as each switch
  // only shifts uSIDs and has the next among its own ports.
  [[gnu::always_inline]] Hop FollowUsids(const Channel& uplink, const FrameView frame) const {
    Hop hop{.place = Hop::kSwitch, .node = uplink.node};
    const Switch& first = switches_[hop.node];
    counters_.planes[first.plane].Count(frame.size);
    if (!Forwarder::IsFor(first, frame) || frame.ip()[ipv6::kHopLimit] <= UsidTemplate::kMaxHops)
        [[unlikely]]
      return hop;
    const Fans* const fans = fans_.data();
    Traffic* const traffic = switch_traffic_;
    Usids usids = UsidAddress(frame).usids();
    uint8_t hops = 0;
    for (;;) {
      const Usids shifted = usids.Shifted();
      const Fans& here = fans[hop.node];
      const Fan* fan = here[0].Has(shifted.active()) ? here.data() : &here[1];
      if (!fan->Has(shifted.active())) break;
      traffic[hop.node].Count(frame.size);
      usids = shifted;
      ++hops;
      hop.node = fan->node_less_usid + usids.active();
      if (fan->to_host) {
        hop.place = Hop::kHost;
        hop.port = fan->host_port;
        break;
      }
    }
    UsidAddress(frame).Set(usids);
    frame.ip()[ipv6::kHopLimit] -= hops;
    return hop;
  }

  // Enter, and then Forward to the end. If the frame reaches `host` with its size unchanged, then
  // so have `followers` more of that size and envelope, since switches keep no state.
  Hop Cross(const Channel& uplink, FrameView& frame, uint32_t host, uint32_t followers);

 private:
  // Ports with consecutive uSIDs, to consecutive hosts, or to the switches that own those uSIDs.
  struct Fan {
    bool Has(uint32_t usid) const { return usid - first_usid < count; }

    uint32_t first_usid = 0;
    uint32_t count = 0;
    uint32_t node_less_usid = 0;
    bool to_host = false;
    uint8_t host_port = 0;
  };
  // Of one switch. In a Clos, one leads down and one up.
  using Fans = std::array<Fan, 2>;

  bool IsFan(const PortGroup& group) const;

  Forwarder& forwarder_;
  FabricCounters& counters_;
  Traffic* switch_traffic_;
  std::span<const Switch> switches_;
  std::vector<Fans> fans_;
  std::vector<uint32_t> crossed_;  // The switches of the latest Cross.
};

}  // namespace spraynic
