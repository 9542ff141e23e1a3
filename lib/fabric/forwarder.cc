#include "lib/fabric/forwarder.h"

#include <algorithm>

#include "lib/fabric/srv6.h"

namespace spraynic {
namespace {

// On short or slow links a bandwidth-delay product is too few frames to absorb any burst.
constexpr uint32_t kMinDefaultQueueBytes = 16 * kMaxFrameSize;
// Without trimming, NSCC backs off only once the delay passes one base RTT, so a default queue must
// be several times that deep (UET 1.0 §3.6.17).
constexpr int kDropDepth = 5;

// At the end of a source route the inner packet goes on by its own address. That is the USD flavour
// of RFC 8986 §4.16.3, which MRC §9.2 expects.
Refusal Conclude(SegmentStep step, FrameView& frame) {
  switch (step) {
    case SegmentStep::kAdvanced:
      return Refusal::kNone;
    case SegmentStep::kHopLimit:
      return Refusal::kHopLimit;
    case SegmentStep::kBadSegmentsLeft:
      return Refusal::kBadSegmentsLeft;
    case SegmentStep::kMalformed:
      return Refusal::kMalformed;
    case SegmentStep::kLast:
      break;
  }
  if (Decapsulate(frame)) return Refusal::kNone;
  const uint8_t inside = UpperLayerOf(frame).protocol;
  return inside == protocol::kIpv4 || inside == protocol::kIpv6 ? Refusal::kMalformed
                                                                : Refusal::kBadUpperLayer;
}

[[gnu::always_inline]] inline SegmentStep RunBehavior(const RouteEntry& sid,
                                                      const FrameView& frame) {
  if (sid.action == RouteEntry::kNextCsid) [[likely]] {
    // The usual lengths need no arithmetic on 128 bits.
    const bool f3216 = sid.format.block_bits == 32 && sid.format.csid_bits == 16;
    if (f3216 && frame.ip()[ipv6::kHopLimit] > 1 && UsidAddress(frame).Shift()) [[likely]]
      return SegmentStep::kAdvanced;
    return NextCsid(frame, sid.format);
  }
  if (sid.action == RouteEntry::kReplaceCsid) return ReplaceCsid(frame, sid.format);
  return sid.action == RouteEntry::kEnd ? NextSegment(frame) : ExpectLastSegment(frame);
}

}  // namespace

Forwarder::Forwarder(const FabricConfig& config, const Topology& topology, const FabricState& state,
                     FabricCounters& counters, std::span<Traffic> switch_traffic, uint64_t seed,
                     Nanos host_delay, const RouteTable* routes)
    : config_(config),
      switches_(topology.switches()),
      routing_(topology.routing()),
      host_count_(routing_ == nullptr ? 0 : topology.host_count()),
      routes_(routes),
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
      congestion_(config, counters, seed),
      losses_(MixBits(~seed)) {}

Hop Forwarder::ForwardCopy(uint32_t index, FrameView& frame, uint32_t host, Ticks now) {
  const Egress egress = RouteCopy(index, frame, host);
  return egress ? Send(index, egress, frame, now) : Hop{};
}

Egress Forwarder::RouteCopy(uint32_t index, FrameView& frame, uint32_t host) {
  switch_traffic_[index].Count(frame.size);
  return RouteToHost(index, frame, host);
}

uint32_t Forwarder::DepthOf(uint32_t sender, const Channel& channel, Ticks now) const {
  if (ticks_per_byte_ == 0) return 0;
  return std::lround(channel.speed * RateLeft(sender, channel) *
                     state_.QueueOf(channel).DataBacklog(now) / ticks_per_byte_);
}

uint32_t Forwarder::DeepQueueBytes() const {
  if (config_.queue_bytes != 0 || ticks_per_byte_ == 0) return config_.queue_bytes;
  return std::min<double>(kDropDepth * marking_depth_ / ticks_per_byte_, UINT32_MAX);
}

// When this switch's uSID is the last in the address, the SRH supplies more.
Egress Forwarder::RouteOther(uint32_t index, FrameView& frame) {
  const Switch& here = switches_[index];
  if (IsFor(here, frame)) {
    const Refusal refusal = Conclude(NextSegment(frame), frame);
    if (refusal != Refusal::kNone) return Refuse(refusal);
  }
  if (HasUsids(frame)) return RouteByUsid(here, frame);
  return routes_ != nullptr ? RouteByTable(index, frame)
                            : RouteToHost(index, frame, HostOf(DestinationOf(frame)));
}

Egress Forwarder::RouteToHost(uint32_t index, const FrameView& frame, uint32_t host) {
  if (host >= host_count_) return Refuse(Refusal::kNoRoute);
  const auto [group, port] = routing_->TowardsHost(index, host, ChooserAt(index, frame));
  if (group == nullptr) return Refuse(Refusal::kNoRoute);
  return SpendHop(frame) ? Egress{group, port} : Refuse(Refusal::kHopLimit);
}

Egress Forwarder::RouteToWaypoint(const Switch& here, uint32_t usid) {
  const auto [group, port] = routing_->TowardsUsid(&here - switches_.data(), usid);
  return group != nullptr ? Egress{group, port} : Refuse(Refusal::kNoRoute);
}

// Each turn uses up a CSID, a segment or a header. However many of its own SIDs a packet names in a
// row, the switch is one hop.
[[gnu::hot]] Egress Forwarder::RouteByTable(uint32_t index, FrameView& frame) {
  for (;;) {
    const RouteEntry* entry = routes_->Find(frame);
    if (entry == nullptr) [[unlikely]]
      return Refuse(Refusal::kNoRoute);
    if (entry->is_sid()) {
      if (const SegmentStep step = RunBehavior(*entry, frame); step != SegmentStep::kAdvanced)
          [[unlikely]] {
        const Refusal refusal = Conclude(step, frame);
        if (refusal != Refusal::kNone) return Refuse(refusal);
      }
      if (entry->adjacencies.empty()) continue;
    }
    return RouteByEntry(index, *entry, frame);
  }
}

[[gnu::always_inline]] inline Egress Forwarder::RouteByEntry(uint32_t index,
                                                             const RouteEntry& entry,
                                                             const FrameView& frame) {
  if (entry.adjacencies.empty()) [[unlikely]] {
    if (entry.action == RouteEntry::kHosts) {
      return RouteToHost(index, frame, entry.prefix.HostOf(DestinationOf(frame)));
    }
    return Refuse(entry.action == RouteEntry::kLocal ? Refusal::kLocal : Refusal::kBlackhole);
  }
  const Adjacency chosen = entry.adjacencies.size() == 1
                               ? entry.adjacencies[0]
                               : ChooseAdjacency(index, entry.adjacencies, frame);
  if (!SpendHop(frame)) return Refuse(Refusal::kHopLimit);
  return {switches_[index].groups.data(), chosen.port, chosen.via};
}

// ECMP moves the flows of a dead port, and no others. A structured EV names its port, dead or not.
Adjacency Forwarder::ChooseAdjacency(uint32_t index, std::span<const Adjacency> adjacencies,
                                     const FrameView& frame) const {
  const uint32_t count = adjacencies.size();
  const Adjacency first = adjacencies[ChooserAt(index, frame).Pick(count)];
  const auto is_live = [&](const Adjacency& each) {
    return state_.Passable(switches_[index].groups[0].ChannelOf(each.port));
  };
  if (state_.all_up() || config_.forwarding != Forwarding::kEcmp || is_live(first)) return first;
  const uint32_t live = std::ranges::count_if(adjacencies, is_live);
  uint32_t skipped = live == 0 ? 0 : FlowHash(frame, ~index) % live;
  for (const Adjacency& each : adjacencies) {
    if (is_live(each) && skipped-- == 0) return each;
  }
  return first;
}

Egress Forwarder::Refuse(Refusal refusal) {
  if (refusal == Refusal::kNoRoute || refusal == Refusal::kBlackhole) {
    counters_.Add(FabricCounter::kDropNoRoute);
  } else if (refusal == Refusal::kHopLimit) {
    counters_.Add(FabricCounter::kDropHopLimit);
  } else if (refusal != Refusal::kLocal) {
    counters_.Add(FabricCounter::kDropMalformed);
  }
  return {.refusal = refusal};
}

Hop Forwarder::Send(uint32_t index, Egress egress, FrameView& frame, Ticks now) {
  const Channel channel = egress.channel();
  if (!Depart(index, channel, frame)) return {};
  if (!shaped_) return Across(channel, 0);
  if (!Admit(index, channel, frame, now)) return Drop(FabricCounter::kDropQueueFull);
  return Across(channel, Occupy(index, channel, frame, now));
}

bool Forwarder::Survives(uint32_t sender, const Channel& channel) {
  const bool sender_up = sender == FabricState::kFromHost || state_.SwitchUp(sender);
  if (!state_.all_up() && !(sender_up && state_.Passable(channel))) {
    counters_.Add(FabricCounter::kDropDown);
    return false;
  }
  const double loss = state_.degraded() ? state_.DegradationOf(sender, channel).loss : 0;
  if (loss == 0 || !losses_.Chance(loss)) return true;
  counters_.Add(FabricCounter::kDropLossyLink);
  return false;
}

// A data frame that finds its queue full is trimmed if it may be, and then joins the trimmed queue.
bool Forwarder::Admit(uint32_t index, const Channel& channel, FrameView& frame, Ticks now) {
  if (ticks_per_byte_ == 0) return true;
  const LinkQueue& queue = state_.QueueOf(channel);
  // Depths are times. A queue keeps its bytes when its link slows, and one of the default size
  // grows with its link's speed.
  const double scale = RateLeft(index, channel) * (config_.queue_bytes != 0 ? channel.speed : 1);
  const QueueClass queue_class = congestion_.ClassOf(frame);
  if (queue_class == QueueClass::kControl) return scale * queue.ControlBacklog(now) < queue_limit_;
  if (queue_class == QueueClass::kData) {
    const double backlog = scale * queue.DataBacklog(now);
    if (backlog < queue_limit_ || !queue.HoldsData(now)) {
      congestion_.Mark(frame, backlog / static_cast<double>(marking_depth_), channel.to_host);
      return true;
    }
    if (!congestion_.TryToTrim(frame, channel.to_host)) return false;
  }
  return scale * queue.TrimmedBacklog(now) < queue_limit_;
}

Ticks Forwarder::Occupy(uint32_t sender, const Channel& channel, const FrameView& frame,
                        Ticks now) {
  const Ticks propagation = ToTicks(config_.hop_delay);
  if (ticks_per_byte_ == 0) return propagation;
  LinkQueue& queue = state_.QueueOf(channel);
  const Ticks sending = SendingTime(sender, channel, frame.size);
  const QueueClass queue_class = congestion_.ClassOf(frame);
  if (queue_class == QueueClass::kData) return propagation + queue.AddData(now, sending);
  return propagation + (queue_class == QueueClass::kControl ? queue.AddControl(now, sending)
                                                            : queue.AddTrimmed(now, sending));
}

}  // namespace spraynic
