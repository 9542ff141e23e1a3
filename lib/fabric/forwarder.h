// The forwarding function: what one switch does with one frame.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "lib/fabric/config.h"
#include "lib/fabric/congestion.h"
#include "lib/fabric/counters.h"
#include "lib/fabric/fabric_state.h"
#include "lib/fabric/frame_view.h"
#include "lib/fabric/route_table.h"
#include "lib/fabric/routing.h"
#include "lib/fabric/topology.h"

namespace spraynic {

// Where a frame is after crossing one link.
struct Hop {
  enum Place : uint8_t { kDropped, kSwitch, kHost };

  Place place = kDropped;
  uint8_t port = 0;  // The host's, which need not be the one that the frame left by.
  uint32_t node = 0;
  Ticks delay = 0;  // Queueing, sending and propagation.
};

// Why a switch does not send a frame on. All but kLocal are counted as drops.
enum class Refusal : uint8_t {
  kNone,
  kLocal,
  kNoRoute,
  kBlackhole,
  kHopLimit,
  kMalformed,
  kBadSegmentsLeft,
  kBadUpperLayer,  // Its source route ends here, and what is inside is not IP.
};

// The port by which a frame leaves a switch.
struct Egress {
  explicit operator bool() const { return group != nullptr; }
  Channel channel() const { return group->ChannelOf(port); }

  const PortGroup* group = nullptr;
  uint32_t port = 0;
  Via via = via::kPeer;
  Refusal refusal = Refusal::kNone;
};

// It keeps no frames and reads no clock: the caller carries each frame from hop to hop. One thread
// uses it, and any number of them may share a FabricState.
class Forwarder {
 public:
  // `switch_traffic` has an entry for each switch. Queues of the default size also cover
  // `host_delay`, the time that a round trip spends in software. `routes` takes the place of the
  // topology's own IP addresses, and is all that a lone switch goes by.
  Forwarder(const FabricConfig& config, const Topology& topology, const FabricState& state,
            FabricCounters& counters, std::span<Traffic> switch_traffic, uint64_t seed,
            Nanos host_delay = 0, const RouteTable* routes = nullptr);

  // Sends a frame up a host's link, which neither marks nor drops for congestion.
  Hop Enter(const Channel& uplink, FrameView& frame, Ticks now) {
    if (!frame.is_ipv6() && !frame.is_ipv4()) [[unlikely]]
      return Drop(FabricCounter::kDropMalformed);
    if (!Arrive(uplink)) [[unlikely]]
      return {};
    counters_.planes[switches_[uplink.node].plane].Count(frame.size);
    return Across(uplink, shaped_ ? Occupy(FabricState::kFromHost, uplink, frame, now) : 0);
  }

  // Takes a frame through switch `index` and over the next link, editing it in place.
  [[gnu::always_inline]] Hop Forward(uint32_t index, FrameView& frame, Ticks now) {
    const Egress egress = Route(index, frame);
    if (!egress) [[unlikely]]
      return {};
    return IsClear() ? Across(egress.channel(), 0) : Send(index, egress, frame, now);
  }

  // Whether links take no time, lose nothing and change nothing.
  bool IsClear() const { return !shaped_ && !config_.decapsulate && state_.healthy(); }
  static bool HasUsids(const FrameView& frame) {
    return frame.is_ipv6() && UsidAddress(frame).block() == kUsidBlock;
  }
  static bool IsFor(const Switch& here, const FrameView& frame) {
    return HasUsids(frame) && UsidAddress(frame).active() - here.usid < here.usid_count;
  }

  // As Forward, for the copy of a multicast frame that is on its way to `host`.
  Hop ForwardCopy(uint32_t index, FrameView& frame, uint32_t host, Ticks now);
  Egress RouteCopy(uint32_t index, FrameView& frame, uint32_t host);

  // Forward is these two steps and then a queue. They are for a caller that keeps real queues.
  [[gnu::always_inline]] Egress Route(uint32_t index, FrameView& frame) {
    switch_traffic_[index].Count(frame.size);
    const Switch& here = switches_[index];
    if (IsFor(here, frame) && UsidAddress(frame).Shift()) return RouteByUsid(here, frame);
    return here.usid == Switch::kNoUsid ? RouteByTable(index, frame) : RouteOther(index, frame);
  }
  // Routes are static, so a frame routed to something dead is lost without a word.
  bool Depart(uint32_t index, const Channel& channel, FrameView& frame) {
    if (!state_.healthy() && !Survives(index, channel)) return false;
    if (config_.decapsulate && channel.to_host) Decapsulate(frame);
    return true;
  }

  // Depart, and then the channel's queue.
  Hop Send(uint32_t index, Egress egress, FrameView& frame, Ticks now);
  // The bytes that wait for a channel, or are on their way out.
  uint32_t DepthOf(uint32_t sender, const Channel& channel, Ticks now) const;
  // What a queue holds if it must not overflow.
  uint32_t DeepQueueBytes() const;

  // As Depart, for a frame that comes from outside.
  bool Arrive(const Channel& entrance) {
    return state_.healthy() || Survives(FabricState::kFromHost, entrance);
  }

  // How long a channel takes to send this much. `sender` is a switch, or FabricState::kFromHost.
  Ticks SendingTime(uint32_t sender, const Channel& channel, uint32_t bytes) const {
    if (channel.speed == 1 && !state_.degraded()) [[likely]]
      return SendingTime(bytes);
    return std::llround(bytes * ticks_per_byte_ / (channel.speed * RateLeft(sender, channel)));
  }
  // The same for a sound link of speed 1.
  Ticks SendingTime(uint32_t bytes) const { return std::llround(bytes * ticks_per_byte_); }

 private:
  static Egress OwnPortTo(const Switch& here, uint32_t usid) {
    for (const PortGroup& group : here.groups.first(here.searched_groups)) {
      if (const uint32_t port = group.PortFor(usid); port < group.port_count) return {&group, port};
    }
    return {};
  }
  static Hop Across(const Channel& channel, Ticks delay) {
    return {channel.to_host ? Hop::kHost : Hop::kSwitch, channel.host_port, channel.node, delay};
  }

  Egress RouteByUsid(const Switch& here, const FrameView& frame) {
    const uint32_t usid = UsidAddress(frame).active();
    if (!SpendIpv6Hop(frame)) [[unlikely]]
      return Refuse(Refusal::kHopLimit);
    const Egress egress = OwnPortTo(here, usid);
    return egress ? egress : RouteToWaypoint(here, usid);
  }

  Egress RouteToWaypoint(const Switch& here, uint32_t usid);
  Egress RouteOther(uint32_t index, FrameView& frame);
  Egress RouteToHost(uint32_t index, const FrameView& frame, uint32_t host);
  Egress RouteByTable(uint32_t index, FrameView& frame);
  Egress RouteByEntry(uint32_t index, const RouteEntry& entry, const FrameView& frame);
  Adjacency ChooseAdjacency(uint32_t index, std::span<const Adjacency> adjacencies,
                            const FrameView& frame) const;
  NextHopChooser ChooserAt(uint32_t index, const FrameView& frame) const {
    return {frame, index, config_.forwarding == Forwarding::kStructured};
  }

  bool Admit(uint32_t index, const Channel& channel, FrameView& frame, Ticks now);
  Ticks Occupy(uint32_t sender, const Channel& channel, const FrameView& frame, Ticks now);
  bool Survives(uint32_t sender, const Channel& channel);
  double RateLeft(uint32_t sender, const Channel& channel) const {
    return state_.degraded() ? state_.DegradationOf(sender, channel).rate : 1;
  }

  [[gnu::cold]] Egress Refuse(Refusal refusal);
  Hop Drop(FabricCounter reason) {
    counters_.Add(reason);
    return {};
  }

  const FabricConfig config_;
  const std::span<const Switch> switches_;
  const Routing* const routing_;
  const uint32_t host_count_;
  const RouteTable* const routes_;
  const FabricState state_;
  FabricCounters& counters_;
  const std::span<Traffic> switch_traffic_;
  const bool shaped_;
  const double ticks_per_byte_;  // 0 on links with no rate.
  const Ticks marking_depth_;    // What the ECN thresholds are fractions of.
  const Ticks queue_limit_;
  CongestionPolicy congestion_;
  Random losses_;
};

}  // namespace spraynic
