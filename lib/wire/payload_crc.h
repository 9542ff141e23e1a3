// The CRCs of payloads. Multiplication sets their pace and leaves the memory system idle, so they
// also prefetch: for each line that they read, the one `lead` bytes from it. That should be the
// same part of a payload to come, and is only a hint. A lead of 0 fetches nothing more.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "lib/base/bytes.h"

namespace spraynic {

// Two CRCs and copies last as long as a read from DRAM.
inline constexpr ptrdiff_t kPayloadsAhead = 2;

// 0 if most of what it fetched would lie past the end of `later`.
inline ptrdiff_t LeadTo(Bytes later, Bytes current) {
  if (2 * later.size() <= current.size()) return 0;
  return reinterpret_cast<intptr_t>(later.data()) - reinterpret_cast<intptr_t>(current.data());
}

// A copy to make in the same loop as the CRC of other bytes, which leaves the stores idle. That
// loop prefetches the target in place of a lead, so both sources should be in the cache.
struct SideCopy {
  void MakeAlone() const { std::memcpy(to, from.data(), from.size()); }

  uint8_t* to;
  Bytes from;
};

// Each takes and returns the CRC's register, which is not inverted. They are quickest for a
// multiple of 512 bytes.
uint32_t PayloadCrc32(uint32_t crc, Bytes payload, ptrdiff_t lead);
uint32_t PayloadCrc32c(uint32_t crc, Bytes payload, ptrdiff_t lead);
uint32_t PayloadCrc32c(uint32_t crc, Bytes payload, const SideCopy& copy);

}  // namespace spraynic
