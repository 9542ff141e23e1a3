// The header of UET's security sublayer. It precedes the PDS header, and a tag replaces the CRC.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/base/bytes.h"
#include "lib/wire/uet_pds.h"

namespace spraynic::uet {

struct TssHeader {
  static constexpr size_t kSize = 16, kSizeWithoutSource = 12, kTagSize = 16;
  static constexpr uint32_t kMaxDomain = 0xffffff;
  static constexpr int kCounterBits = 48;
  static constexpr uint64_t kMaxCounter = (uint64_t{1} << kCounterBits) - 1;
  static constexpr uint8_t kHasSource = 0x04, kKeyNumber = 0x01;

  static bool Starts(Bytes body) {
    return !body.empty() && static_cast<Type>(body[0] >> 3) == Type::kTss;
  }

  // Nothing unless `body` starts with a whole one.
  static std::optional<TssHeader> Read(Bytes body) {
    if (!Starts(body)) return std::nullopt;
    const bool has_source = (body[0] & kHasSource) != 0;
    const size_t size = has_source ? kSize : kSizeWithoutSource;
    if (body.size() < size) return std::nullopt;
    const uint64_t sequence = Load64(&body[size - 8]);
    return TssHeader{.domain = Load32(body.data()) & kMaxDomain,
                     .key_number = static_cast<uint8_t>(body[0] & kKeyNumber),
                     .source = has_source ? std::optional(Load32(&body[4])) : std::nullopt,
                     .epoch = static_cast<uint16_t>(sequence >> kCounterBits),
                     .counter = sequence & kMaxCounter};
  }

  size_t size() const { return source ? kSize : kSizeWithoutSource; }
  uint64_t sequence() const { return uint64_t{epoch} << kCounterBits | counter; }

  void Write(uint8_t* at) const {
    const uint32_t first =
        static_cast<uint8_t>(Type::kTss) << 3 | (source ? kHasSource : 0) | key_number;
    Store32(at, first << 24 | domain);
    if (source) Store32(at + 4, *source);
    Store64(at + size() - 8, sequence());
  }

  uint32_t domain = 0;             // SDI.
  uint8_t key_number = 0;          // an.
  std::optional<uint32_t> source;  // SSI.
  uint16_t epoch = 0;
  uint64_t counter = 0;
};

}  // namespace spraynic::uet
