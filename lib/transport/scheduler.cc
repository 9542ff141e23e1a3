#include "lib/transport/scheduler.h"

#include "lib/base/prefetch.h"

namespace spraynic {

Task::~Task() {
  if (scheduler_ != nullptr) scheduler_->Remove(*this);
}

void Scheduler::Remove(Task& task) {
  SetTimer(task, kNever);
  if (task.touched_) std::erase(touched_, &task);
  if (!task.queued_) return;
  std::erase_if(busy_, [&](Lane* lane) {
    std::erase(*lane, &task);
    return lane->empty();
  });
}

// The sizes are about those of an MRC connection and of a QP. A task's owner is known only once the
// task has been fetched, a turn earlier.
void Scheduler::PrefetchIn(const Lane& lane) {
  constexpr size_t kTaskBytes = 1728, kOwnerBytes = 768;
  Prefetch(lane[3], kTaskBytes);
  if (const Task::Owner* owner = lane[2]->owner_) Prefetch(owner, kOwnerBytes);
  lane[1]->PrefetchTurn();
}

Task* Scheduler::TakeExpired(Nanos now) {
  if (deadline_ > now) return nullptr;
  Task* task = timers_.begin()->second;
  SetTimer(*task, kNever);
  return task;
}

void Scheduler::SetTimer(Task& task, Nanos at) {
  Adopt(task);
  if (task.timer_ != kNever) timers_.erase({task.timer_, task.serial_});
  task.timer_ = at;
  if (at != kNever) timers_.emplace(std::pair(at, task.serial_), &task);
  deadline_ = timers_.empty() ? kNever : timers_.begin()->first.first;
}

void Scheduler::Enqueue(Task& task) {
  Adopt(task);
  const NextHop next_hop = task.next_hop();
  if (latest_lane_ == nullptr || next_hop != latest_hop_)
    latest_lane_ = &lanes_[latest_hop_ = next_hop];
  Lane& lane = *latest_lane_;
  if (lane.empty()) busy_.push_back(&lane);
  if (task.sparse_ && !lane.empty() && !lane.front()->sparse_ &&
      !std::exchange(lane.front()->keeps_place_, true)) {
    lane.push_front(&task);
  } else {
    lane.push_back(&task);
  }
  task.queued_ = true;
  send_at_ = 0;
}

[[gnu::noinline]] void Scheduler::AddTouched(Task& task) {
  task.touched_ = true;
  Adopt(task);
  touched_.push_back(&task);
}

// Finishing one task may touch others, and its owner may destroy them.
void Scheduler::FinishEach(Nanos now) {
  size_t done = 0;
  while (done < touched_.size()) {
    Task& task = *std::exchange(touched_[done++], nullptr);
    task.touched_ = false;
    task.FinishBurst(now);
    Settle(task);
  }
  touched_.clear();
}

}  // namespace spraynic
