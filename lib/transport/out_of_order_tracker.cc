#include "lib/transport/out_of_order_tracker.h"

#include <bit>

namespace spraynic {

void OutOfOrderTracker::AbsorbRun() {
  int run = 0;
  do {
    run = std::countr_one(early_.Get64(expected_));
    early_.Flip64(expected_, LowBits(run));
    early_count_ -= run;
    expected_ += run;
  } while (run == 64);
}

OutOfOrderTracker::Bitmap OutOfOrderTracker::NextBitmap() {
  const Psn base = Before(lowest_unreported_ + 64, highest_) ? lowest_unreported_
                                                             : Later(highest_ - 64, cumulative());
  lowest_unreported_ = base + 64;
  return BitmapAt(base);
}

OutOfOrderTracker::Bitmap OutOfOrderTracker::NextAlignedBitmap(Psn floor) {
  constexpr Psn kAligned = ~Psn{7};
  const Psn newest = (highest_ - 56) & kAligned;
  const Psn base = Before(lowest_unreported_, newest) && early_count_ != 0
                       ? lowest_unreported_ & kAligned
                       : Later(newest, floor & kAligned);
  lowest_unreported_ = base + 64;
  return BitmapAt(base);
}

OutOfOrderTracker::Bitmap OutOfOrderTracker::BitmapAt(Psn base) const {
  const uint64_t arrived_in_order = LowBits(Distance(base, expected_));
  const uint64_t sent_so_far = LowBits(Distance(base, highest_ + 1));
  return {base, (early_.Get64(base) | arrived_in_order) & sent_so_far};
}

}  // namespace spraynic
