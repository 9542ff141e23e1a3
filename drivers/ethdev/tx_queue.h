// The frames that a port has yet to take.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "drivers/ethdev/mbuf_frames.h"
#include "drivers/ethdev/port.h"

namespace spraynic::ethdev {

// One or more frames that have one shape and one port.
using Train = std::span<TxFrame>;

class TxQueue {
 public:
  explicit TxQueue(Port& port, int number = 0) : port_(port), number_(number) {
    queue_.reserve(kMaxQueuedFrames);
  }
  TxQueue(const TxQueue&) = delete;
  TxQueue& operator=(const TxQueue&) = delete;
  ~TxQueue() { Discard(); }

  // Whether refused frames are waiting. A port that has stalled loses them, and so looks empty.
  bool blocked() const { return blocked_since_ != kNever && !queue_.empty(); }
  size_t size() const { return queue_.size(); }
  // How many frames it has accepted and then lost.
  uint64_t discarded() const { return discarded_; }

  // Returns how many frames had to be dropped. They must stay valid until Settle.
  size_t Push(Train train, Nanos now);
  // Takes over `mbuf`, which may be null, even if it has to be dropped.
  [[gnu::always_inline]] bool Push(rte_mbuf* mbuf, Nanos now) {
    if (mbuf == nullptr || queue_.size() == kMaxQueuedFrames) [[unlikely]] {
      rte_pktmbuf_free(mbuf);
      return false;
    }
    queue_.push_back(mbuf);
    if (queue_.size() == kMaxQueuedFrames) Drain(now);
    return true;
  }

  // Sends or copies every frame that is still in its caller's memory.
  void Settle(Nanos now) {
    if (borrowed_ != 0) Drain(now);
  }

  // Offers the port all that is queued. What it refuses waits, unless it has refused for too long.
  void Drain(Nanos now);

 private:
  void PushBorrowed(Train run, const uint32_t* header_crcs, Nanos now);
  size_t PushCopies(Train run, const uint32_t* header_crcs, Nanos now);
  void CopyBorrowed();
  void Discard();

  Port& port_;
  const int number_;  // Of the port's queue.
  std::vector<rte_mbuf*> queue_;
  size_t borrowed_ = 0;
  uint64_t discarded_ = 0;
  Nanos blocked_since_ = kNever;  // Since when the port has refused frames and taken none.
};

}  // namespace spraynic::ethdev
