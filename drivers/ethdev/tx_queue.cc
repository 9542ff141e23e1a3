#include "drivers/ethdev/tx_queue.h"

#include <cstring>

namespace spraynic::ethdev {
namespace {

// Below this, one more copy costs less than two more segments.
constexpr uint32_t kLeastBorrowedPayload = 1024;
// Far longer than a healthy peer is ever descheduled.
constexpr Nanos kStallLimit = 250 * kMillisecond;

// Null if `pool` is empty. Either way `chain` is freed.
rte_mbuf* Flatten(rte_mbuf* chain, rte_mempool* pool) {
  rte_mbuf* flat = rte_pktmbuf_alloc(pool);
  for (const rte_mbuf* piece = chain; flat != nullptr && piece != nullptr; piece = piece->next) {
    std::memcpy(rte_pktmbuf_mtod_offset(flat, void*, flat->data_len), piece->buf_addr,
                piece->data_len);
    flat->pkt_len = flat->data_len += piece->data_len;
  }
  rte_pktmbuf_free(chain);
  return flat;
}

}  // namespace

bool TxQueue::Push(const TxFrame& frame, Nanos now) {
  const bool borrow = port_.traits().copies_on_send &&
                      frame.payload_size >= kLeastBorrowedPayload && !frame.sealed() && !blocked();
  if (!borrow) return Push(CopyFrame(frame, port_.pool(number_)), now);
  if (!Push(port_.chains(number_).Borrow(borrowed_, frame), now)) return false;
  if (++borrowed_ == FrameChains::kCount) Drain(now);
  return true;
}

[[gnu::noinline]] void TxQueue::Drain(Nanos now) {
  if (queue_.empty()) return;
  const size_t sent = port_.Send(queue_, number_);
  queue_.erase(queue_.begin(), queue_.begin() + sent);
  if (borrowed_ != 0) CopyBorrowed();
  if (queue_.empty()) {
    blocked_since_ = kNever;
  } else if (!port_.HasLink(now)) {
    Discard();
    blocked_since_ = kNever;
  } else if (sent != 0 || blocked_since_ == kNever) {
    blocked_since_ = now;
  } else if (now - blocked_since_ > kStallLimit) {
    Discard();
  }
}

void TxQueue::CopyBorrowed() {
  borrowed_ = 0;
  for (rte_mbuf*& mbuf : queue_) {
    if (port_.chains(number_).Has(mbuf)) mbuf = Flatten(mbuf, port_.pool(number_));
  }
  std::erase(queue_, nullptr);
}

void TxQueue::Discard() {
  rte_pktmbuf_free_bulk(queue_.data(), queue_.size());
  discarded_ += queue_.size();
  queue_.clear();
}

}  // namespace spraynic::ethdev
