// The order in which tasks take their turns.
#include "lib/transport/scheduler.h"

#include <gtest/gtest.h>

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

}  // namespace
}  // namespace spraynic
