#include "lib/transport/scheduler.h"

#include "lib/base/prefetch.h"

namespace spraynic {

Task::~Task() {
  if (scheduler_ != nullptr) scheduler_->Remove(*this);
}

[[gnu::noinline]] void Scheduler::Add(Task& task) {
  task.scheduler_ = this;
  task.timer_id_ = timers_.Take();
  if (task.timer_id_ == tasks_.size()) tasks_.emplace_back();
  tasks_[task.timer_id_] = &task;
}

void Scheduler::Remove(Task& task) {
  SetTimer(task, kNever);
  timers_.GiveBack(task.timer_id_);
  if (task.touched_) std::erase(touched_, &task);
  if (!task.queued_) return;
  std::erase_if(busy_, [&](Lane* lane) {
    std::erase(*lane, &task);
    return lane->empty();
  });
}

// Each step needs what the one before has fetched, a turn earlier. Enqueue takes the first steps
// for a short line.
void Scheduler::PrefetchIn(const Lane& lane) {
  if (lane.size() > kLongLine) {
    Prefetch(lane[4], sizeof(Task));
    lane[3]->PrefetchSelf();
    Prefetch(lane[2]->owner_, lane[2]->owner_size_);
  }
  if (lane.size() > 1) lane[1]->PrefetchTurn();
}

Task* Scheduler::TakeExpired(Nanos now) {
  if (timers_.deadline() > now) return nullptr;
  Task* task = tasks_[timers_.first()];
  SetTimer(*task, kNever);
  return task;
}

void Scheduler::SetTimer(Task& task, Nanos at) {
  Adopt(task);
  task.timer_ = at;
  timers_.Set(task.timer_id_, at);
}

void Scheduler::Enqueue(Task& task) {
  Adopt(task);
  const NextHop next_hop = task.next_hop();
  if (latest_lane_ == nullptr || next_hop != latest_hop_)
    latest_lane_ = &lanes_[latest_hop_ = next_hop];
  Lane& lane = *latest_lane_;
  if (lane.empty()) busy_.push_back(&lane);
  if (crowded() && lane.size() <= kLongLine) task.PrefetchSelf();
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
