// The sender's knowledge of which packets have arrived.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <utility>

#include "lib/transport/bit_ring.h"
#include "lib/transport/psn.h"

namespace spraynic {

// Packets before oldest() have arrived, and those from next() on are unsent. Between the two, a
// bitmap merges what successive SACKs show. Acknowledgements may repeat and come in any order.
class SackWindow {
 public:
  SackWindow(Psn first, uint32_t capacity)
      : oldest_(first), next_(first), capacity_(capacity), limit_(capacity), sacked_(capacity) {}

  Psn oldest() const { return oldest_; }
  Psn next() const { return next_; }
  bool empty() const { return oldest_ == next_; }
  uint32_t limit() const { return limit_; }
  // Of packets known to have arrived beyond the first gap.
  uint32_t sacked_count() const { return sacked_count_; }
  size_t state_bytes() const { return sizeof *this + sacked_.heap_bytes(); }

  // Whether the receiver's window has room for this packet. Retransmissions must ask too, since
  // the limit can shrink.
  bool Admits(Psn psn) const { return psn - oldest_ < limit_; }
  // How many new packets it admits. There must be at least one.
  uint32_t room() const { return limit_ - (next_ - oldest_); }
  void SetLimit(uint32_t packets) { limit_ = std::min(packets, capacity_); }

  // Returns the first.
  Psn TakeNext(uint32_t count = 1) { return std::exchange(next_, next_ + count); }

  bool IsOutstanding(Psn psn) const {
    return psn - oldest_ < next_ - oldest_ && (sacked_count_ == 0 || !sacked_.Test(psn));
  }

  // The same for 64 packets.
  uint64_t Outstanding64(Psn base) const {
    return sacked_count_ == 0 ? Span64(base) : ~sacked_.Get64(base) & Span64(base);
  }
  // Whether a packet after this outstanding one has arrived.
  bool IsOvertaken(Psn psn) const { return sacked_count_ != 0 && Before(psn, highest_sacked_); }
  // The newest that is overtaken, if it is within 64 of the newest that has arrived.
  std::optional<Psn> NewestGap() const {
    const uint64_t gaps = sacked_count_ == 0 ? 0 : Outstanding64(highest_sacked_ - 64);
    if (gaps == 0) return std::nullopt;
    return highest_sacked_ - 1 - std::countl_zero(gaps);
  }

  // Everything before `end` has arrived; `end` is not beyond next(). True if that is news.
  bool AckBefore(Psn end) {
    if (!Before(oldest_, end)) return false;
    if (sacked_count_ != 0) sacked_count_ -= sacked_.ClearRange(oldest_, end);
    oldest_ = end;
    return true;
  }

  // Packet base + i has arrived for each set bit i. Bits outside the window are ignored.
  void AckBitmap(Psn base, uint64_t bits) {
    const uint64_t news = bits & Outstanding64(base);
    if (news == 0) return;
    const Psn highest = base + std::bit_width(news) - 1;
    highest_sacked_ = sacked_count_ == 0 ? highest : Later(highest_sacked_, highest);
    sacked_.Flip64(base, news);
    sacked_count_ += std::popcount(news);
  }

 private:
  uint64_t Span64(Psn base) const {
    return LowBits(Distance(base, next_)) & ~LowBits(Distance(base, oldest_));
  }

  Psn oldest_;
  Psn next_;
  uint32_t capacity_;
  uint32_t limit_;
  uint32_t sacked_count_ = 0;
  Psn highest_sacked_ = 0;  // If there are any.
  BitRing sacked_;
};

}  // namespace spraynic
