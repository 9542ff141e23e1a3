// Copies of the frames whose time to arrive has not come, so that they do not block their rings.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/wire/frame.h"

namespace spraynic {

class DelayLine {
 public:
  static constexpr size_t kMaxFrames = 1 << 16;

  bool empty() const { return waiting_.empty(); }
  Nanos next_arrival() const { return empty() ? kNever : waiting_.front().arrival; }

  // False if the line is full.
  bool Hold(const RxFrame& frame);

  // Fills the start of `frames`, earliest first, with those due by `time`. Their bytes stay valid
  // until Release.
  size_t TakeDue(std::span<RxFrame> frames, Nanos time);
  void Release() {
    if (!lent_.empty()) Recycle();
  }

 private:
  using Buffer = std::vector<uint8_t>;

  struct Held {
    Nanos arrival;
    uint64_t order;
    uint8_t port;
    Buffer bytes;
  };

  static bool Later(const Held& a, const Held& b) {
    return a.arrival != b.arrival ? a.arrival > b.arrival : a.order > b.order;
  }
  void Recycle();

  std::vector<Held> waiting_;  // A heap.
  std::vector<Buffer> lent_;
  std::vector<Buffer> spare_;
  uint64_t next_order_ = 0;
};

}  // namespace spraynic
