#include "drivers/ethdev/exchange.h"

#include <rte_errno.h>

#include <array>
#include <bit>
#include <span>

#include "absl/strings/str_cat.h"
#include "drivers/driver.h"
#include "drivers/ethdev/eal.h"
#include "lib/base/status.h"

namespace spraynic::ethdev {
namespace {

using Burst = std::array<Arrival, DriverInfo::kLongestBurst>;

void Put(std::vector<Arrival>& arrivals, rte_ring* ring) {
  rte_ring_sp_enqueue_bulk_elem(ring, arrivals.data(), sizeof(Arrival), arrivals.size(), nullptr);
  arrivals.clear();
}

std::span<const Arrival> Take(rte_ring* ring, Burst& burst) {
  return {burst.data(), rte_ring_sc_dequeue_burst_elem(ring, burst.data(), sizeof(Arrival),
                                                       burst.size(), nullptr)};
}

}  // namespace

absl::StatusOr<Exchange::Ring> Exchange::MakeRing() {
  // Holds all that a queue can have lent: kMaxLent, and a burst from each port and from itself.
  constexpr unsigned kRingSize =
      std::bit_ceil(kMaxLent + (kMaxPorts + 1) * DriverInfo::kLongestBurst);
  static std::atomic<int> serial = 0;
  Ring ring(rte_ring_create_elem(absl::StrCat("spraynic", serial++).c_str(), sizeof(Arrival),
                                 kRingSize, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ));
  if (ring == nullptr) return DpdkError("allocate the rings between queues", rte_errno);
  return ring;
}

absl::StatusOr<std::vector<std::unique_ptr<Exchange>>> Exchange::Connect(
    const std::vector<std::vector<int>>& descriptors) {
  std::vector<std::unique_ptr<Exchange>> ends;
  ends.reserve(descriptors.size());
  for (const std::vector<int>& each : descriptors) {
    ends.emplace_back(new Exchange(ends.size(), descriptors.size(), each));
  }
  for (const auto& reader : ends) {
    for (const auto& writer : ends) {
      if (reader == writer) continue;
      Peer& from = reader->peers_[writer->queue_];
      from.end = writer.get();
      ASSIGN_OR_RETURN(from.handed, MakeRing());
      ASSIGN_OR_RETURN(from.returned, MakeRing());
      Peer& to = writer->peers_[reader->queue_];
      to.hand_into = from.handed.get();
      to.return_into = from.returned.get();
    }
  }
  return ends;
}

void Exchange::Publish() {
  rte_pktmbuf_free_bulk(to_free_.data(), to_free_.size());
  to_free_.clear();
  for (Peer& peer : peers_) {
    if (!peer.to_return.empty()) Put(peer.to_return, peer.return_into);
    if (peer.to_hand.empty()) continue;
    Put(peer.to_hand, peer.hand_into);
    // With the fence in ExpectToSleep: either the peer sees the frames, or this sees its flag.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    std::atomic<bool>& sleepy = peer.end->sleepy_;
    if (sleepy.load(std::memory_order_relaxed) && sleepy.exchange(false)) {
      peer.end->sleeper_.Interrupt();
    }
  }
}

void Exchange::Collect(std::vector<Arrival>& arrivals) {
  Burst burst;
  for (const Peer& peer : peers_) {
    if (peer.end == nullptr) continue;
    const std::span<const Arrival> handed = Take(peer.handed.get(), burst);
    arrivals.insert(arrivals.end(), handed.begin(), handed.end());
    for (const Arrival& returned : Take(peer.returned.get(), burst)) {
      rte_pktmbuf_free(returned.mbuf);
      --lent_;
    }
  }
}

void Exchange::ExpectToSleep() {
  sleepy_.store(true, std::memory_order_relaxed);
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

}  // namespace spraynic::ethdev
