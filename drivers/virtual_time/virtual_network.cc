#include "drivers/virtual_time/virtual_network.h"

#include <new>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/fabric/traffic_manager.h"

namespace spraynic {
namespace {

// How many events ahead a frame is fetched into cache.
constexpr size_t kLookAhead = 12;

// The kernel supplies these pages on first touch, so a huge fabric costs only the links it uses.
void* AllocateZeros(size_t size) {
  void* memory = std::calloc(size, 1);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

// A pause takes effect at once, so it leaves no time in which nodes are independent.
Nanos WindowFor(const FabricConfig& config, const VirtualOptions& options) {
  if (!options.windows || options.lossless) return 1;
  return std::clamp<Nanos>(config.hop_delay, 1, Calendar::kLongestWindow);
}

}  // namespace

VirtualNetwork::VirtualNetwork(const FabricConfig& config, uint64_t seed, VirtualOptions options)
    : config_(config),
      options_(options),
      topology_(config),
      state_memory_(AllocateZeros(FabricState::SizeFor(config, topology_))),
      state_(topology_, state_memory_.get()),
      switch_traffic_(topology_.switches().size()),
      forwarder_(config, topology_, state_, counters_, switch_traffic_, MixBits(2 * seed)),
      impairer_(config.dscp, counters_, MixBits(2 * seed + 1)),
      window_(WindowFor(config, options)),
      calendar_(window_, NodeOf(topology_.host_count())),
      packets_(options.blank_payloads),
      hosts_(topology_.host_count()) {
  state_.SetImpairments(config.impairments);
  if (options.lossless) MakeLossless(MixBits(~seed));
}

VirtualNetwork::~VirtualNetwork() = default;

VirtualHost& VirtualNetwork::Attach(int host) {
  if (static_cast<uint32_t>(host) >= topology_.host_count()) {
    throw std::out_of_range(
        absl::StrCat("there is no host ", host, "; choose from 0 to ", topology_.host_count() - 1));
  }
  if (hosts_[host] == nullptr) {
    hosts_[host] = std::make_unique<VirtualHost>(*this, host);
    attached_.push_back(host);
  }
  return *hosts_[host];
}

Nanos VirtualNetwork::NextEvent() const {
  const std::optional<Ticks> queued = queues_ != nullptr ? queues_->NextEvent() : std::nullopt;
  return std::min(calendar_.next(), queued ? CeilToNanos(*queued) : kNever);
}

void VirtualNetwork::AdvanceTo(Nanos time) {
  for (Nanos next = NextEvent(); next <= time && next != kNever; next = NextEvent()) {
    if (queues_ != nullptr) ServeQueues(next);
    if (calendar_.next() == next) RunWindow();
    now_ = std::max(now_, next);
  }
  if (time != kNever) now_ = std::max(now_, time);
}

void VirtualNetwork::RunWindow() {
  const Calendar::Window window = calendar_.Take();
  const std::span<const Calendar::Event> events = window.events;
  const uint32_t first_host = NodeOf(0);
  for (size_t i = 0; i < events.size(); ++i) {
    if (i + kLookAhead < events.size()) {
      const Calendar::Event later = events[i + kLookAhead];
      __builtin_prefetch(later.node() < first_host ? static_cast<void*>(&packets_[later.item()])
                                                   : hosts_[later.node() - first_host].get());
    }
    const Calendar::Event event = events[i];
    if (event.node() < first_host) {
      Forward(event.node(), event.item(), window.TimeOf(event));
    } else {
      Deliver(event.node() - first_host, event.item(), window.TimeOf(event));
    }
  }
}

std::vector<int> VirtualNetwork::TakeWokenHosts() {
  for (const int host : woken_hosts_) hosts_[host]->woken_ = false;
  return std::exchange(woken_hosts_, {});
}

bool VirtualNetwork::HasFrames(int host) const {
  return hosts_.at(host) != nullptr && hosts_[host]->next_arrival() != kNever;
}

absl::Status VirtualNetwork::SetUp(absl::string_view part, bool up) {
  ASSIGN_OR_RETURN(const Part found, topology_.FindPart(part));
  state_.SetUp(found, up);
  return absl::OkStatus();
}

// False if the frame did not get onto the host's link. The tap stands for a loss further on.
bool VirtualNetwork::Send(uint32_t host, const Channel& uplink, TxFrame& frame, Nanos now,
                          uint32_t copy_for) {
  const PacketId id = packets_.Add(frame);
  if (copy_for != kNoHost) {
    packets_[id].is_copy = true;
    packets_[id].copy_for = copy_for;
  }
  if (options_.lossless) packets_[id].uplink = uplink.queue();
  if (tap_ && !tap_(host, frame.port, packets_.Assemble(id, 0))) {
    packets_.Remove(id);
    return true;
  }
  FrameView view = packets_.ViewOf(id);
  const Hop hop = forwarder_.Enter(uplink, view, ToTicks(now));
  const bool sent = hop.place != Hop::kDropped;
  if (meter_ != nullptr && sent) Measure(FabricState::kFromHost, uplink, view.size, ToTicks(now));
  Carry(id, view, hop, ToTicks(now));
  return sent;
}

bool VirtualNetwork::Multicast(uint32_t host, const Channel& uplink, TxFrame& frame, Nanos now) {
  bool sent = false;
  for (const uint32_t each : attached_) sent |= Send(host, uplink, frame, now, each);
  return sent;
}

Egress VirtualNetwork::Route(uint32_t index, PacketId id, FrameView& frame) {
  const Packet& packet = packets_[id];
  return packet.is_copy ? forwarder_.RouteCopy(index, frame, packet.copy_for)
                        : forwarder_.Route(index, frame);
}

void VirtualNetwork::Forward(uint32_t index, PacketId id, Ticks now) {
  if (queues_ != nullptr) return Enqueue(index, id, queues_->LinkAt(packets_[id].uplink), now);
  FrameView frame = packets_.ViewOf(id);
  const Egress egress = Route(index, id, frame);
  const Hop hop = egress ? forwarder_.Send(index, egress, frame, now) : Hop{};
  if (meter_ != nullptr && hop.place != Hop::kDropped) {
    Measure(index, egress.channel(), frame.size, now);
  }
  Carry(id, frame, hop, now);
}

void VirtualNetwork::Measure(uint32_t sender, const Channel& channel, uint32_t size, Ticks now) {
  meter_->OnQueued(channel, size, forwarder_.DepthOf(sender, channel, now), CeilToNanos(now));
}

void VirtualNetwork::Carry(PacketId id, FrameView& frame, const Hop& hop, Ticks start) {
  if (hop.place == Hop::kDropped) return packets_.Remove(id);
  packets_[id].port = hop.port;
  if (hop.place == Hop::kHost && state_.impaired()) {
    return Impair(id, frame, hop.node, start + hop.delay);
  }
  packets_.Update(id, frame);
  calendar_.Add(start + hop.delay, hop.place == Hop::kHost ? NodeOf(hop.node) : hop.node, id);
}

void VirtualNetwork::Impair(PacketId id, FrameView& frame, uint32_t host, Ticks arrival) {
  const Fate fate = impairer_.Decide(state_.impairments(), frame);
  if (fate.lost) return packets_.Remove(id);
  packets_.Update(id, frame);
  arrival += ToTicks(fate.extra_delay);
  calendar_.Add(arrival, NodeOf(host), id);
  if (fate.duplicated) calendar_.Add(arrival, NodeOf(host), packets_.Duplicate(id));
  packets_[id].spoiled = fate.corrupted;
}

void VirtualNetwork::Deliver(uint32_t host, PacketId id, Ticks time) {
  VirtualHost* driver = hosts_[host].get();
  if (driver == nullptr) {
    counters_.Add(FabricCounter::kDropNoHost);
    return packets_.Remove(id);
  }
  if (id != kAlarm) driver->inbox_.push_back({CeilToNanos(time), id});
  if (!std::exchange(driver->woken_, true)) woken_hosts_.push_back(host);
}

}  // namespace spraynic
