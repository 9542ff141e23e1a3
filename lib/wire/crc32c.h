// The CRC-32C trailer of UET. It covers a packet from its IP source address on, and travels
// inverted and most significant byte first.
#pragma once

#include <isa-l/crc.h>

#include <cstdint>

#include "lib/base/bytes.h"
#include "lib/wire/ip.h"

namespace spraynic {

inline constexpr size_t kCrc32cSize = 4;
inline constexpr uint32_t kCrc32cStart = 0xffffffff;

inline const uint8_t* SourceAddressIn(const uint8_t* ip) {
  return ip + (ip[0] >> 4 == 4 ? ipv4::kSource : ipv6::kSource);
}

// Needs SSE4.2. For a header it is several times as fast as ISA-L, which sets up for long buffers.
uint32_t ExtendCrc32cByWords(uint32_t crc, Bytes more);

inline uint32_t ExtendCrc32c(uint32_t crc, Bytes more) {
  constexpr size_t kLongestByWords = 192;
  if (more.empty()) return crc;
  if (more.size() <= kLongestByWords && __builtin_cpu_supports("sse4.2")) {
    return ExtendCrc32cByWords(crc, more);
  }
  return crc32_iscsi(const_cast<uint8_t*>(more.data()), static_cast<int>(more.size()), crc);
}

}  // namespace spraynic
