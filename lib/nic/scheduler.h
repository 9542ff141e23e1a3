// Which QPs have something to send, and which have a timer running (MRC §8.3).
#pragma once

#include <cstdint>
#include <deque>
#include <utility>

#include "absl/container/btree_map.h"
#include "lib/nic/queue_pair.h"

namespace spraynic {

// An idle QP is in neither list, and costs nothing.
class Scheduler {
 public:
  // Call whenever a QP may have become ready, or its deadline may have come nearer. One that moves
  // away, as it does with every packet, is left to go off early and be put back.
  void Update(QueuePair& qp) {
    const Connection* connection = qp.connection();
    if (connection == nullptr) return;
    if (!qp.links.ready && connection->Ready()) {
      qp.links.ready = true;
      ready_.push_back(&qp);
    }
    if (const Nanos at = connection->deadline(); at < qp.links.timer) SetTimer(qp, at);
  }

  void Remove(QueuePair& qp) {
    SetTimer(qp, kNever);
    if (qp.links.ready) std::erase(ready_, &qp);
  }

  size_t ready_count() const { return ready_.size(); }

  // QPs take turns. The one returned may have stopped being ready while it waited.
  QueuePair& TakeReady() {
    QueuePair& qp = *ready_.front();
    ready_.pop_front();
    qp.links.ready = false;
    return qp;
  }

  Nanos deadline() const { return deadline_; }

  // The QP whose timer is at deadline().
  QueuePair& TakeExpired() {
    QueuePair& qp = *timers_.begin()->second;
    SetTimer(qp, kNever);
    return qp;
  }

 private:
  void SetTimer(QueuePair& qp, Nanos at) {
    if (qp.links.timer != kNever) timers_.erase({qp.links.timer, qp.qpn()});
    qp.links.timer = at;
    if (at != kNever) timers_.emplace(std::pair(at, qp.qpn()), &qp);
    deadline_ = timers_.empty() ? kNever : timers_.begin()->first.first;
  }

  std::deque<QueuePair*> ready_;
  absl::btree_map<std::pair<Nanos, uint32_t>, QueuePair*> timers_;
  Nanos deadline_ = kNever;
};

}  // namespace spraynic
