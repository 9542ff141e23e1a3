#include "drivers/ethdev/tx_queue.h"

#include <algorithm>
#include <array>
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

size_t TxQueue::Push(Train train, Nanos now) {
  const bool lendable = port_.traits().copies_on_send &&
                        train.front().payload_size >= kLeastBorrowedPayload &&
                        !train.front().sealed();
  size_t dropped = 0;
  while (!train.empty()) {
    const Train run = train.first(std::min(train.size(), FrameChains::kCount - borrowed_));
    train = train.subspan(run.size());
    std::array<uint32_t, FrameChains::kCount> header_crcs;
    TxFrame::HeaderCrcs(run, header_crcs.data());
    // A queue that filled would be drained in the middle of the run.
    const bool borrow = lendable && !blocked() && queue_.size() + run.size() < kMaxQueuedFrames;
    if (borrow) {
      PushBorrowed(run, header_crcs.data(), now);
    } else {
      dropped += PushCopies(run, header_crcs.data(), now);
    }
  }
  return dropped;
}

void TxQueue::PushBorrowed(Train run, const uint32_t* header_crcs, Nanos now) {
  FrameChains& chains = port_.chains(number_);
  for (const TxFrame& frame : run) {
    const uint64_t tail = frame.has_crc() ? frame.Tail(*header_crcs++) : 0;
    queue_.push_back(chains.Borrow(borrowed_++, frame, tail));
  }
  if (borrowed_ == FrameChains::kCount) Drain(now);
}

size_t TxQueue::PushCopies(Train run, const uint32_t* header_crcs, Nanos now) {
  std::array<rte_mbuf*, FrameChains::kCount> room;
  const std::span mbufs(room.data(), run.size());
  if (rte_pktmbuf_alloc_bulk(port_.pool(number_), mbufs.data(), mbufs.size()) != 0) {
    return run.size();
  }
  std::array<uint8_t*, FrameChains::kCount> places;
  std::ranges::transform(mbufs, places.begin(), [size = run.front().size()](rte_mbuf* mbuf) {
    mbuf->pkt_len = mbuf->data_len = size;
    return rte_pktmbuf_mtod(mbuf, uint8_t*);
  });
  TxFrame::WriteAll(run, header_crcs, places.data());
  return std::ranges::count_if(mbufs, [&](rte_mbuf* mbuf) { return !Push(mbuf, now); });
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
