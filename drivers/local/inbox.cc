#include "drivers/local/inbox.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/log.h"

namespace spraynic {

Inbox::Inbox(const LocalFabric& fabric, FabricCounters& counters)
    : fabric_(fabric), counters_(counters), seat_(fabric.seat(fabric.self().id)) {}

// A delayed frame that is due still waits behind the frames sent during its delay, so that it is
// overtaken even when this reader is running late.
size_t Inbox::Receive(std::span<RxFrame> frames, Nanos now) {
  if (NeedsReview()) [[unlikely]]
    Review();
  size_t count = delayed_.empty() ? 0 : delayed_.TakeDue(frames, latest_read_);
  for (size_t left = sources_.size(); left > 0 && count < frames.size(); --left) {
    if (next_source_ >= sources_.size()) next_source_ = 0;
    count += Read(sources_[next_source_++].ring, frames.subspan(count), now);
  }
  if (delayed_.empty()) return count;
  count += delayed_.TakeDue(frames.subspan(count), now);
  if (count == 0) Release();  // Of the frames just copied; the caller will not.
  return count;
}

size_t Inbox::Read(RingReader& ring, std::span<RxFrame> frames, Nanos now) {
  RxFrame* frame = frames.data();
  // Frames that are held take no place, so there may be a second round.
  for (size_t room = frames.size(); room != 0; room = frames.data() + frames.size() - frame) {
    const uint32_t taken = ring.Take(room, [&](const Ring::Entry& entry, Bytes bytes) {
      if (entry.delayed) [[unlikely]]
        return Hold({bytes, entry.arrival, entry.port});
      // The headers only: the lines after a small frame are ones that the writer is about to use.
      __builtin_prefetch(bytes.data());
      __builtin_prefetch(bytes.data() + Ring::kLine);
      if (bytes.size() > 2 * Ring::kLine) __builtin_prefetch(bytes.data() + 2 * Ring::kLine);
      frame->bytes = bytes;
      frame->arrival = std::min(entry.arrival, now);  // The sender may have read the clock later.
      (frame++)->port = entry.port;
    });
    if (taken < room) break;
  }
  const size_t count = frame - frames.data();
  if (count > 0) latest_read_ = std::max(latest_read_, frames[count - 1].arrival);
  return count;
}

[[gnu::noinline]] void Inbox::Hold(const RxFrame& frame) {
  if (!delayed_.Hold(frame)) counters_.Add(FabricCounter::kDropNoMemory);
}

void Inbox::Release() {
  for (IncomingRing& source : sources_) source.ring.Release();
  delayed_.Release();
}

Nanos Inbox::NextWork(Nanos now) {
  const auto has_frames = [](IncomingRing& source) { return source.ring.Available() > 0; };
  return NeedsReview() || std::ranges::any_of(sources_, has_frames) ? now : delayed_.next_arrival();
}

void Inbox::Review() {
  review_due_ = false;
  offers_seen_ = seat_.rings_offered;
  const absl::Status status = ClaimRings(fabric_, sources_);
  if (!status.ok() && !std::exchange(warned_, true)) {
    LogWarning(absl::StrCat("frames from new peers cannot be read: ", status.message()));
  }
  // What a member sent before it went is still delivered.
  std::erase_if(sources_, [this](IncomingRing& source) {
    if (fabric_.IsPresent(source.writer)) return false;
    const bool drained = source.ring.Available() == 0;
    review_due_ |= !drained;
    return drained;
  });
}

}  // namespace spraynic
