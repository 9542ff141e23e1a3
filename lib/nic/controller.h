// What a NIC knows of the controller that sets its profiles and ports.
#pragma once

#include <atomic>
#include <cstdint>

#include "lib/base/ports.h"

namespace spraynic {

class Controller {
 public:
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;
  virtual ~Controller() = default;

  // One load of a word that is seldom written. True once for each run of changes, and at first.
  bool TakeChange() {
    const uint64_t generation = generation_.load(std::memory_order_acquire);
    if (generation == seen_) return false;
    seen_ = generation;
    return true;
  }

  // Brings the profiles that are in use up to date, and returns the ports that are disabled.
  virtual PortMask Refresh() = 0;

 protected:
  explicit Controller(const std::atomic<uint64_t>& generation) : generation_(generation) {}

 private:
  const std::atomic<uint64_t>& generation_;
  uint64_t seen_ = UINT64_MAX;
};

}  // namespace spraynic
