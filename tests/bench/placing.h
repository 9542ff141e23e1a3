// Where a guest's host has put its two cores, which moves every figure.
#pragma once

#include <cstdint>

namespace spraynic::bench {

// Near cores share a cache. A round in which that was seen to change is kMixed.
enum class Placing : uint8_t { kNear, kFar, kMixed };

// Takes about a millisecond.
Placing PlacingNow();

}  // namespace spraynic::bench
