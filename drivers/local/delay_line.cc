#include "drivers/local/delay_line.h"

#include <algorithm>
#include <utility>

namespace spraynic {
namespace {

constexpr size_t kMaxSpareBuffers = 1024;

}  // namespace

bool DelayLine::Hold(const RxFrame& frame) {
  if (waiting_.size() == kMaxFrames) return false;
  Buffer bytes;
  if (!spare_.empty()) {
    bytes = std::move(spare_.back());
    spare_.pop_back();
  }
  bytes.assign(frame.bytes.begin(), frame.bytes.end());
  waiting_.push_back({frame.arrival, next_order_++, frame.port, std::move(bytes)});
  std::ranges::push_heap(waiting_, Later);
  return true;
}

size_t DelayLine::TakeDue(std::span<RxFrame> frames, Nanos time) {
  size_t count = 0;
  while (count < frames.size() && !empty() && next_arrival() <= time) {
    std::ranges::pop_heap(waiting_, Later);
    Held& due = waiting_.back();
    frames[count++] = {lent_.emplace_back(std::move(due.bytes)), due.arrival, due.port};
    waiting_.pop_back();
  }
  return count;
}

void DelayLine::Recycle() {
  for (Buffer& bytes : lent_) {
    if (spare_.size() < kMaxSpareBuffers) spare_.push_back(std::move(bytes));
  }
  lent_.clear();
}

}  // namespace spraynic
