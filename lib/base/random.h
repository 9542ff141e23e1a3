// A small seeded generator whose sequence is the same with every compiler and library.
#pragma once

#include <cstdint>

namespace spraynic {

// The SplitMix64 finaliser: every input bit affects every output bit.
constexpr uint64_t MixBits(uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

// Eight bytes of state, so that each QP can own one. Not for secrets.
class Random {
 public:
  explicit constexpr Random(uint64_t seed) : state_(seed) {}

  constexpr uint64_t Next() { return MixBits(state_ += 0x9e3779b97f4a7c15); }

  // Uniform in [0, bound).
  constexpr uint32_t Below(uint32_t bound) { return ((Next() >> 32) * bound) >> 32; }

  // Uniform in [0, 1).
  constexpr double Fraction() { return static_cast<double>(Next() >> 11) * 0x1p-53; }
  constexpr bool Chance(double probability) { return Fraction() < probability; }

 private:
  uint64_t state_;
};

}  // namespace spraynic
