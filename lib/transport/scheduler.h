// Which tasks have something to send, and which have a timer running (MRC §8.3).
#pragma once

#include <cstdint>
#include <deque>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "lib/transport/task.h"

namespace spraynic {

// An idle task is in no list, and costs nothing. Outlives its tasks.
class Scheduler {
 public:
  // Call whenever a task may have become ready, or its deadline may have come nearer. One that
  // moves away, as it does with every packet, is left to go off early and be put back. Among many
  // tasks, one that has moved far is reset at once, while its task is still in the cache.
  void Update(Task& task) {
    if (!task.queued_ && task.Ready()) Enqueue(task);
    const Nanos at = task.deadline();
    if (at < task.timer_ || (crowded() && at != kNever && at - task.timer_ > kFarLater)) {
      SetTimer(task, at);
    }
  }

  // The same after the task has run, which may give its owner something to do.
  void Settle(Task& task) {
    if (task.owner_ != nullptr) task.owner_->Settle();
    Update(task);
  }

  // The task is to be finished and settled when the work in hand is done.
  void Touch(Task& task) {
    if (!task.touched_) AddTouched(task);
  }
  void FinishTouched(Nanos now) {
    if (!touched_.empty()) FinishEach(now);
  }

  // Destinations take turns, and within each its tasks do. So one that has no room is passed over
  // in one step, however many tasks wait for it.
  size_t busy_destinations() const { return busy_.size(); }
  // It may have stopped being ready while it waited.
  Task& Next() const { return *busy_.front()->front(); }
  // Keeps Next() first until Advance. Where a task's state is likely to have left the cache by its
  // turn, this also starts to fetch that of the tasks behind, and returns true.
  bool BeginTurn() const {
    const Lane& lane = *busy_.front();
    lane.front()->keeps_place_ = true;
    if (lane.size() <= kLongLine && !crowded()) [[likely]]
      return false;
    PrefetchIn(lane);
    return true;
  }
  // Ends the destination's turn, and keeps Next() first in its line.
  void Pass() {
    if (busy_.size() == 1) return;
    busy_.push_back(busy_.front());
    busy_.pop_front();
  }
  // Ends the turn of Next() too, which is out of line until its Update.
  void Advance() {
    Lane& lane = *busy_.front();
    Task& task = *lane.front();
    task.queued_ = task.sparse_ = task.keeps_place_ = false;
    lane.pop_front();
    if (lane.empty()) {
      busy_.pop_front();
    } else {
      Pass();
    }
  }

  // The task has sent a lone packet and left the line. Its next is likely to be as short, and to be
  // waited for, so it will come back at the front. No task is passed twice for one turn.
  static void MarkSparse(Task& task) { task.sparse_ = true; }

  // When a task that is in line may next find room. A newcomer may at once.
  Nanos send_at() const { return busy_.empty() ? kNever : send_at_; }
  void SendAgainAt(Nanos at) { send_at_ = at; }

  Nanos deadline() const { return touched_.empty() ? timers_.deadline() : 0; }
  // The task whose timer is the first, if that is due.
  Task* TakeExpired(Nanos now);

 private:
  friend Task::~Task();

  using Lane = std::deque<Task*>;
  static constexpr size_t kLongLine = 128, kCachedTasks = 2048;
  static constexpr Nanos kFarLater = 100 * kMillisecond;

  // Whether more tasks have sent lately than the cache holds, though few may be in line at once.
  bool crowded() const { return timers_.running() > kCachedTasks; }
  static void PrefetchIn(const Lane& lane);
  void Adopt(Task& task) {
    if (task.scheduler_ == nullptr) [[unlikely]]
      Add(task);
  }
  void Add(Task& task);
  void Remove(Task& task);
  void Enqueue(Task& task);
  void AddTouched(Task& task);
  void SetTimer(Task& task, Nanos at);
  void FinishEach(Nanos now);

  absl::node_hash_map<NextHop, Lane> lanes_;
  Lane* latest_lane_ = nullptr;
  NextHop latest_hop_ = 0;
  std::deque<Lane*> busy_;
  std::vector<Task*> touched_;
  TimerHeap timers_;
  std::vector<Task*> tasks_;  // By the ids of their timers.
  Nanos send_at_ = 0;
};

}  // namespace spraynic
