// What RoCEv2 and MRC both take from InfiniBand: the base transport header and acknowledgement
// codes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "lib/base/bytes.h"
#include "lib/wire/envelope.h"
#include "lib/wire/icrc.h"

namespace spraynic {

// MRC §7.5.5.2 prints 4971 but calls it the standard RoCE port, which is this one.
inline constexpr uint16_t kDefaultUdpPort = 4791;
inline constexpr uint16_t kDefaultPkey = 0xffff;
inline constexpr uint32_t kMask24 = 0xffffff;

// Full and limited members of the default partition are both let in.
constexpr bool InDefaultPartition(uint16_t pkey) { return (pkey | 0x8000) == kDefaultPkey; }

template <typename Opcode>
struct BasicBth {
  static constexpr size_t kSize = 12;

  static BasicBth Read(const uint8_t* at) {
    return {.opcode = Opcode{at[0]},
            .solicited = (at[1] & 0x80) != 0,
            .pad = static_cast<uint8_t>(at[1] >> 4 & 3),
            .pkey = Load16(at + 2),
            .qpn = Load32(at + 4) & kMask24,
            .ack_request = (at[8] & 0x80) != 0,
            .retransmission = (at[8] & 0x20) != 0,
            .has_timestamp = (at[8] & 0x10) != 0,
            .psn = Load32(at + 8) & kMask24};
  }

  // Whether two differ in no more than their PSNs and AckReq bits.
  static bool AreAlike(const uint8_t* one, const uint8_t* other) {
    return LoadRaw<uint64_t>(one) == LoadRaw<uint64_t>(other) && ((one[8] ^ other[8]) & 0x7f) == 0;
  }
  // Reads one that is like this.
  void ReadAlike(const uint8_t* at) {
    const uint32_t word = Load32(at + 8);
    ack_request = word >> 31 != 0;
    psn = word & kMask24;
  }

  void Write(uint8_t* at) const {
    Store32(at, static_cast<uint32_t>(opcode) << 24 | uint32_t{solicited} << 23 |
                    uint32_t{pad} << 20 | pkey);
    Store32(at + 4, qpn);
    WriteOverAlike(at);
  }
  static void SetAckRequest(uint8_t* at) { at[8] |= 0x80; }
  void WriteOverAlike(uint8_t* at) const {
    Store32(at + 8, uint32_t{ack_request} << 31 | uint32_t{retransmission} << 29 |
                        uint32_t{has_timestamp} << 28 | (psn & kMask24));
  }

  Opcode opcode{};
  bool solicited = false;
  uint8_t pad = 0;
  uint16_t pkey = kDefaultPkey;
  uint32_t qpn = 0;
  bool ack_request = false;
  bool retransmission = false;  // This bit and the next are MRC's, and reserved in RoCEv2.
  bool has_timestamp = false;
  uint32_t psn = 0;
};

// The first byte of an AETH.
enum class Syndrome : uint8_t {
  kAck = 0x1f,       // Its credit field says that there is no end-to-end flow control.
  kNotReady = 0x20,  // The low five bits say how long to wait.
  kSequenceError = 0x60,
  kInvalidRequest = 0x61,
  kRemoteAccessError = 0x62,
  kRemoteOperationError = 0x63,
};

constexpr bool IsPositive(Syndrome syndrome) { return syndrome <= Syndrome::kAck; }
constexpr bool IsNotReady(Syndrome syndrome) { return static_cast<uint8_t>(syndrome) >> 5 == 1; }

// On success the UDP payload starts with a whole BTH of version 0.
ParseResult ParseIbEnvelope(Bytes frame, uint16_t udp_port, Envelope& envelope);
// The second half of that, for an envelope that is parsed already.
ParseResult CheckIbEnvelope(const Envelope& envelope, uint16_t udp_port);

// Only for a packet whose lengths have been checked.
inline bool IcrcMatches(const Envelope& envelope, ptrdiff_t lead = 0) {
  const uint8_t* icrc = envelope.udp_payload.last(kIcrcSize).data();
  return Icrc({envelope.ip, icrc}, lead) == LoadIcrc(icrc);
}

}  // namespace spraynic
