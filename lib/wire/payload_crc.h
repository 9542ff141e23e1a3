// The CRCs of payloads. Multiplication sets their pace and leaves the memory system idle, so they
// also prefetch: for each line that they read, the one `lead` bytes from it. That should be the
// same part of a payload to come, and is only a hint. A lead of 0 fetches nothing more.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "lib/base/bytes.h"

namespace spraynic {

// Which of our loops the processor can run: that of crc_avx512.h, and that of crc_avx2.h.
inline bool HasWideFolding() {
  return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("vpclmulqdq") &&
         __builtin_cpu_supports("gfni");
}
inline bool HasAvx2Folding() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("vpclmulqdq");
}
// What the second takes at a time.
inline constexpr size_t kCrcRound = 128;

// Two CRCs and copies last as long as a read from DRAM.
inline constexpr ptrdiff_t kPayloadsAhead = 2;

// 0 if most of what it fetched would lie past the end of `later`.
inline ptrdiff_t LeadTo(Bytes later, Bytes current) {
  if (2 * later.size() <= current.size()) return 0;
  return reinterpret_cast<intptr_t>(later.data()) - reinterpret_cast<intptr_t>(current.data());
}

// A copy to make in the same loop as a CRC of as many bytes, which leaves the stores idle.
struct SideCopy {
  // Whether the CRC takes so long that it hides the copy, wherever the bytes lie. The wide loop is
  // quicker, and gains from a copy only where both sources are in the cache.
  static bool IsFree(size_t size) {
    return !HasWideFolding() && HasAvx2Folding() && size != 0 && size % kCrcRound == 0;
  }
  // It may be a little shorter than the CRC, as a message is without its last word.
  bool IsHiddenBy(size_t crc_size) const {
    return IsFree(crc_size) && crc_size - from.size() <= kCrcRound / 2;
  }
  void MakeAlone() const { std::memcpy(to, from.data(), from.size()); }

  uint8_t* to;
  Bytes from;
  // These two are hints for a copy that is hidden. The lead is the CRC's. One that streams past the
  // caches must be of whole lines, and the caller must fence.
  ptrdiff_t lead = 0;
  bool streams = false;
};

// Each takes and returns the CRC's register, which is not inverted. They are quickest for a
// multiple of 512 bytes.
uint32_t PayloadCrc32(uint32_t crc, Bytes payload, ptrdiff_t lead);
uint32_t PayloadCrc32(uint32_t crc, Bytes payload, const SideCopy& copy);
uint32_t PayloadCrc32c(uint32_t crc, Bytes payload, ptrdiff_t lead);
uint32_t PayloadCrc32c(uint32_t crc, Bytes payload, const SideCopy& copy);

}  // namespace spraynic
