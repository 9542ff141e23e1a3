#include "lib/transport/retransmitter.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace spraynic {

Retransmitter::Retransmitter(const SackWindow& window, Nanos least_reorder_window)
    : window_(window),
      least_reorder_window_(least_reorder_window),
      reorder_window_(least_reorder_window),
      queued_(window.limit()) {}

size_t Retransmitter::state_bytes() const {
  return sizeof *this + queued_.heap_bytes() + record_count_ * sizeof(Record);
}

Nanos Retransmitter::AgeAt(const Record& record, Nanos time) {
  // Nearly all of the range is for the past, since a stopped process can leave a packet for
  // minutes.
  constexpr uint32_t kFutureTicks = 1 << 20;
  const uint32_t ticks = (Ticks(time) + kFutureTicks - record.stamp) & ((1U << kTickBits) - 1);
  return (Nanos{ticks} - kFutureTicks) * (1 << kTickShift);
}

void Retransmitter::Grow() {
  constexpr uint32_t kFirstCount = 32;
  const uint32_t count = std::max(kFirstCount, 2 * record_count_);
  auto grown = std::make_unique<Record[]>(count);
  for (Psn psn = window_.oldest(); psn != window_.next(); ++psn) {
    grown[psn & (count - 1)] = RecordOf(psn);
  }
  records_ = std::move(grown);
  record_count_ = count;
}

void Retransmitter::OnFirstSends(std::span<const Ev> evs, Nanos now) {
  Psn psn = window_.next();
  while (psn - window_.oldest() + evs.size() > record_count_) Grow();
  Record* const records = records_.get();
  const uint32_t mask = record_count_ - 1;
  for (const Ev ev : evs) records[psn++ & mask] = {Ticks(now), ev};
}

void Retransmitter::OnResend(Psn psn, Ev ev, Nanos now) {
  queued_.Clear(psn);
  --queued_count_;
  RecordOf(psn) = {(WasResent(psn) ? 2U : 1U) << kTickBits | Ticks(now), ev};
}

std::optional<Nanos> Retransmitter::SendTime(Psn psn, bool rtx, Nanos now) const {
  const Record& record = RecordOf(psn);
  // A process that was stopped for minutes may find that the stored time has wrapped.
  const Nanos age = AgeAt(record, now);
  if (record.resends() != uint32_t{rtx} || age < 0) return std::nullopt;
  return now - age;
}

bool Retransmitter::Queue(Psn psn) {
  if (IsQueued(psn)) return false;
  queued_.Set(psn);
  ++queued_count_;
  return true;
}

Psn Retransmitter::OldestQueued() const {
  Psn base = window_.oldest();
  while (queued_.Get64(base) == 0) base += 64;
  return base + std::countr_zero(queued_.Get64(base));
}

void Retransmitter::DropArrived(Psn former_oldest, absl::FunctionRef<void(Psn)> on_dropped) {
  for (Psn base = former_oldest; queued_count_ != 0 && Before(base, window_.next()); base += 64) {
    const uint64_t arrived = queued_.Get64(base) & ~window_.Outstanding64(base) &
                             LowBits(Distance(base, window_.next()));
    queued_.Flip64(base, arrived);
    queued_count_ -= std::popcount(arrived);
    ForEachBit(base, arrived, on_dropped);
  }
}

Retransmitter::Doubt Retransmitter::DetectLosses(const Evidence& evidence,
                                                 absl::FunctionRef<void(Psn)> on_lost) {
  CheckWatchedGap();
  Doubt doubt = Doubt::kNone;
  for (Psn base = window_.oldest(); Before(base, window_.next()); base += 64) {
    for (uint64_t bits = window_.Outstanding64(base) & ~queued_.Get64(base); bits != 0;
         bits &= bits - 1) {
      const Psn psn = base + std::countr_zero(bits);
      const Nanos lead = AgeAt(RecordOf(psn), evidence.sent_at);
      const bool shown_missing = evidence.ShowsMissing(psn);
      if (MayBeLate(psn, lead, shown_missing)) {
        if (lead >= 0 && window_.sacked_count() != 0) doubt = std::max(doubt, Doubt::kOvertaken);
        // Every packet after a first copy was sent later still.
        if (!WasResent(psn)) return doubt;
        continue;
      }
      if (evidence.MayHide(psn)) continue;
      // A probe's answer is the last word: no SACK to come would show the packets that it leaves
      // out, and they could hold the congestion window shut for good.
      if (evidence.from_probe || (shown_missing && !WasResent(psn))) {
        Condemn(psn);
        on_lost(psn);
      } else if (shown_missing) {
        doubt = Doubt::kNeedsProbe;
      }
    }
  }
  return doubt;
}

bool Retransmitter::MayBeLate(Psn psn, Nanos lead, bool shown_missing) {
  if (lead > reorder_window()) return false;
  const bool is_gap = lead >= 0 && shown_missing && !WasResent(psn) && window_.IsOvertaken(psn);
  return !is_gap || !TrustsGapAt(psn);
}

void Retransmitter::Condemn(Psn psn) {
  if (psn == watched_gap_ && std::exchange(watches_gap_, false)) ++true_gaps_;
  Queue(psn);
}

void Retransmitter::CheckWatchedGap() {
  if (!watches_gap_ || window_.IsOutstanding(watched_gap_)) return;
  watches_gap_ = false;
  DistrustGaps();
}

// The newest gap is the one to watch. Where paths reorder, the oldest has outlived the packets that
// were only late, and so is usually a loss too.
bool Retransmitter::TrustsGapAt(Psn psn) {
  if (true_gaps_ >= kGapsToTrust) {
    if (++true_gaps_ == kGapsToTrust + kGapsOnTrust) true_gaps_ = kGapsToTrust - 1;
    return true;
  }
  if (!std::exchange(watches_gap_, true)) watched_gap_ = window_.NewestGap().value_or(psn);
  return false;
}

void Retransmitter::OnSpuriousLoss(Nanos round_trip) {
  DistrustGaps();
  const Nanos widest = std::max(4 * least_reorder_window_, 2 * round_trip);
  reorder_window_ = std::min(reorder_window_ + reorder_window_ / 4, widest);
}

void Retransmitter::OnRealLoss() {
  reorder_window_ = std::max(reorder_window_ - reorder_window_ / 32, least_reorder_window_);
}

}  // namespace spraynic
