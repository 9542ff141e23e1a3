// Time as protocol code sees it: a number that the caller passes in.
#pragma once

#include <cstdint>
#include <limits>

namespace spraynic {

// A duration, or an instant counted from the origin of whichever clock drives the code.
using Nanos = int64_t;

inline constexpr Nanos kMicrosecond = 1'000;
inline constexpr Nanos kMillisecond = 1'000'000;
inline constexpr Nanos kSecond = 1'000'000'000;
inline constexpr Nanos kNever = std::numeric_limits<Nanos>::max();

}  // namespace spraynic
