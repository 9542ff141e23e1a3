// Packet sequence numbers.
#pragma once

#include <cstdint>

namespace spraynic {

// Counts up and wraps at 2^32. A wire format with fewer bits carries the low ones.
using Psn = uint32_t;

// How far `to` is ahead of `from`; negative if it is behind.
constexpr int32_t Distance(Psn from, Psn to) { return static_cast<int32_t>(to - from); }
constexpr bool Before(Psn a, Psn b) { return Distance(a, b) > 0; }
constexpr Psn Later(Psn a, Psn b) { return Before(a, b) ? b : a; }

// The number nearest to `near` whose low 24 bits are `wire`.
constexpr Psn Widen24(uint32_t wire, Psn near) {
  return near + (static_cast<int32_t>((wire - near) << 8) >> 8);
}

}  // namespace spraynic
