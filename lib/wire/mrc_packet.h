// The headers of MRC 1.0, from the BTH on (§6.2.2, §7.5.5, §7.5.6).
#pragma once

#include <cstddef>
#include <cstdint>

#include "lib/base/bytes.h"
#include "lib/base/nanos.h"
#include "lib/wire/envelope.h"
#include "lib/wire/infiniband.h"

namespace spraynic::mrc {

inline constexpr uint32_t kEndpointQpn = 2;
inline constexpr uint32_t kPacketsPerMpr = 128;
inline constexpr Nanos kTimestampTick = 128;

enum class Opcode : uint8_t {
  kWriteFirst = 0xc6,
  kWriteMiddle = 0xc7,
  kWriteLast = 0xc8,
  kWriteLastImm = 0xc9,
  kWriteOnly = 0xca,
  kWriteOnlyImm = 0xcb,
  kAck = 0xd1,
  kEndpointRequest = 0xd8,
  kEndpointResponse = 0xd9,
  kSack = 0xdc,
  kNack = 0xdd,
  kProbe = 0xde,
};

constexpr bool IsMrcOpcode(uint8_t value) { return value >> 5 == 0b110; }

constexpr bool IsWrite(Opcode op) {
  return op >= Opcode::kWriteFirst && op <= Opcode::kWriteOnlyImm;
}
constexpr bool HasImmediate(Opcode op) {
  return op == Opcode::kWriteLastImm || op == Opcode::kWriteOnlyImm;
}
constexpr bool IsOnly(Opcode op) { return op == Opcode::kWriteOnly || op == Opcode::kWriteOnlyImm; }
constexpr bool EndsMessage(Opcode op) {
  return op >= Opcode::kWriteLast && op <= Opcode::kWriteOnlyImm;
}
constexpr Opcode WriteOpcode(bool first, bool last, bool immediate) {
  if (!last) return first ? Opcode::kWriteFirst : Opcode::kWriteMiddle;
  if (first) return immediate ? Opcode::kWriteOnlyImm : Opcode::kWriteOnly;
  return immediate ? Opcode::kWriteLastImm : Opcode::kWriteLast;
}

// Such as "write_first". Null for a value that MRC does not define.
const char* OpcodeName(Opcode opcode);

using Bth = BasicBth<Opcode>;

// The TSETH, and the last word of a PETH or ERTH.
struct Timestamp {
  static constexpr size_t kSize = 4;

  static Timestamp Read(const uint8_t* at) {
    return {
        .present = (at[3] & 0x0f) == 1, .private_units = (at[2] & 0x80) != 0, .ticks = Load16(at)};
  }
  void Write(uint8_t* at) const {
    Store32(at, uint32_t{ticks} << 16 | uint32_t{private_units} << 15 | uint32_t{present});
  }

  bool present = false;
  bool private_units = false;
  uint16_t ticks = 0;
};

// METH, [TSETH], RETH and [ImmDt]. The BTH says which of them are there.
struct WriteHeader {
  static constexpr size_t kMethSize = 4, kRethSize = 16, kImmediateSize = 4;

  static constexpr size_t SizeFor(Opcode opcode, bool has_timestamp) {
    return kMethSize + (has_timestamp ? Timestamp::kSize : 0) + kRethSize +
           (HasImmediate(opcode) ? kImmediateSize : 0);
  }

  static WriteHeader Read(const Bth& bth, const uint8_t* at) {
    WriteHeader header{.rqmsn = Load16(at), .msn = Load16(at + 2)};
    at += kMethSize;
    if (bth.has_timestamp) {
      header.timestamp = Timestamp::Read(at);
      at += Timestamp::kSize;
    }
    header.address = Load64(at);
    header.rkey = Load32(at + 8);
    header.message_length = Load32(at + 12);
    if (HasImmediate(bth.opcode)) header.immediate = Load32(at + kRethSize);
    return header;
  }

  void Write(const Bth& bth, uint8_t* at) const {
    Store32(at, uint32_t{rqmsn} << 16 | msn);
    at += kMethSize;
    if (bth.has_timestamp) {
      timestamp.Write(at);
      at += Timestamp::kSize;
    }
    Store64(at, address);
    Store64(at + 8, uint64_t{rkey} << 32 | message_length);
    if (HasImmediate(bth.opcode)) Store32(at + kRethSize, immediate);
  }

  // Over one from `at` to `end` with no immediate value, which differs only in MSN, address and
  // key.
  void WriteOverAlike(uint8_t* at, uint8_t* end) const {
    Store16(at + 2, msn);
    Store64(end - kRethSize, address);
    Store32(end - kRethSize + 8, rkey);
  }

  uint16_t rqmsn = 0;
  uint16_t msn = 0;
  Timestamp timestamp;
  uint64_t address = 0;  // Of this packet's payload, not of the message.
  uint32_t rkey = 0;
  uint32_t message_length = 0;
  uint32_t immediate = 0;
};

// The AETH.
struct Ack {
  static constexpr Opcode kOpcode = Opcode::kAck;
  static constexpr size_t kSize = 4;
  static Ack Read(const uint8_t* at);
  void Write(uint8_t* at) const;

  Syndrome syndrome = Syndrome::kAck;
  uint32_t msn = 0;
};

// The m field of a SACK: the responder's verdict on the echoed EV.
enum class PathMark : uint8_t { kNone = 0, kSkipOnce = 1, kAlwaysSkip = 2 };

// The SETH and CC_STATE.
struct Sack {
  static constexpr Opcode kOpcode = Opcode::kSack;
  static constexpr size_t kSize = 36;
  static constexpr uint32_t kReceivedBytesUnit = 256;
  static Sack Read(const uint8_t* at);
  void Write(uint8_t* at) const;

  PathMark mark = PathMark::kNone;
  bool answers_probe = false;
  int16_t ack_offset = 0;  // The triggering PSN less `cumulative_psn`, or else the probe's id.
  Entropy entropy = 0;
  uint16_t requester_qpn = 0;
  uint16_t responder_qpn = 0;
  uint32_t cumulative_psn = 0;
  uint8_t cc_type = 0;  // Anything but 0 means that the fields from `timestamp` on are unknown.
  uint8_t mpr = 0;
  int16_t bitmap_offset = 0;
  uint64_t bitmap = 0;  // The least significant bit is cumulative_psn + bitmap_offset.
  uint16_t timestamp = 0;
  uint16_t out_of_order = 0;
  bool restore_window = false;
  uint8_t window_penalty = 0;
  uint32_t received_units = 0;
};

enum class NackReason : uint8_t {
  kTrimmed = 0x01,
  kTrimmedLastHop = 0x02,
  kNoBitmap = 0x06,
  kNoPacketBuffer = 0x07,
  kNoResource = 0x0a,
  kPsnOutOfWindow = 0x0b,
  kUnexpectedEvent = 0x19,
};

// Such as "no_bitmap". Null for a reserved value.
const char* NackReasonName(NackReason reason);

// The NETH.
struct Nack {
  static constexpr Opcode kOpcode = Opcode::kNack;
  static constexpr size_t kSize = 20;
  static Nack Read(const uint8_t* at);
  void Write(uint8_t* at) const;

  NackReason reason{};
  Entropy entropy = 0;
  uint16_t requester_qpn = 0;
  uint16_t responder_qpn = 0;
  uint32_t psn = 0;
  uint16_t timestamp = 0;
};

// The PETH of a reliability probe.
struct Probe {
  static constexpr Opcode kOpcode = Opcode::kProbe;
  static constexpr size_t kSize = 16;
  static Probe Read(const uint8_t* at);
  void Write(uint8_t* at) const;

  uint16_t id = 0;
  uint16_t requester_qpn = 0;
  uint16_t responder_qpn = 0;
  Timestamp timestamp;
};

enum class EndpointOp : uint8_t { kPortStatus = 0, kEvProbe = 1 };

// The ERTH.
struct EndpointRequest {
  static constexpr Opcode kOpcode = Opcode::kEndpointRequest;
  static constexpr size_t kSize = 16;
  static EndpointRequest Read(const uint8_t* at);
  void Write(uint8_t* at) const;

  EndpointOp op{};
  uint32_t port_mask = 0;
  Timestamp timestamp;
};

// The EETH.
struct EndpointResponse {
  static constexpr Opcode kOpcode = Opcode::kEndpointResponse;
  static constexpr size_t kSize = 36;
  static EndpointResponse Read(const uint8_t* at);
  void Write(uint8_t* at) const;

  EndpointOp op{};
  uint16_t timestamp = 0;
};

// A received packet. It points into its frame.
struct Packet {
  // Only for a whole packet whose opcode has that header.
  template <typename Header>
  Header As() const {
    return Header::Read(extension.data());
  }
  WriteHeader AsWrite() const { return WriteHeader::Read(bth, extension.data()); }

  // Makes a whole packet another of the same size, whose BTH is at `at` and is like this one's.
  void ReadAlike(const uint8_t* at) {
    bth.ReadAlike(at);
    extension = {at + Bth::kSize, extension.size()};
    payload = {extension.data() + extension.size(), payload.size()};
  }

  // The TSETH of a Write, whole or trimmed.
  Timestamp WriteTimestamp() const;

  // Only for a whole packet.
  bool IcrcMatches() const { return spraynic::IcrcMatches(envelope); }

  Envelope envelope;
  Bth bth;
  bool trimmed = false;  // Then `extension` is whatever is left, and there is no payload.
  Bytes extension;
  Bytes payload;
};

// For a packet whose envelope is parsed. Checks every length, but not the ICRC. An opcode that has
// MRC's prefix and no definition parses, with all that follows the BTH as its payload, since the QP
// must answer it (§10.2.1).
ParseResult ParseBody(const DscpPlan& dscp, Packet& packet);

// ParseIbEnvelope, and then ParseBody.
ParseResult ParsePacket(Bytes frame, uint16_t udp_port, const DscpPlan& dscp, Packet& packet);

}  // namespace spraynic::mrc
