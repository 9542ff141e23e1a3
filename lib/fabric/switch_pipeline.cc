#include "lib/fabric/switch_pipeline.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "lib/base/random.h"
#include "lib/fabric/pfc.h"

namespace spraynic {
namespace {

// RFC 4443 §2.4 (f) asks for a token bucket.
constexpr Ticks kTimePerError = ToTicks(kMillisecond);
constexpr int kErrorBurst = 50;

// The size of the frame by its IP header; 0 if it has none.
uint32_t ClaimedSize(const FrameView& frame) {
  if (frame.is_ipv4()) return ethernet::kSize + Load16(frame.ip() + ipv4::kTotalLength);
  if (!frame.is_ipv6()) return 0;
  return ethernet::kSize + ipv6::kSize + Load16(frame.ip() + ipv6::kPayloadLength);
}

}  // namespace

SwitchPipeline::SwitchPipeline(const FabricConfig& config, const BufferConfig& buffer,
                               const Topology& topology, const RouteTable& routes,
                               std::vector<PipelinePort> ports, PipelineOutput& output,
                               uint64_t seed)
    : shaped_(config.shaped()),
      buffer_(buffer),
      lone_ports_(topology.switches()[0].groups.data()),
      shortcuts_(routes),
      output_(output),
      // The TrafficManager takes the place of the state's queues.
      state_memory_(FabricState::SizeFor({.link_gbps = 0}, topology)),
      state_(topology, state_memory_.data()),
      switch_traffic_(topology.switches().size()),
      forwarder_(config, topology, state_, counters_, switch_traffic_, seed, 0, &routes),
      impairer_(config.dscp, counters_, MixBits(seed + 1)),
      traffic_(config, buffer, forwarder_, topology.switches().size(), counters_, MixBits(seed + 2),
               [this](uint16_t port, bool pause) { SendPause(port, pause); }),
      port_of_queue_(2 * size_t{topology.link_count()}, SwitchLink::kInternal) {
  state_.SetImpairments(config.impairments);
  for (PipelinePort& spec : ports) {
    const uint16_t number = ports_.size();
    SwitchLink& inward = traffic_.LinkAt(spec.entrance.queue());
    SwitchLink& outward = traffic_.LinkAt(spec.entrance.opposite_queue());
    inward.port = outward.port = port_of_queue_[spec.entrance.opposite_queue()] = number;
    outward.last_hop = spec.last_hop;
    outward.sender = spec.entrance.node;
    const bool takes_shortcuts = !shaped_ && !config.decapsulate && !spec.patch;
    ports_.push_back({&inward, &outward, takes_shortcuts, std::move(spec)});
    inward.pause_time = PauseTime(number, pfc::kLongestPause);
  }
}

SwitchPipeline::Exit SwitchPipeline::Queue(uint32_t node, const Channel& channel,
                                           const Transit& transit, Ticks now) {
  const uint16_t port = port_of_queue_[channel.queue()];
  if (port == SwitchLink::kInternal && channel.to_host) return Drop(FabricCounter::kDropNoHost);
  if (port != SwitchLink::kInternal && transit.frame.size > ports_[port].spec.max_frame_size) {
    return RefuseTooBig(transit.first_port, transit.frame, ports_[port].spec.max_frame_size);
  }
  SwitchLink& link = traffic_.LinkAt(channel.queue());
  link.sender = node;
  link.channel = channel;
  traffic_.Enqueue(link, transit, now);
  return {};
}

void SwitchPipeline::Advance(Nanos now) {
  const Ticks until = ToTicks(now);
  while (const std::optional<TrafficManager::Arrival> arrival = traffic_.NextArrival(until)) {
    now_ = std::max(now_, arrival->time);
    SwitchLink* link = arrival->link;
    if (link->port != SwitchLink::kInternal) {
      Leave(*arrival);
      continue;
    }
    // Only shaped links hold frames inside a topology, so the walk ends in another queue.
    Transit& transit = arrival->parcel->transit;
    Walk(link->channel.node, transit.frame, transit.first_port, link, arrival->time);
    traffic_.Recycle(arrival->parcel);
  }
  now_ = until;
}

Nanos SwitchPipeline::NextDeadline() const {
  const std::optional<Ticks> next = traffic_.NextEvent();
  return next ? CeilToNanos(*next) : kNever;
}

// A frame that is reordered comes through here twice, and meets its other impairments the first
// time.
void SwitchPipeline::Leave(const TrafficManager::Arrival& arrival) {
  Parcel& parcel = *arrival.parcel;
  FrameView& frame = parcel.transit.frame;
  const auto send = [&] { output_.Send(arrival.link->port, parcel.transit); };
  const Fate fate = state_.impaired() && !parcel.impaired
                        ? impairer_.Decide(state_.impairments(), frame)
                        : Fate{};
  if (fate.duplicated) send();
  // The MAC addresses have yet to be written.
  if (fate.corrupted)
    impairer_.Corrupt(std::span(frame.bytes, frame.size).subspan(ethernet::kType));
  if (fate.extra_delay > 0) return traffic_.Delay(arrival, ToTicks(fate.extra_delay));
  if (!fate.lost) send();
  traffic_.Recycle(&parcel);
}

SwitchPipeline::Exit SwitchPipeline::ReceiveOther(uint16_t port, const FrameView& frame) {
  // A kernel port cuts a jumbo frame to fit its buffer. With no error, TCP would never learn why.
  const uint32_t longest = ports_[port].spec.max_frame_size;
  if (frame.size >= longest && ClaimedSize(frame) > frame.size) {
    return RefuseTooBig(port, frame, longest);
  }
  if (!frame.Holds(pfc::kEthernetType, 0)) return Drop(FabricCounter::kDropMalformed);
  const auto quanta = pfc::QuantaIn({frame.bytes, frame.size}, buffer_.pfc_priority);
  if (quanta && buffer_.pfc) {
    ++own_counters_.pfc_received;
    traffic_.PauseUntil(*ports_[port].outward, now_ + PauseTime(port, *quanta), now_);
  } else {
    ++own_counters_.drop_local;
  }
  return {};
}

void SwitchPipeline::SendPause(uint16_t port, bool pause) {
  pfc::Frame frame = pfc::MakeFrame(buffer_.pfc_priority, pause ? pfc::kLongestPause : 0);
  ++own_counters_.pfc_sent;
  output_.Send(port, {.frame = {frame.data(), frame.size(), frame.size()}, .via = via::kAddressed});
}

Ticks SwitchPipeline::PauseTime(uint16_t port, uint16_t quanta) const {
  return std::llround(quanta * pfc::kBitsPerQuantum * kTicksPerNano / ports_[port].spec.gbps);
}

SwitchPipeline::Exit SwitchPipeline::Refuse(uint16_t first_port, const FrameView& frame,
                                            Refusal refusal) {
  const auto offset_of = [&](const uint8_t* field) -> uint32_t { return field - frame.ip(); };
  switch (refusal) {
    case Refusal::kLocal:
      if (output_.Accept(first_port, frame)) break;
      ++own_counters_.drop_local;
      if (UpperLayerOf(frame).protocol == protocol::kUdp) {
        SendError(first_port, frame, {IcmpError::kPortUnreachable});
      }
      break;
    case Refusal::kNoRoute:
      SendError(first_port, frame, {IcmpError::kNoRoute});
      break;
    case Refusal::kHopLimit:
      SendError(first_port, frame, {IcmpError::kTimeExceeded});
      break;
    case Refusal::kBadSegmentsLeft:
      SendError(first_port, frame,
                {IcmpError::kBadField, offset_of(FindSrh(frame) + srh::kSegmentsLeft)});
      break;
    case Refusal::kBadUpperLayer:
      SendError(first_port, frame,
                {IcmpError::kBadUpperLayer, offset_of(UpperLayerOf(frame).start)});
      break;
    case Refusal::kNone:
    case Refusal::kBlackhole:
    case Refusal::kMalformed:
      break;
  }
  return {};
}

SwitchPipeline::Exit SwitchPipeline::RefuseSource(uint16_t first_port, const FrameView& frame) {
  ++own_counters_.drop_bad_source;
  if (frame.is_ipv6() && SourceScopeOf(frame) == SourceScope::kLink) {
    SendError(first_port, frame, {IcmpError::kBeyondScope});
  }
  return {};
}

SwitchPipeline::Exit SwitchPipeline::RefuseTooBig(uint16_t first_port, const FrameView& frame,
                                                  uint32_t max_frame_size) {
  ++own_counters_.drop_too_big;
  const uint32_t mtu = max_frame_size - ethernet::kSize;
  SendError(first_port, frame, {IcmpError::kTooBig, mtu});
  return {};
}

// The error goes back the way that the frame came, so it needs no route.
void SwitchPipeline::SendError(uint16_t port, const FrameView& frame, IcmpError error) {
  const std::vector<IpAddress>& addresses = ports_[port].spec.addresses;
  const auto own = std::ranges::find(addresses, !frame.is_ipv6(), &IpAddress::is_v4);
  if (own == addresses.end() || errors_paid_until_ - now_ >= kErrorBurst * kTimePerError) return;
  const bool for_switch = error.kind == IcmpError::kPortUnreachable;
  std::vector<uint8_t> reply = MakeIcmpError(frame, error, for_switch ? DestinationOf(frame) : *own,
                                             ports_[port].spec.max_frame_size);
  if (reply.empty()) return;
  errors_paid_until_ = std::max(errors_paid_until_, now_) + kTimePerError;
  ++own_counters_.icmp_errors;
  const uint32_t size = reply.size();
  output_.Send(port, {.frame = {reply.data(), size, size}, .via = via::kAddressed});
}

void SwitchPipeline::ClearCounters() {
  std::construct_at(&counters_);
  own_counters_ = {};
  traffic_.ClearCounts();
}

}  // namespace spraynic
