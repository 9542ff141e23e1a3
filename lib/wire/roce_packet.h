// The headers of RoCEv2, from the BTH on.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

#include "lib/wire/infiniband.h"

namespace spraynic::roce {

inline constexpr uint32_t kMulticastQpn = 0xffffff;

// The top three bits of an opcode.
enum class Service : uint8_t {
  kRc = 0x00,
  kUc = 0x20,
  kUd = 0x60,
  kCongestion = 0x80,
  kXrc = 0xa0
};

// The low five.
enum class Operation : uint8_t {
  kSendFirst = 0x00,
  kSendMiddle,
  kSendLast,
  kSendLastImm,
  kSendOnly,
  kSendOnlyImm,
  kWriteFirst,
  kWriteMiddle,
  kWriteLast,
  kWriteLastImm,
  kWriteOnly,
  kWriteOnlyImm,
  kReadRequest,
  kReadResponseFirst,
  kReadResponseMiddle,
  kReadResponseLast,
  kReadResponseOnly,
  kAck,
  kAtomicAck,
  kCompareSwap,
  kFetchAdd,
  kSendLastInvalidate = 0x16,
  kSendOnlyInvalidate,
  kAtomicWrite = 0x1d,
};

enum class Opcode : uint8_t { kCnp = 0x81 };

constexpr Opcode OpcodeOf(Service service, Operation operation) {
  return static_cast<Opcode>(static_cast<uint8_t>(service) | static_cast<uint8_t>(operation));
}
constexpr Service ServiceOf(Opcode opcode) {
  return static_cast<Service>(static_cast<uint8_t>(opcode) & 0xe0);
}
constexpr Operation OperationOf(Opcode opcode) {
  return static_cast<Operation>(static_cast<uint8_t>(opcode) & 0x1f);
}

// What an opcode is, and which headers follow its BTH.
enum Trait : uint16_t {
  kDefined = 1 << 0,
  kFirst = 1 << 1,
  kLast = 1 << 2,
  kSend = 1 << 3,
  kWrite = 1 << 4,
  kResponse = 1 << 5,
  kPayload = 1 << 6,
  kDeth = 1 << 7,
  kXrcEth = 1 << 8,
  kReth = 1 << 9,
  kAtomicEth = 1 << 10,
  kAeth = 1 << 11,
  kAtomicAckEth = 1 << 12,
  kImmediate = 1 << 13,
  kInvalidate = 1 << 14,
  kCnpPadding = 1 << 15,
};

struct OpcodeInfo {
  uint16_t traits = 0;
  uint8_t header_size = 0;  // With the BTH.
};

extern const std::array<OpcodeInfo, 256> kOpcodes;

// Such as "rc_send_only". Empty for a value that is not defined.
std::string OpcodeName(Opcode opcode);

using Bth = BasicBth<Opcode>;

// Every field of every header. The opcode says which of them travel.
struct Headers {
  Operation operation() const { return OperationOf(bth.opcode); }
  bool Has(uint16_t any_trait) const { return (info().traits & any_trait) != 0; }
  uint32_t size() const { return info().header_size; }
  const OpcodeInfo& info() const { return kOpcodes[static_cast<uint8_t>(bth.opcode)]; }

  void Write(uint8_t* at) const;
  // Reads the headers that follow the BTH.
  void ReadExtensions(const uint8_t* at);

  Bth bth;
  uint32_t qkey = 0;
  uint32_t source_qpn = 0;
  uint32_t xrc_srq = 0;
  uint64_t address = 0;
  uint32_t rkey = 0;
  uint32_t length = 0;
  uint64_t swap_or_add = 0;
  uint64_t compare = 0;
  Syndrome syndrome = Syndrome::kAck;
  uint32_t msn = 0;
  uint64_t original = 0;   // What an atomic found.
  uint32_t immediate = 0;  // Or the key to invalidate.
};

// Calls `field(value)` for each field after the BTH, in wire order, so that the layout is
// stated once for reading, writing and sizing.
template <typename Fields, typename Visit>
constexpr void ForEachField(Fields& headers, uint16_t traits, Visit field) {
  if ((traits & kDeth) != 0) field(headers.qkey), field(headers.source_qpn);
  if ((traits & kXrcEth) != 0) field(headers.xrc_srq);
  if ((traits & (kReth | kAtomicEth)) != 0) field(headers.address), field(headers.rkey);
  if ((traits & kReth) != 0) field(headers.length);
  if ((traits & kAtomicEth) != 0) field(headers.swap_or_add), field(headers.compare);
  if ((traits & kAeth) != 0) field(headers.msn);
  if ((traits & kAtomicAckEth) != 0) field(headers.original);
  if ((traits & (kImmediate | kInvalidate)) != 0) field(headers.immediate);
}

inline constexpr size_t kCnpPaddingSize = 16;

inline void Headers::Write(uint8_t* at) const {
  bth.Write(at);
  if (Has(kCnpPadding)) {
    at[4] = 0x40;  // BECN.
    std::memset(at + Bth::kSize, 0, kCnpPaddingSize);
  }
  at += Bth::kSize;
  uint8_t* const aeth = at;  // No other header comes before one.
  ForEachField(*this, info().traits, [&](auto value) {
    if constexpr (sizeof value == 8) {
      Store64(at, value);
    } else {
      Store32(at, value);
    }
    at += sizeof value;
  });
  if (Has(kAeth)) *aeth = static_cast<uint8_t>(syndrome);
}

inline void Headers::ReadExtensions(const uint8_t* at) {
  const uint16_t traits = info().traits;
  syndrome = (traits & kAeth) != 0 ? Syndrome{*at} : Syndrome::kAck;
  ForEachField(*this, traits, [&](auto& value) {
    value = sizeof value == 8 ? Load64(at) : Load32(at);
    at += sizeof value;
  });
  source_qpn &= kMask24;
  xrc_srq &= kMask24;
  msn &= kMask24;
}

// A received packet. It points into its frame.
struct Packet : Headers {
  // Makes it another of the same size, whose BTH is at `at` and is like this one's.
  void ReadAlike(const uint8_t* at) {
    bth.ReadAlike(at);
    if (size() != Bth::kSize) ReadExtensions(at + Bth::kSize);
    payload = {at + size(), payload.size()};
  }

  Bytes payload;
};

// For an envelope from ParseIbEnvelope. Checks every length, but not the ICRC. An undefined
// operation of a known service parses, since a reliable QP must answer it.
ParseResult ParseBody(const Envelope& envelope, Packet& packet);

}  // namespace spraynic::roce
