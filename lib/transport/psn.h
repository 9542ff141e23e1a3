// Packet sequence numbers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <ranges>

namespace spraynic {

// Counts up and wraps at 2^32. A wire format with fewer bits carries the low ones.
using Psn = uint32_t;

// How far `to` is ahead of `from`; negative if it is behind.
constexpr int32_t Distance(Psn from, Psn to) { return static_cast<int32_t>(to - from); }
constexpr bool Before(Psn a, Psn b) { return Distance(a, b) > 0; }
constexpr Psn Later(Psn a, Psn b) { return Before(a, b) ? b : a; }

// Among the messages numbered from `first` to `last`, whose packets follow one another, the one
// that has packet `psn`. The numbers may wrap.
template <typename LastPsnOf>
constexpr uint32_t MessageWith(Psn psn, uint32_t first, uint32_t last, LastPsnOf last_psn_of) {
  const auto earlier = std::views::iota(uint32_t{0}, last - first);
  const auto ends_before = [&](uint32_t n) { return Before(last_psn_of(first + n), psn); };
  return first + (std::ranges::partition_point(earlier, ends_before) - earlier.begin());
}

// The number nearest to `near` whose low 24 bits are `wire`.
constexpr Psn Widen24(uint32_t wire, Psn near) {
  return near + (static_cast<int32_t>((wire - near) << 8) >> 8);
}

// Brings a running total up to the low 24 bits that a peer reports, and returns the gain. A count
// that has gone back is from a report that was overtaken.
constexpr uint32_t Advance24(uint32_t& total, uint32_t wire) {
  const uint32_t former = total;
  total = Later(former, Widen24(wire, former));
  return total - former;
}

}  // namespace spraynic
