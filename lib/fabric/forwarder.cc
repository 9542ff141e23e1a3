#include "lib/fabric/forwarder.h"

#include <algorithm>

namespace spraynic {
namespace {

// On short or slow links a bandwidth-delay product is too few frames to absorb any burst.
constexpr uint32_t kMinDefaultQueueBytes = 16 * kMaxFrameSize;
// Without trimming, NSCC backs off only once the delay passes one base RTT, so a default queue must
// be several times that deep (UET 1.0 §3.6.17).
constexpr int kDropDepth = 5;

}  // namespace

Forwarder::Forwarder(const FabricConfig& config, const Topology& topology, const FabricState& state,
                     FabricCounters& counters, std::span<Traffic> switch_traffic, uint64_t seed,
                     Nanos host_delay)
    : config_(config),
      switches_(topology.switches()),
      state_(state),
      counters_(counters),
      switch_traffic_(switch_traffic),
      shaped_(config.shaped()),
      ticks_per_byte_(config.link_gbps > 0 ? 8 * kTicksPerNano / config.link_gbps : 0),
      marking_depth_(config.queue_bytes != 0 ? SendingTime(config.queue_bytes)
                                             : std::max(ToTicks(topology.MaxBaseRtt() + host_delay),
                                                        SendingTime(kMinDefaultQueueBytes))),
      queue_limit_(config.queue_bytes != 0 || config.trimming ? marking_depth_
                                                              : kDropDepth * marking_depth_),
      random_(seed) {}

Hop Forwarder::ForwardCopy(uint32_t index, FrameView& frame, uint32_t host, Ticks now) {
  switch_traffic_[index].Count(frame.size);
  const Egress egress = RouteToHost(index, frame, host);
  return egress.group == nullptr ? Hop{} : Send(index, egress, frame, now);
}

// When this switch's uSID is the last in the address, the SRH supplies more. If it has none, the
// source route ends here and the inner packet goes on by its own address (MRC §9.2).
Forwarder::Egress Forwarder::RouteOther(uint32_t index, FrameView& frame) {
  const Switch& here = switches_[index];
  if (IsFor(here, frame) && !PromoteSegment(frame) && !Decapsulate(frame)) {
    return Refuse(FabricCounter::kDropMalformed);
  }
  return HasUsids(frame) ? RouteByUsid(here, frame)
                         : RouteToHost(index, frame, HostOf(DestinationOf(frame)));
}

Forwarder::Egress Forwarder::RouteToHost(uint32_t index, const FrameView& frame, uint32_t host) {
  for (const PortGroup& group : switches_[index].groups) {
    const uint32_t offset = host - group.first_host;
    if (offset >= group.host_count) continue;
    const uint32_t port = group.equal_cost ? ChooseEqualCostPort(index, group, frame)
                                           : group.divisor.Quotient(offset);
    return SpendHop(frame) ? Egress{&group, port} : Refuse(FabricCounter::kDropHopLimit);
  }
  return Refuse(FabricCounter::kDropNoRoute);
}

uint32_t Forwarder::ChooseEqualCostPort(uint32_t index, const PortGroup& group,
                                        const FrameView& frame) const {
  if (config_.forwarding == Forwarding::kEcmp) {
    return (FlowHash(frame, index) >> 32) * group.port_count >> 32;
  }
  const uint32_t slot = ev_layout::SlotOf(UdpSourcePortOf(frame));
  return slot - group.divisor.Quotient(slot) * group.port_count;
}

// Routes are static, so a frame routed to something dead is lost without a word.
Hop Forwarder::Send(uint32_t index, Egress egress, FrameView& frame, Ticks now) {
  const Channel channel = egress.group->ChannelOf(egress.port);
  if (!state_.all_up() && !(state_.SwitchUp(index) && state_.Passable(channel))) {
    return Drop(FabricCounter::kDropDown);
  }
  if (config_.decapsulate && channel.to_host) Decapsulate(frame);
  if (!shaped_) return Across(channel, 0);
  if (!Admit(channel, frame, now)) return Drop(FabricCounter::kDropQueueFull);
  return Across(channel, Occupy(channel, frame, now));
}

// A data frame that finds its queue full is trimmed if it may be, and then joins the priority
// queue.
bool Forwarder::Admit(const Channel& channel, FrameView& frame, Ticks now) {
  if (ticks_per_byte_ == 0) return true;
  const LinkQueue& queue = state_.QueueOf(channel);
  if (!HasPriority(frame)) {
    const Ticks backlog = queue.DataBacklog(now);
    if (backlog < queue_limit_) {
      if (!channel.to_host || config_.ecn_last_hop) MarkIfCongested(frame, backlog);
      return true;
    }
    const DscpPlan& dscp = config_.dscp;
    if (!config_.trimming || !IsTrimmable(dscp, frame) ||
        !Trim(frame, channel.to_host ? dscp.trimmed_last_hop : dscp.trimmed)) {
      return false;
    }
    counters_.Add(channel.to_host ? FabricCounter::kTrimmedLastHop : FabricCounter::kTrimmed);
  }
  return queue.PriorityBacklog(now) < queue_limit_;
}

void Forwarder::MarkIfCongested(const FrameView& frame, Ticks backlog) {
  const double fill = static_cast<double>(backlog) / static_cast<double>(marking_depth_);
  if (fill <= config_.ecn_min) return;
  const uint8_t traffic_class = TrafficClassOf(frame);
  const uint8_t ecn_bits = traffic_class & ecn::kMask;
  if (ecn_bits == ecn::kNotCapable || ecn_bits == ecn::kCongested) return;
  if (fill < config_.ecn_max &&
      !random_.Chance((fill - config_.ecn_min) / (config_.ecn_max - config_.ecn_min))) {
    return;
  }
  SetTrafficClass(frame, traffic_class | ecn::kCongested);
  counters_.Add(FabricCounter::kEcnMarked);
}

Ticks Forwarder::Occupy(const Channel& channel, const FrameView& frame, Ticks now) {
  const Ticks propagation = ToTicks(config_.hop_delay);
  if (ticks_per_byte_ == 0) return propagation;
  LinkQueue& queue = state_.QueueOf(channel);
  const Ticks sending = SendingTime(frame.size);
  return propagation +
         (HasPriority(frame) ? queue.AddPriority(now, sending) : queue.AddData(now, sending));
}

bool Forwarder::HasPriority(const FrameView& frame) const {
  const uint8_t dscp = DscpOf(TrafficClassOf(frame));
  return dscp == config_.dscp.control || config_.dscp.IsTrimmed(dscp);
}

}  // namespace spraynic
