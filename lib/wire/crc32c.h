// The CRC-32C trailer of UET. It covers a packet from its IP source address on, and travels
// inverted and most significant byte first.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "lib/base/bytes.h"
#include "lib/wire/ip.h"
#include "lib/wire/payload_crc.h"

namespace spraynic {

inline constexpr size_t kCrc32cSize = 4;
inline constexpr uint32_t kCrc32cStart = 0xffffffff;

inline const uint8_t* SourceAddressIn(const uint8_t* ip) {
  return ip + (IpVersionOf(ip) == 4 ? ipv4::kSource : ipv6::kSource);
}

// Needs SSE4.2. The intrinsics would keep it out of line in code that is built for any x86-64.
template <typename Word>
uint64_t ExtendCrc32cByWord(uint64_t crc, const uint8_t* at) {
  // The registers' sizes choose the form of the instruction.
  std::conditional_t<sizeof(Word) == sizeof crc, uint64_t, uint32_t> sum = crc;
  asm volatile("crc32 %1, %0" : "+r"(sum) : "r"(LoadRaw<Word>(at)));
  return sum;
}

// Needs SSE4.2, and fewer than 256 bytes. For a header it is several times as fast as ISA-L, which
// sets up for long buffers.
inline uint32_t ExtendCrc32cByWords(uint32_t crc, Bytes more) {
  const uint8_t* at = more.data();
  uint64_t sum = crc;
#pragma GCC unroll 5
  for (size_t piece = 128; piece >= 8; piece /= 2) {
    if ((more.size() & piece) == 0) continue;
#pragma GCC unroll 16
    for (size_t i = 0; i < piece; i += 8) sum = ExtendCrc32cByWord<uint64_t>(sum, at + i);
    at += piece;
  }
  if ((more.size() & 4) != 0) sum = ExtendCrc32cByWord<uint32_t>(sum, std::exchange(at, at + 4));
  for (size_t left = more.size() % 4; left != 0; --left) {
    sum = ExtendCrc32cByWord<uint8_t>(sum, at++);
  }
  return sum;
}

// Takes bytes off the front of `more`, so that what is left may be a full packet's payload, which
// drivers align.
inline uint32_t ExtendCrc32cByOddBytes(uint32_t crc, Bytes& more) {
  constexpr size_t kStride = 256;
  const size_t odd = more.size() % kStride;
  if (odd == 0 || !__builtin_cpu_supports("sse4.2")) return crc;
  return ExtendCrc32cByWords(crc, std::exchange(more, more.subspan(odd)).first(odd));
}

inline uint32_t ExtendCrc32c(uint32_t crc, Bytes more, ptrdiff_t lead = 0) {
  crc = ExtendCrc32cByOddBytes(crc, more);
  return more.empty() ? crc : PayloadCrc32c(crc, more, lead);
}

// Makes the copy. True if `packet`, which runs from an IP header to a trailer, has the right CRC.
// Any UDP checksum is taken as it stands.
inline bool CopyAndCheckCrc32c(const SideCopy& copy, Bytes packet) {
  const uint8_t* trailer = packet.last(kCrc32cSize).data();
  Bytes covered(SourceAddressIn(packet.data()), trailer);
  const uint32_t crc = ExtendCrc32cByOddBytes(kCrc32cStart, covered);
  return ~PayloadCrc32c(crc, covered, copy) == Load32(trailer);
}

}  // namespace spraynic
