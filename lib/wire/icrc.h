// The invariant CRC of RoCEv2 and MRC (MRC §6.2.2.1).
#pragma once

#include <isa-l/crc.h>

#include <cstddef>
#include <cstdint>

#include "lib/base/bytes.h"

namespace spraynic {

inline constexpr size_t kIcrcSize = 4;

// The CRC-32 of `packet`, which starts at the inner IP header and holds at least the UDP header
// and the BTH. Fields that the network may change count as all ones.
uint32_t Icrc(Bytes packet);
// What it does on a processor with no AVX-512, and on one with no carry-less multiplication either.
uint32_t NarrowIcrc(Bytes packet);
uint32_t PortableIcrc(Bytes packet);

// Extends an ICRC over the bytes that follow.
inline uint32_t ExtendIcrc(uint32_t icrc, Bytes more) {
  return more.empty() ? icrc : crc32_gzip_refl(icrc, more.data(), more.size());
}

// The ICRC travels least significant byte first.
inline uint32_t LoadIcrc(const uint8_t* at) { return le32toh(LoadRaw<uint32_t>(at)); }
inline void StoreIcrc(uint8_t* at, uint32_t icrc) { StoreRaw<uint32_t>(at, htole32(icrc)); }

}  // namespace spraynic
