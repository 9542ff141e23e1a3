// One bit for each PSN of a sliding window.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "lib/transport/psn.h"

namespace spraynic {

// The lowest `count` bits, for any count.
constexpr uint64_t LowBits(int32_t count) {
  if (count <= 0) return 0;
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

// Calls `visit(base + i)` for each set bit i, lowest first.
template <typename Visit>
void ForEachBit(Psn base, uint64_t bits, Visit visit) {
  for (; bits != 0; bits &= bits - 1) visit(base + std::countr_zero(bits));
}

// PSNs a capacity apart share a bit, so the owner clears bits as its window passes them. In the
// 64-bit views, bit i stands for base + i.
class BitRing {
 public:
  explicit BitRing(uint32_t capacity) : words_(std::bit_ceil((capacity + 63) / 64)) {}

  size_t heap_bytes() const { return words_.capacity() * sizeof(uint64_t); }

  bool Test(Psn psn) const { return (words_[WordOf(psn)] >> psn % 64 & 1) != 0; }
  void Set(Psn psn) { words_[WordOf(psn)] |= uint64_t{1} << psn % 64; }
  void Clear(Psn psn) { words_[WordOf(psn)] &= ~(uint64_t{1} << psn % 64); }

  uint64_t Get64(Psn base) const {
    const uint32_t shift = base % 64;
    return words_[WordOf(base)] >> shift | words_[WordOf(base + 64)] << 1 << (63 - shift);
  }

  void Flip64(Psn base, uint64_t bits) {
    const uint32_t shift = base % 64;
    words_[WordOf(base)] ^= bits << shift;
    words_[WordOf(base + 64)] ^= bits >> 1 >> (63 - shift);
  }

  // Clears [begin, end) and returns how many of those bits were set.
  uint32_t ClearRange(Psn begin, Psn end) {
    uint32_t count = 0;
    for (; Before(begin, end); begin += 64) {
      const uint64_t bits = Get64(begin) & LowBits(Distance(begin, end));
      Flip64(begin, bits);
      count += std::popcount(bits);
    }
    return count;
  }

 private:
  size_t WordOf(Psn psn) const { return psn / 64 & (words_.size() - 1); }

  std::vector<uint64_t> words_;
};

}  // namespace spraynic
