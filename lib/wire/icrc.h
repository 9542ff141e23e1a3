// The invariant CRC of RoCEv2 and MRC (MRC §6.2.2.1).
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "lib/base/bytes.h"
#include "lib/wire/payload_crc.h"

namespace spraynic {

inline constexpr size_t kIcrcSize = 4;

// The CRC-32 of `packet`, which starts at the inner IP header and holds at least the UDP header
// and the BTH. Fields that the network may change count as all ones. `lead` is PayloadCrc32's.
uint32_t Icrc(Bytes packet, ptrdiff_t lead = 0);
// The same for packets of one size that lie `stride` bytes apart.
void IcrcOfEach(Bytes first, size_t stride, std::span<uint32_t> icrcs);
// What Icrc does on a processor that lacks AVX-512 or GFNI, and on one with no carry-less
// multiplication either.
uint32_t NarrowIcrc(Bytes packet, ptrdiff_t lead = 0);
uint32_t PortableIcrc(Bytes packet);

// Makes the copy. True if `packet` ends with the right ICRC.
bool CopyAndCheckIcrc(const SideCopy& copy, Bytes packet);

// Extends an ICRC over the bytes that follow.
inline uint32_t ExtendIcrc(uint32_t icrc, Bytes more, ptrdiff_t lead = 0) {
  return more.empty() ? icrc : ~PayloadCrc32(~icrc, more, lead);
}

// The ICRC travels least significant byte first.
inline uint32_t LoadIcrc(const uint8_t* at) { return le32toh(LoadRaw<uint32_t>(at)); }
inline void StoreIcrc(uint8_t* at, uint32_t icrc) { StoreRaw<uint32_t>(at, htole32(icrc)); }

}  // namespace spraynic
