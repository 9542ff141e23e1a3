// The heap of timers, against a sorted set.
#include "lib/transport/timer_heap.h"

#include <gtest/gtest.h>

#include <map>
#include <set>
#include <utility>

#include "lib/base/random.h"
#include "tests/support/seeds.h"

namespace spraynic {
namespace {

class CheckedHeap {
 public:
  size_t size() const { return deadlines_.size(); }
  TimerHeap::Id IdAt(size_t index) const { return std::next(deadlines_.begin(), index)->first; }
  bool any_running() const { return !running_.empty(); }

  void Take() { EXPECT_TRUE(deadlines_.emplace(heap_.Take(), kNever).second); }
  void GiveBack(TimerHeap::Id id) {
    Set(id, kNever);
    heap_.GiveBack(id);
    deadlines_.erase(id);
  }
  void Set(TimerHeap::Id id, Nanos at) {
    heap_.Set(id, at);
    running_.erase({std::exchange(deadlines_.at(id), at), id});
    if (at != kNever) running_.emplace(at, id);
    EXPECT_EQ(heap_.running(), running_.size());
    EXPECT_EQ(heap_.deadline(), running_.empty() ? kNever : running_.begin()->first);
  }
  void StopFirst() {
    EXPECT_EQ(heap_.first(), running_.begin()->second);
    Set(running_.begin()->second, kNever);
  }

 private:
  TimerHeap heap_;
  std::map<TimerHeap::Id, Nanos> deadlines_;
  std::set<std::pair<Nanos, TimerHeap::Id>> running_;
};

TEST(TimerHeap, GivesTimersByDeadlineAndThenByIdHoweverTheyAreMoved) {
  testing::ForEachSeed(20, [](uint64_t seed) {
    Random random(seed);
    CheckedHeap heap;
    const uint32_t count = 1 + random.Below(200);
    for (int step = 0; step < 1000 && !HasFailure(); ++step) {
      while (heap.size() < count) heap.Take();
      const TimerHeap::Id id = heap.IdAt(random.Below(count));
      EXPECT_LT(id, count);
      const uint32_t lot = random.Below(8);
      // Few different times, so that many are equal.
      lot == 0 ? heap.GiveBack(id) : heap.Set(id, lot == 1 ? kNever : Nanos{random.Below(50)});
      if (lot == 2) heap.StopFirst();
    }
    while (heap.any_running()) heap.StopFirst();
  });
}

}  // namespace
}  // namespace spraynic
