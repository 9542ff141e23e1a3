#include "lib/runtime/alarm.h"

#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "lib/base/clock.h"

namespace spraynic {
namespace {

constexpr Nanos kHour = 3600 * kSecond;

TEST(Alarm, ASleepLastsUntilItsTime) {
  Alarm alarm;
  const Nanos until = MonotonicNow() + 2 * kMillisecond;
  EXPECT_FALSE(alarm.SleepUntil(until));
  EXPECT_GE(MonotonicNow(), until);
}

TEST(Alarm, ARingBeforeTheSleepCountsOnce) {
  Alarm alarm;
  alarm.Ring();
  alarm.Ring();
  EXPECT_TRUE(alarm.SleepUntil(MonotonicNow() + kHour));
  EXPECT_FALSE(alarm.SleepUntil(MonotonicNow()));
}

TEST(Alarm, NoRingIsLostWheneverItComes) {
  constexpr int kRings = 200;
  Alarm alarm;
  std::atomic<int> heard = 0;
  const std::jthread sleeper([&] {
    while (heard < kRings) heard += alarm.SleepUntil(MonotonicNow() + kHour) ? 1 : 0;
  });
  for (int rung = 1; rung <= kRings; ++rung) {
    alarm.Ring();
    while (heard < rung) std::this_thread::yield();
  }
  EXPECT_EQ(heard, kRings);
}

TEST(Alarm, AnotherThreadCanMoveTheEndOfASleep) {
  Alarm alarm;
  const std::jthread mover([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::yield()) alarm.MoveTo(MonotonicNow());
  });
  EXPECT_FALSE(alarm.SleepUntil(MonotonicNow() + kHour));
}

}  // namespace
}  // namespace spraynic
