// Priority flow control frames (IEEE 802.1Qbb).
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "lib/base/bytes.h"
#include "lib/wire/address.h"
#include "lib/wire/ip.h"

namespace spraynic::pfc {

inline constexpr MacAddress kDestination = {0x01, 0x80, 0xc2, 0, 0, 0x01};
inline constexpr uint16_t kEthernetType = 0x8808, kOpcodeValue = 0x0101;
// Offsets in the frame.
inline constexpr size_t kOpcode = 14, kEnabled = 16, kTimes = 18, kEnd = 34;
inline constexpr int kPriorities = 8;
inline constexpr int kBitsPerQuantum = 512;
inline constexpr uint16_t kLongestPause = UINT16_MAX;

using Frame = std::array<uint8_t, 60>;

// With no source address. No quanta means resume.
inline Frame MakeFrame(uint8_t priority, uint16_t quanta) {
  Frame frame{};
  StoreRaw(&frame[ethernet::kDestination], kDestination);
  Store16(&frame[ethernet::kType], kEthernetType);
  Store16(&frame[kOpcode], kOpcodeValue);
  Store16(&frame[kEnabled], 1 << priority);
  Store16(&frame[kTimes + 2 * priority], quanta);
  return frame;
}

// Nothing unless it is a PFC frame that speaks of `priority`.
inline std::optional<uint16_t> QuantaIn(Bytes frame, uint8_t priority) {
  if (frame.size() < kEnd || Load16(&frame[ethernet::kType]) != kEthernetType ||
      Load16(&frame[kOpcode]) != kOpcodeValue || (Load16(&frame[kEnabled]) >> priority & 1) == 0) {
    return std::nullopt;
  }
  return Load16(&frame[kTimes + 2 * priority]);
}

}  // namespace spraynic::pfc
