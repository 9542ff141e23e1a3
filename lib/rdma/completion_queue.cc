#include "lib/rdma/completion_queue.h"

#include <algorithm>
#include <utility>

namespace spraynic {

[[gnu::noinline]] bool CompletionQueue::Overrun() {
  if (!std::exchange(overrun_, true) && events_.overrun) events_.overrun();
  return false;
}

[[gnu::noinline]] void CompletionQueue::Notify() {
  if (armed_ == Armed::kSolicited && !urgent_) return;
  armed_ = Armed::kNo;
  notified_ = true;
  urgent_ = false;
  if (events_.notify) events_.notify();
}

size_t CompletionQueue::Pop(std::span<ibv_wc> out) {
  const size_t count = std::min<size_t>(out.size(), entries_.size());
  for (ibv_wc& completion : out.first(count)) {
    completion = entries_.front();
    entries_.Pop();
  }
  if (entries_.empty()) notified_ = urgent_ = false;
  return count;
}

bool CompletionQueue::Resize(uint32_t capacity) {
  if (capacity < entries_.size()) return false;
  Fifo<ibv_wc> resized(capacity);
  for (; !entries_.empty(); entries_.Pop()) resized.Push() = entries_.front();
  entries_ = std::move(resized);
  return true;
}

uint32_t CompletionQueue::CountOf(uint32_t qpn) const {
  uint32_t count = 0;
  for (uint32_t index = entries_.begin_index(); index != entries_.end_index(); ++index) {
    count += entries_[index].qp_num == qpn ? 1 : 0;
  }
  return count;
}

void CompletionQueue::Forget(uint32_t qpn) {
  for (uint32_t left = entries_.size(); left > 0; --left) {
    const ibv_wc completion = entries_.front();
    entries_.Pop();
    if (completion.qp_num != qpn) entries_.Push() = completion;
  }
}

void CompletionQueue::Arm(bool solicited_only) {
  armed_ = std::max(armed_, solicited_only ? Armed::kSolicited : Armed::kAny);
  if (!entries_.empty() && (!notified_ || urgent_)) Notify();
}

}  // namespace spraynic
