// Lets a receiver sleep, at no cost to senders while it is awake.
#pragma once

#include <atomic>
#include <cstdint>

#include "lib/base/nanos.h"

namespace spraynic {

// A futex in shared memory. All zeros is not armed.
class Doorbell {
 public:
  // Returns whether it was armed already.
  bool Arm() { return armed_.exchange(1) != 0; }

  // Returns at `until` on the monotonic clock, or as soon as the bell is not armed.
  void Wait(Nanos until);

  void Ring(std::memory_order order = std::memory_order_seq_cst) {
    if (armed_.load(order) != 0) [[unlikely]]
      DisarmAndWake();
  }

 private:
  void DisarmAndWake();

  std::atomic<uint32_t> armed_{0};
};

}  // namespace spraynic
