// The forwarding function: what one switch does with one frame.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "lib/base/random.h"
#include "lib/fabric/config.h"
#include "lib/fabric/counters.h"
#include "lib/fabric/fabric_state.h"
#include "lib/fabric/frame_view.h"
#include "lib/fabric/topology.h"

namespace spraynic {

// Where a frame is after crossing one link.
struct Hop {
  enum Place : uint8_t { kDropped, kSwitch, kHost };

  Place place = kDropped;
  uint32_t node = 0;
  Ticks delay = 0;  // Queueing, sending and propagation.
};

// It keeps no frames and reads no clock: the caller carries each frame from hop to hop. One thread
// uses it, and any number of them may share a FabricState.
class Forwarder {
 public:
  // `switch_traffic` has an entry for each switch. Queues of the default size also cover
  // `host_delay`, the time that a round trip spends in software.
  Forwarder(const FabricConfig& config, const Topology& topology, const FabricState& state,
            FabricCounters& counters, std::span<Traffic> switch_traffic, uint64_t seed,
            Nanos host_delay = 0);

  // Sends a frame up a host's link, which neither marks nor drops for congestion.
  Hop Enter(const Channel& uplink, FrameView& frame, Ticks now) {
    if (!frame.is_ipv6() && !frame.is_ipv4()) [[unlikely]]
      return Drop(FabricCounter::kDropMalformed);
    if (!state_.all_up() && !state_.Passable(uplink)) [[unlikely]]
      return Drop(FabricCounter::kDropDown);
    counters_.planes[switches_[uplink.node].plane].Count(frame.size);
    return {Hop::kSwitch, uplink.node, shaped_ ? Occupy(uplink, frame, now) : 0};
  }

  // Takes a frame through switch `index` and over the next link, editing it in place.
  [[gnu::always_inline]] Hop Forward(uint32_t index, FrameView& frame, Ticks now) {
    switch_traffic_[index].Count(frame.size);
    const Switch& here = switches_[index];
    const Egress egress = IsFor(here, frame) && UsidAddress(frame).Shift()
                              ? RouteByUsid(here, frame)
                              : RouteOther(index, frame);
    if (egress.group == nullptr) [[unlikely]]
      return {};
    if (shaped_ || config_.decapsulate || !state_.all_up()) return Send(index, egress, frame, now);
    return Across(egress.group->ChannelOf(egress.port), 0);
  }

  // As Forward, for the copy of a multicast frame that is on its way to `host`.
  Hop ForwardCopy(uint32_t index, FrameView& frame, uint32_t host, Ticks now);

  // How long a link takes to send this much.
  Ticks SendingTime(uint32_t bytes) const { return std::llround(bytes * ticks_per_byte_); }

 private:
  // No group means that the frame was dropped and counted.
  struct Egress {
    const PortGroup* group = nullptr;
    uint32_t port = 0;
  };

  static bool HasUsids(const FrameView& frame) {
    return frame.is_ipv6() && UsidAddress(frame).block() == kUsidBlock;
  }
  static bool IsFor(const Switch& here, const FrameView& frame) {
    return HasUsids(frame) && UsidAddress(frame).active() == here.usid;
  }
  static Hop Across(const Channel& channel, Ticks delay) {
    return {channel.to_host ? Hop::kHost : Hop::kSwitch, channel.node, delay};
  }

  Egress RouteByUsid(const Switch& here, const FrameView& frame) {
    const uint32_t usid = UsidAddress(frame).active();
    if (!SpendIpv6Hop(frame)) [[unlikely]]
      return Refuse(FabricCounter::kDropHopLimit);
    for (const PortGroup& group : here.groups) {
      if (const uint32_t port = usid - group.first_usid; port < group.port_count)
        return {&group, port};
    }
    return Refuse(FabricCounter::kDropNoRoute);
  }

  Egress RouteOther(uint32_t index, FrameView& frame);
  Egress RouteToHost(uint32_t index, const FrameView& frame, uint32_t host);
  uint32_t ChooseEqualCostPort(uint32_t index, const PortGroup& group,
                               const FrameView& frame) const;

  Hop Send(uint32_t index, Egress egress, FrameView& frame, Ticks now);
  bool Admit(const Channel& channel, FrameView& frame, Ticks now);
  void MarkIfCongested(const FrameView& frame, Ticks backlog);
  Ticks Occupy(const Channel& channel, const FrameView& frame, Ticks now);
  bool HasPriority(const FrameView& frame) const;

  Egress Refuse(FabricCounter reason) {
    counters_.Add(reason);
    return {};
  }
  Hop Drop(FabricCounter reason) {
    counters_.Add(reason);
    return {};
  }

  const FabricConfig config_;
  const std::span<const Switch> switches_;
  const FabricState state_;
  FabricCounters& counters_;
  const std::span<Traffic> switch_traffic_;
  const bool shaped_;
  const double ticks_per_byte_;  // 0 on links with no rate.
  const Ticks marking_depth_;    // What the ECN thresholds are fractions of.
  const Ticks queue_limit_;
  Random random_;
};

inline bool IsTrimmable(const DscpPlan& plan, const FrameView& frame) {
  const uint8_t dscp = DscpOf(TrafficClassOf(frame));
  return dscp == plan.trimmable || dscp == plan.retransmit;
}

}  // namespace spraynic
