// Hands frames from the queue that received them to the queue that owns their QP. Every ring has
// one writer and one reader. An mbuf goes back to be freed, since its pool is for one thread.
#pragma once

#include <rte_mbuf.h>
#include <rte_ring.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "drivers/ethdev/sleeper.h"

namespace spraynic::ethdev {

// A received frame. Any that are left at the end go with their pool.
struct Arrival {
  rte_mbuf* mbuf;
  uint8_t port;
  uint8_t home;  // The queue whose pool it is from.
};

// One queue's end of the exchange. Only that queue's thread uses it, apart from the sleeper.
class Exchange {
 public:
  // One for each of `descriptors`, on which that queue sleeps.
  static absl::StatusOr<std::vector<std::unique_ptr<Exchange>>> Connect(
      const std::vector<std::vector<int>>& descriptors);

  // While it is, the queue must receive nothing more: its frames wait in the port.
  bool congested() const { return lent_ >= kMaxLent; }

  // Neither takes effect until Publish.
  void Hand(int queue, const Arrival& arrival) {
    peers_[queue].to_hand.push_back(arrival);
    ++lent_;
  }
  void Free(const Arrival& arrival) {
    if (arrival.home == queue_) return to_free_.push_back(arrival.mbuf);
    peers_[arrival.home].to_return.push_back(arrival);
  }
  void Publish();

  // Adds what other queues have handed to this one, and frees what they have returned.
  void Collect(std::vector<Arrival>& arrivals);

  // The next frames that are handed to this queue also wake its sleeper.
  void ExpectToSleep();
  const Sleeper& sleeper() const { return sleeper_; }

 private:
  static constexpr size_t kMaxLent = 512;

  struct RingDeleter {
    void operator()(rte_ring* ring) const { rte_ring_free(ring); }
  };
  using Ring = std::unique_ptr<rte_ring, RingDeleter>;

  struct Peer {
    Exchange* end = nullptr;  // Null for the queue itself.
    Ring handed;              // Both rings lead from the peer to this queue.
    Ring returned;
    std::vector<Arrival> to_hand;
    std::vector<Arrival> to_return;
    rte_ring* hand_into = nullptr;  // The peer's own rings.
    rte_ring* return_into = nullptr;
  };

  Exchange(int queue, size_t queue_count, const std::vector<int>& descriptors)
      : queue_(queue), peers_(queue_count), sleeper_(descriptors) {}

  static absl::StatusOr<Ring> MakeRing();

  const int queue_;
  std::vector<Peer> peers_;
  std::vector<rte_mbuf*> to_free_;
  size_t lent_ = 0;
  alignas(RTE_CACHE_LINE_SIZE) std::atomic<bool> sleepy_ = false;
  const Sleeper sleeper_;
};

}  // namespace spraynic::ethdev
