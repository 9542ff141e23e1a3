// Runs the parts of a test at the same time.
#pragma once

#include <chrono>
#include <functional>
#include <latch>
#include <thread>
#include <vector>

#include "tests/support/process.h"

namespace spraynic::testing {

inline constexpr int kThreads = 4;

// For the whole process, since some libraries keep the device open.
inline const TemporaryDirectory kSharedDirectory;

// Runs `part(0)` to `part(count - 1)`, each on a thread of its own, and waits for them.
inline void Together(int count, const std::function<void(int)>& part) {
  std::latch ready(count);
  std::vector<std::jthread> threads(count);
  for (int index = 0; index < count; ++index) {
    threads[index] = std::jthread([&, index] {
      ready.arrive_and_wait();
      part(index);
    });
  }
}

// Repeats `step`, at least once, for as long as the thread that this gives is kept.
[[nodiscard]] inline std::jthread Meanwhile(std::function<void()> step) {
  return std::jthread([step = std::move(step)](const std::stop_token& stop) {
    do {
      step();
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    } while (!stop.stop_requested());
  });
}

}  // namespace spraynic::testing
