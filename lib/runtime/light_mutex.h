// A mutex for a lock that is taken for every request, and seldom wanted by two threads.
#pragma once

#include <atomic>
#include <cstdint>

namespace spraynic {

// Unlocking has no fence, which would wait for every frame just written to another core's ring. So
// it can miss a thread that begins to wait in the same instant, and waiters look again now and
// then.
class LightMutex {
 public:
  bool try_lock() { return locked_.exchange(1, std::memory_order_acquire) == 0; }
  void lock() {
    if (!try_lock()) [[unlikely]]
      Wait();
  }
  void unlock() {
    locked_.store(0, std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (wanted_.load(std::memory_order_relaxed)) [[unlikely]]
      Wake();
  }

 private:
  [[gnu::cold, gnu::noinline]] void Wait();
  [[gnu::cold, gnu::noinline]] void Wake();

  std::atomic<uint32_t> locked_{0};
  std::atomic<bool> wanted_{false};  // Some thread may be asleep.
};

}  // namespace spraynic
