// The real clock. Protocol and forwarding code never includes this.
#pragma once

#include <chrono>

#include "lib/base/nanos.h"

namespace spraynic {

// CLOCK_MONOTONIC, which all processes of a machine share.
inline Nanos MonotonicNow() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace spraynic
