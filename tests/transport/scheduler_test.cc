// The order in which tasks take their turns.
#include "lib/transport/scheduler.h"

#include <gtest/gtest.h>

#include <deque>
#include <string>

namespace spraynic {
namespace {

struct NamedTask final : Task {
  explicit NamedTask(char letter) : name(letter) {}

  bool Ready() const override { return true; }
  Nanos deadline() const override { return kNever; }
  void OnTimer(Nanos /*now*/) override {}

  char name;
};

class Line : public ::testing::Test {
 protected:
  void JoinAsSparse(Task& task) {
    Scheduler::MarkSparse(task);
    scheduler_.Update(task);
  }
  std::string Turns(size_t most = SIZE_MAX) {
    std::string names;
    for (; scheduler_.busy_destinations() != 0 && names.size() < most; scheduler_.Advance()) {
      names += static_cast<NamedTask&>(scheduler_.Next()).name;
    }
    return names;
  }

  Scheduler scheduler_;
  NamedTask a_{'a'}, b_{'b'}, x_{'x'}, y_{'y'};
};

TEST_F(Line, ASparseTaskGoesFirstButNotAheadOfAnother) {
  scheduler_.Update(a_);
  scheduler_.Update(b_);
  JoinAsSparse(x_);
  JoinAsSparse(y_);
  EXPECT_EQ(Turns(), "xaby");
}

TEST_F(Line, NoTaskIsPassedTwiceForOneTurn) {
  scheduler_.Update(a_);
  for (int round = 0; round < 2; ++round) {
    JoinAsSparse(x_);
    EXPECT_EQ(Turns(1), "x");
    JoinAsSparse(x_);
    EXPECT_EQ(Turns(), "ax");
    scheduler_.Update(a_);
  }
}

TEST_F(Line, NorIsOneWhoseTurnHasBegun) {
  scheduler_.Update(a_);
  scheduler_.BeginTurn();
  JoinAsSparse(x_);
  EXPECT_EQ(Turns(), "ax");
}

TEST_F(Line, ATaskIsSparseForOneTurn) {
  JoinAsSparse(x_);
  EXPECT_EQ(Turns(), "x");
  scheduler_.Update(a_);
  scheduler_.Update(x_);
  EXPECT_EQ(Turns(), "ax");
}

struct TimedTask final : Task {
  Nanos deadline() const override { return at; }
  void OnTimer(Nanos /*now*/) override {}

  Nanos at = kMillisecond;
};

// How often timers go off before `until`, after each of so many tasks has put its own off to then.
size_t EarlyExpiries(size_t count, Nanos until) {
  Scheduler scheduler;
  std::deque<TimedTask> tasks(count);
  for (TimedTask& task : tasks) scheduler.Update(task);
  for (TimedTask& task : tasks) {
    task.at = until;
    scheduler.Update(task);
  }
  size_t early = 0, due = 0;
  for (; Task* task = scheduler.TakeExpired(until - 1); ++early) scheduler.Update(*task);
  while (scheduler.TakeExpired(until) != nullptr) ++due;
  EXPECT_EQ(due, count);
  return early;
}

TEST(Timers, AreMovedLaterAtOnceOnlyForTasksThatFallIdleAmongMany) {
  EXPECT_EQ(EarlyExpiries(10, kSecond), 10);
  EXPECT_EQ(EarlyExpiries(10'000, 2 * kMillisecond), 10'000);
  EXPECT_EQ(EarlyExpiries(10'000, kSecond), 0);
}

}  // namespace
}  // namespace spraynic
