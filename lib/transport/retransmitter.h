// Selective retransmission: which packets are lost, and which to send again (MRC §7.4.4, §7.4.5).
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/functional/function_ref.h"
#include "lib/base/nanos.h"
#include "lib/base/prefetch.h"
#include "lib/transport/bit_ring.h"
#include "lib/transport/ev_set.h"
#include "lib/transport/sack_window.h"

namespace spraynic {

// Spraying reorders packets all the time, so a gap proves nothing. A packet is lost when the
// receiver lacked it on getting one that was sent a whole reorder window later. Only the sender's
// own send times are compared, so a host that is descheduled makes nothing look lost.
//
// Some paths keep order, though. Once enough gaps in a row have proved to be losses, the next are
// taken for losses at once, until one is not (compare RFC 8985 §6.2).
class Retransmitter {
 public:
  // What one SACK proves.
  struct Evidence {
    // Each of an outstanding packet.
    bool MayHide(Psn psn) const { return hides_highest && psn == bitmap_base + 64; }
    bool ShowsMissing(Psn psn) const {
      return complete || psn == first_gap || psn - bitmap_base < 64;
    }

    Nanos sent_at = 0;  // When the packet or probe that it answers was sent.
    bool from_probe = false;
    // The receiver lacked `first_gap`, and whatever of the 64 packets from `bitmap_base` is still
    // outstanding. If `complete`, it lacked every outstanding packet.
    Psn first_gap = 0;
    Psn bitmap_base = 0;
    bool complete = false;
    // Either way, the packet just past the bitmap may be one that it has and did not name. If that
    // one is lost after all, a SACK shows so once the gaps before it have been filled.
    bool hides_highest = false;
  };

  // What is still in doubt after a SACK.
  enum class Doubt : uint8_t {
    kNone,
    kOvertaken,   // A packet is missing, but may only be late.
    kNeedsProbe,  // A packet is overdue, but only a probe may condemn it.
  };

  Retransmitter(const SackWindow& window, Nanos least_reorder_window);

  Nanos reorder_window() const { return reorder_window_ + queue_allowance_; }
  uint32_t queued_count() const { return queued_count_; }
  size_t state_bytes() const;

  // Call before the window takes the packet, or the packets.
  void OnFirstSend(Psn psn, Ev ev, Nanos now) {
    if (psn - window_.oldest() >= record_count_) [[unlikely]]
      Grow();
    RecordOf(psn) = {Ticks(now), ev};
  }
  void OnFirstSends(std::span<const Ev> evs, Nanos now);
  // Only QPs with few records are numerous enough to need this.
  void PrefetchRecords() const {
    if (record_count_ != 0) Prefetch(records_.get(), std::min(record_count_, 32U) * sizeof(Record));
  }
  void OnResend(Psn psn, Ev ev, Nanos now);

  // These four are for outstanding packets.
  Ev EvOf(Psn psn) const { return RecordOf(psn).ev; }
  bool IsQueued(Psn psn) const { return queued_.Test(psn); }
  bool WasResent(Psn psn) const { return RecordOf(psn).resends() != 0; }
  // When the copy was sent that an answer with this rtx flag refers to, if that is certain (§8.4).
  std::optional<Nanos> SendTime(Psn psn, bool rtx, Nanos now) const;

  // Queues an outstanding packet to be sent again. False if it is queued already.
  bool Queue(Psn psn);
  // The oldest queued packet. There must be one.
  Psn OldestQueued() const;

  // After the window has taken an acknowledgement: unqueues the packets that turn out to have
  // arrived. `former_oldest` is where the window began before it.
  void DropArrived(Psn former_oldest, absl::FunctionRef<void(Psn)> on_dropped);

  // Queues the packets that `evidence` shows to be lost. An ordinary SACK condemns only a first
  // copy, so it causes at most one retransmission of each packet.
  Doubt DetectLosses(const Evidence& evidence, absl::FunctionRef<void(Psn)> on_lost);

  // Feedback on earlier verdicts, which widens or narrows the reorder window.
  void OnSpuriousLoss(Nanos round_trip);
  void OnRealLoss();
  // A packet may have been resent for nothing.
  void DistrustGaps() { true_gaps_ = 0; }
  // Widens it by this much, until the next call.
  void AllowForQueues(Nanos allowance) { queue_allowance_ = allowance; }

  // Frees the per-packet records. The window must be empty.
  void Shrink() {
    records_.reset();
    record_count_ = 0;
  }

 private:
  static constexpr int kTickShift = 7;  // 128 ns, which makes the 30 bits last two minutes.
  static constexpr int kTickBits = 30;
  // Runs of 16 still come by chance on a simulated fabric that loses 1% and reorders a little.
  static constexpr uint8_t kGapsToTrust = 32;
  // A needless copy can pass for a needed one, so after this many on trust one more is watched.
  static constexpr uint8_t kGapsOnTrust = 64;

  struct [[gnu::packed]] Record {
    uint32_t resends() const { return stamp >> kTickBits; }

    // When it was sent, in ticks, and above that how often it was resent, counting up to 2. Bit
    // fields would be stored a byte at a time.
    uint32_t stamp;
    Ev ev;
  };

  static uint32_t Ticks(Nanos time) { return time >> kTickShift & ((1U << kTickBits) - 1); }
  // Negative if the packet was sent after `time`.
  static Nanos AgeAt(const Record& record, Nanos time);

  Record& RecordOf(Psn psn) { return records_[psn & (record_count_ - 1)]; }
  const Record& RecordOf(Psn psn) const { return records_[psn & (record_count_ - 1)]; }
  void Grow();
  // For an outstanding packet that was sent `lead` before one that has arrived.
  bool MayBeLate(Psn psn, Nanos lead, bool shown_missing);
  void Condemn(Psn psn);
  // Ends the count if it has arrived after all.
  void CheckWatchedGap();
  // For a first copy that is missing, though a packet sent after it is not.
  bool TrustsGapAt(Psn psn);

  const SackWindow& window_;
  Nanos least_reorder_window_;
  Nanos reorder_window_;
  Nanos queue_allowance_ = 0;
  uint32_t queued_count_ = 0;
  uint32_t record_count_ = 0;
  Psn watched_gap_ = 0;
  bool watches_gap_ = false;
  uint8_t true_gaps_ = 0;  // How many in a row have proved to be losses, or been taken on trust.
  BitRing queued_;
  std::unique_ptr<Record[]> records_;  // A ring that grows with the packets in the window.
};

}  // namespace spraynic
