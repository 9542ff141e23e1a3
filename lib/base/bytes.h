// Unaligned big-endian loads and stores.
#pragma once

#include <endian.h>

#include <cstdint>
#include <cstring>
#include <span>

namespace spraynic {

using Bytes = std::span<const uint8_t>;

template <typename T>
T LoadRaw(const uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

template <typename T>
void StoreRaw(uint8_t* at, T value) {
  std::memcpy(at, &value, sizeof value);
}

inline uint16_t Load16(const uint8_t* at) { return be16toh(LoadRaw<uint16_t>(at)); }
inline uint32_t Load32(const uint8_t* at) { return be32toh(LoadRaw<uint32_t>(at)); }
inline uint64_t Load64(const uint8_t* at) { return be64toh(LoadRaw<uint64_t>(at)); }

inline void Store16(uint8_t* at, uint16_t value) { StoreRaw<uint16_t>(at, htobe16(value)); }
inline void Store32(uint8_t* at, uint32_t value) { StoreRaw<uint32_t>(at, htobe32(value)); }
inline void Store64(uint8_t* at, uint64_t value) { StoreRaw<uint64_t>(at, htobe64(value)); }

}  // namespace spraynic
