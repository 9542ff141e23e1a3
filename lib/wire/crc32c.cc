#include "lib/wire/crc32c.h"

#include <nmmintrin.h>

namespace spraynic {

[[gnu::target("sse4.2")]] uint32_t ExtendCrc32cByWords(uint32_t crc, Bytes more) {
  const uint8_t* at = more.data();
  uint64_t sum = crc;
  for (const uint8_t* end = at + more.size() / 16 * 16; at != end; at += 16) {
    sum = _mm_crc32_u64(_mm_crc32_u64(sum, LoadRaw<uint64_t>(at)), LoadRaw<uint64_t>(at + 8));
  }
  size_t left = more.size() % 16;
  for (; left >= 4; left -= 4, at += 4) sum = _mm_crc32_u32(sum, LoadRaw<uint32_t>(at));
  for (; left != 0; --left, ++at) sum = _mm_crc32_u8(sum, *at);
  return sum;
}

}  // namespace spraynic
