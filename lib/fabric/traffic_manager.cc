#include "lib/fabric/traffic_manager.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace spraynic {
namespace {

// Each class of each link may always hold this much, so a full buffer starves none of them.
constexpr uint64_t kReservedBytes = kMaxFrameSize;
constexpr uint64_t kPauseHeadroom = 64 * kMaxFrameSize;
constexpr Ticks kUntilResumed = std::numeric_limits<Ticks>::max();

}  // namespace

TrafficManager::TrafficManager(const FabricConfig& config, const BufferConfig& buffer,
                               const Forwarder& forwarder, size_t switch_count,
                               FabricCounters& counters, uint64_t seed, PauseSignal signal)
    : buffer_(buffer),
      queue_cap_(config.queue_bytes != 0 ? config.queue_bytes : buffer.bytes),
      propagation_(ToTicks(config.hop_delay)),
      forwarder_(forwarder),
      counters_(counters),
      congestion_(config, counters, seed),
      signal_(std::move(signal)),
      used_(switch_count) {}

// The dynamic threshold of Choudhury and Hahne: n full queues leave 1 / (1 + n * alpha) free.
uint64_t TrafficManager::Limit(uint32_t index) const {
  const uint64_t free = buffer_.bytes - std::min(used_[index], buffer_.bytes);
  return std::min(queue_cap_, std::max<uint64_t>(buffer_.alpha * free, kReservedBytes));
}

bool TrafficManager::Enqueue(SwitchLink& link, Transit transit, Ticks now) {
  const std::optional<QueueClass> queue_class = Admit(link, transit.frame);
  if (!queue_class) {
    ++link.dropped;
    counters_.Add(FabricCounter::kDropQueueFull);
    return false;
  }
  Parcel* parcel = Copy(transit);
  parcel->queue_class = *queue_class;
  link.queue.Push(parcel);
  ++link.carrying;
  link.peak_depth = std::max(link.peak_depth, link.queue.depth());
  used_[link.sender] += parcel->charge;
  if (buffer_.lossless && *queue_class == QueueClass::kData) {
    SwitchLink& source = *transit.came_by;
    source.held += parcel->charge;
    if (source.held > PauseThreshold(link.sender)) SetSenderPaused(source, true, now);
  }
  Wake(link, now);
  return true;
}

std::optional<QueueClass> TrafficManager::Admit(SwitchLink& link, FrameView& frame) {
  const uint64_t limit = Limit(link.sender);
  QueueClass queue_class = congestion_.ClassOf(frame);
  if (queue_class == QueueClass::kData) {
    const uint64_t depth = link.queue.depth(queue_class);
    if (depth < limit || buffer_.lossless) {
      link.marked += congestion_.Mark(frame, static_cast<double>(depth) / limit, link.last_hop);
      return queue_class;
    }
    if (!congestion_.TryToTrim(frame, link.last_hop)) return std::nullopt;
    ++link.trimmed;
    queue_class = QueueClass::kTrimmed;
  }
  return link.queue.depth(queue_class) < limit ? std::optional(queue_class) : std::nullopt;
}

Parcel* TrafficManager::Copy(const Transit& transit) {
  if (spare_.empty()) spare_.push_back(&parcels_.emplace_back());
  Parcel* parcel = spare_.back();
  spare_.pop_back();
  const FrameView& frame = transit.frame;
  parcel->transit = transit;
  if (!transit.loan) {
    parcel->storage.assign(frame.bytes, frame.bytes + frame.size);
    parcel->transit.frame.bytes = parcel->storage.data();
  }
  parcel->charge = (frame.size + buffer_.cell_bytes - 1) / buffer_.cell_bytes * buffer_.cell_bytes;
  parcel->impaired = false;
  return parcel;
}

void TrafficManager::Wake(SwitchLink& link, Ticks now) {
  if (!std::exchange(link.serving, true)) Schedule(Event::kServe, now, link);
}

// One frame at a time, so that a port can say that it is full before the next.
void TrafficManager::Serve(SwitchLink& link, Ticks now) {
  Parcel* parcel = link.blocked ? nullptr : link.queue.Pop(link.paused_until > now);
  link.serving = parcel != nullptr;
  if (parcel == nullptr) return;
  used_[link.sender] -= parcel->charge;
  if (buffer_.lossless && parcel->queue_class == QueueClass::kData) {
    SwitchLink& source = *parcel->transit.came_by;
    source.held -= parcel->charge;
    if (source.held <= PauseThreshold(link.sender) / 2) SetSenderPaused(source, false, now);
  }
  const Ticks sent =
      now + forwarder_.SendingTime(link.sender, link.channel, parcel->transit.frame.size);
  Schedule(Event::kArrive, sent + propagation_, link, parcel);
  Schedule(Event::kServe, sent, link);
}

std::optional<TrafficManager::Arrival> TrafficManager::NextArrival(Ticks now) {
  while (!events_.empty() && events_.top().time <= now) {
    const Event event = events_.top();
    events_.pop();
    SwitchLink& link = *event.link;
    switch (event.kind) {
      case Event::kArrive:
        if (!event.parcel->impaired) --link.carrying;
        return Arrival{event.parcel, &link, event.time};
      case Event::kServe:
        Serve(link, event.time);
        break;
      case Event::kPauseEnds:
        if (link.paused_until <= event.time) PauseUntil(link, 0, event.time);
        break;
      case Event::kRefreshPause:
        RefreshPause(link, event.time);
        break;
    }
  }
  return std::nullopt;
}

void TrafficManager::Delay(const Arrival& arrival, Ticks delay) {
  arrival.parcel->impaired = true;
  Schedule(Event::kArrive, arrival.time + delay, *arrival.link, arrival.parcel);
}

void TrafficManager::SetBlocked(SwitchLink& link, bool blocked, Ticks now) {
  if (std::exchange(link.blocked, blocked) && !blocked) Wake(link, now);
}

void TrafficManager::PauseUntil(SwitchLink& link, Ticks until, Ticks now) {
  link.paused_until = until > now ? until : 0;
  if (until <= now) {
    Wake(link, now);
  } else if (until != kUntilResumed) {
    Schedule(Event::kPauseEnds, until, link);
  }
}

// Below the limit, so that ECN has had its chance and the rest of the buffer is headroom.
uint64_t TrafficManager::PauseThreshold(uint32_t index) const {
  return std::max(Limit(index) / 2, kReservedBytes);
}

bool TrafficManager::Overrun(const SwitchLink& link) {
  return link.paused_at != 0 && link.held > link.paused_at + kPauseHeadroom;
}

void TrafficManager::SetSenderPaused(SwitchLink& link, bool paused, Ticks now) {
  if (paused == (link.paused_at != 0)) return;
  link.paused_at = paused ? link.held : 0;
  link.pauses += paused ? 1 : 0;
  if (link.port == SwitchLink::kInternal) return PauseUntil(link, paused ? kUntilResumed : 0, now);
  if (!buffer_.pfc) return;
  if (paused && !link.refreshing) return RefreshPause(link, now);
  signal_(link.port, paused);
}

// A pause frame runs out, so it is sent again when half of its time has gone.
void TrafficManager::RefreshPause(SwitchLink& link, Ticks now) {
  link.refreshing = link.paused_at != 0;
  if (!link.refreshing) return;
  signal_(link.port, true);
  Schedule(Event::kRefreshPause, now + link.pause_time / 2, link);
}

void TrafficManager::ClearCounts() {
  for (auto& [queue, link] : links_) {
    link.peak_depth = link.queue.depth();
    link.marked = link.trimmed = link.dropped = link.pauses = 0;
  }
}

}  // namespace spraynic
