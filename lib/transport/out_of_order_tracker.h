// The receiver's record of which packets have arrived (MRC §7.5, table 7-5).
#pragma once

#include <cstdint>

#include "lib/transport/bit_ring.h"
#include "lib/transport/psn.h"

namespace spraynic {

class OutOfOrderTracker {
 public:
  enum class Arrival : uint8_t { kInOrder, kEarly, kDuplicate, kOutOfWindow };

  struct Bitmap {
    Psn base;
    uint64_t bits;
  };

  OutOfOrderTracker(Psn first, uint32_t capacity)
      : expected_(first),
        highest_(first - 1),
        lowest_unreported_(first - 1),
        capacity_(capacity),
        early_(capacity) {}

  Psn expected() const { return expected_; }
  Psn cumulative() const { return expected_ - 1; }
  // Of packets that have arrived beyond the first gap.
  uint32_t early_count() const { return early_count_; }
  size_t state_bytes() const { return sizeof *this + early_.heap_bytes(); }

  Arrival Classify(Psn psn) const {
    const int32_t distance = Distance(expected_, psn);
    if (distance == 0) return Arrival::kInOrder;
    if (distance < 0) return Arrival::kDuplicate;
    if (static_cast<uint32_t>(distance) >= capacity_) return Arrival::kOutOfWindow;
    return early_.Test(psn) ? Arrival::kDuplicate : Arrival::kEarly;
  }

  // Records a packet that is in order or early. `reported` says that a SACK will name this very
  // packet, so that no bitmap need go back for it.
  void Accept(Psn psn, bool reported = false) {
    highest_ = Later(highest_, psn);
    if (psn == expected_) {
      ++expected_;
      if (early_count_ != 0) AbsorbRun();
      lowest_unreported_ = Later(lowest_unreported_, cumulative());
    } else {
      early_.Set(psn);
      ++early_count_;
      if (!reported && Before(psn, lowest_unreported_)) lowest_unreported_ = psn;
    }
  }

  // The 64 packets for the next SACK to show, by the rule of MRC §7.5.2.2.
  Bitmap NextBitmap();
  // The same for UET, which starts a bitmap at a multiple of 8. Its cumulative PSN can be held
  // back, so the packets from `floor` on need showing although they arrived in order.
  Bitmap NextAlignedBitmap(Psn floor);
  Bitmap BitmapAt(Psn base) const;

 private:
  void AbsorbRun();

  Psn expected_;
  Psn highest_;
  Psn lowest_unreported_;
  uint32_t capacity_;
  uint32_t early_count_ = 0;
  BitRing early_;
};

}  // namespace spraynic
