// Which QPs have something to send, and which have a timer running (MRC §8.3).
#pragma once

#include <cstdint>
#include <deque>
#include <utility>

#include "absl/container/btree_map.h"
#include "absl/container/node_hash_map.h"
#include "lib/nic/queue_pair.h"

namespace spraynic {

// An idle QP is in neither list, and costs nothing.
class Scheduler {
 public:
  // Call whenever a QP may have become ready, or its deadline may have come nearer. One that moves
  // away, as it does with every packet, is left to go off early and be put back.
  void Update(QueuePair& qp) {
    Connection* connection = qp.connection();
    if (connection == nullptr) return;
    if (!qp.links.ready && connection->Ready()) Enqueue(qp, connection->next_hop());
    if (const Nanos at = connection->deadline(); at < qp.links.timer) SetTimer(qp, at);
  }

  void Remove(QueuePair& qp) {
    SetTimer(qp, kNever);
    if (!qp.links.ready) return;
    std::erase_if(busy_, [&](Lane* lane) {
      std::erase(*lane, &qp);
      return lane->empty();
    });
  }

  // Destinations take turns, and within each its QPs do. So one that has no room is passed over in
  // one step, however many QPs wait for it.
  size_t busy_destinations() const { return busy_.size(); }
  // It may have stopped being ready while it waited.
  QueuePair& Next() const { return *busy_.front()->front(); }

  // Ends the destination's turn, and keeps Next() first in its line.
  void Pass() {
    if (busy_.size() == 1) return;
    busy_.push_back(busy_.front());
    busy_.pop_front();
  }

  // Ends the turn of Next() too, which is out of line until its Update.
  void Advance() {
    Lane& lane = *busy_.front();
    lane.front()->links.ready = false;
    lane.pop_front();
    if (lane.empty()) {
      busy_.pop_front();
    } else {
      Pass();
    }
  }

  Nanos deadline() const { return deadline_; }

  // The QP whose timer is at deadline().
  QueuePair& TakeExpired() {
    QueuePair& qp = *timers_.begin()->second;
    SetTimer(qp, kNever);
    return qp;
  }

 private:
  using Lane = std::deque<QueuePair*>;

  void Enqueue(QueuePair& qp, NextHop next_hop) {
    Lane& lane = lanes_[next_hop];
    if (lane.empty()) busy_.push_back(&lane);
    lane.push_back(&qp);
    qp.links.ready = true;
  }

  void SetTimer(QueuePair& qp, Nanos at) {
    if (qp.links.timer != kNever) timers_.erase({qp.links.timer, qp.qpn()});
    qp.links.timer = at;
    if (at != kNever) timers_.emplace(std::pair(at, qp.qpn()), &qp);
    deadline_ = timers_.empty() ? kNever : timers_.begin()->first.first;
  }

  absl::node_hash_map<NextHop, Lane> lanes_;
  std::deque<Lane*> busy_;
  absl::btree_map<std::pair<Nanos, uint32_t>, QueuePair*> timers_;
  Nanos deadline_ = kNever;
};

}  // namespace spraynic
