// The headers of RoCEv2, from the BTH on.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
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

// A received packet. It points into its frame.
struct Packet : Headers {
  Bytes payload;
};

// For an envelope from ParseIbEnvelope. Checks every length, but not the ICRC. An undefined
// operation of a known service parses, since a reliable QP must answer it.
ParseResult ParseBody(const Envelope& envelope, Packet& packet);

}  // namespace spraynic::roce
