// Every other test here counts on ThreadSanitizer to understand the device's lock.
#include "lib/runtime/light_mutex.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <mutex>

#include "tests/threads/together.h"

namespace spraynic::testing {
namespace {

constexpr int kTurns = 2000;

// Thread N counts under mutex N modulo `mutex_count`.
int CountUnder(size_t mutex_count) {
  std::array<LightMutex, kThreads> mutexes;
  int total = 0;
  Together(kThreads, [&](int thread) {
    for (int turn = 0; turn < kTurns; ++turn) {
      const std::lock_guard lock(mutexes[thread % mutex_count]);
      const int seen = total;
      if (turn % 16 == 0) std::this_thread::yield();
      total = seen + 1;
    }
  });
  return total;
}

TEST(LightMutex, LetsInOneThreadAtATimeAndLeavesNoneAsleep) {
  EXPECT_EQ(CountUnder(1), kThreads * kTurns);
}

#ifdef __has_feature
#if __has_feature(thread_sanitizer)
TEST(LightMutexDeathTest, TheSanitizerReportsWhatTwoOfThemGuard) {
  constexpr int kReported = 66;
  EXPECT_EXIT((CountUnder(2), _exit(0)), ::testing::ExitedWithCode(kReported),
              "ThreadSanitizer: data race");
}
#endif
#endif

}  // namespace
}  // namespace spraynic::testing
