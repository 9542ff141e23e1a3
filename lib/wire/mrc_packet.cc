#include "lib/wire/mrc_packet.h"

#include "lib/wire/icrc.h"

namespace spraynic::mrc {
namespace {

constexpr uint8_t kNackCcTypeTimestamp = 0x20;

size_t ExtensionSize(const Bth& bth) {
  if (IsWrite(bth.opcode)) return WriteHeader::SizeFor(bth.opcode, bth.has_timestamp);
  switch (bth.opcode) {
    case Opcode::kAck:
      return Ack::kSize;
    case Opcode::kEndpointRequest:
      return EndpointRequest::kSize;
    case Opcode::kEndpointResponse:
      return EndpointResponse::kSize;
    case Opcode::kSack:
      return Sack::kSize;
    case Opcode::kNack:
      return Nack::kSize;
    case Opcode::kProbe:
      return Probe::kSize;
    default:
      return 0;
  }
}

}  // namespace

const char* OpcodeName(Opcode opcode) {
  switch (opcode) {
    case Opcode::kWriteFirst:
      return "write_first";
    case Opcode::kWriteMiddle:
      return "write_middle";
    case Opcode::kWriteLast:
      return "write_last";
    case Opcode::kWriteLastImm:
      return "write_last_imm";
    case Opcode::kWriteOnly:
      return "write_only";
    case Opcode::kWriteOnlyImm:
      return "write_only_imm";
    case Opcode::kAck:
      return "ack";
    case Opcode::kEndpointRequest:
      return "endpoint_request";
    case Opcode::kEndpointResponse:
      return "endpoint_response";
    case Opcode::kSack:
      return "sack";
    case Opcode::kNack:
      return "nack";
    case Opcode::kProbe:
      return "probe";
  }
  return nullptr;
}

const char* NackReasonName(NackReason reason) {
  switch (reason) {
    case NackReason::kTrimmed:
      return "trimmed";
    case NackReason::kTrimmedLastHop:
      return "trimmed_lasthop";
    case NackReason::kNoBitmap:
      return "no_bitmap";
    case NackReason::kNoPacketBuffer:
      return "no_pkt_buffer";
    case NackReason::kNoResource:
      return "no_resource";
    case NackReason::kPsnOutOfWindow:
      return "psn_oor_window";
    case NackReason::kUnexpectedEvent:
      return "unexp_event";
  }
  return nullptr;
}

Ack Ack::Read(const uint8_t* at) {
  return {.syndrome = Syndrome{at[0]}, .msn = Load32(at) & kMask24};
}

void Ack::Write(uint8_t* at) const {
  Store32(at, static_cast<uint32_t>(syndrome) << 24 | (msn & kMask24));
}

Sack Sack::Read(const uint8_t* at) {
  return {.mark = static_cast<PathMark>(at[1] >> 5 & 3),
          .answers_probe = (at[1] & 0x02) != 0,
          .ack_offset = static_cast<int16_t>(Load16(at + 2)),
          .entropy = Load32(at + 4),
          .requester_qpn = Load16(at + 8),
          .responder_qpn = Load16(at + 10),
          .cumulative_psn = Load32(at + 12) & kMask24,
          .cc_type = static_cast<uint8_t>(at[16] >> 4),
          .mpr = at[17],
          .bitmap_offset = static_cast<int16_t>(Load16(at + 18)),
          .bitmap = Load64(at + 20),
          .timestamp = Load16(at + 28),
          .out_of_order = static_cast<uint16_t>(Load16(at + 30) & 0x7fff),
          .restore_window = (at[32] & 0x80) != 0,
          .window_penalty = static_cast<uint8_t>(at[32] & 0x7f),
          .received_units = Load32(at + 32) & kMask24};
}

void Sack::Write(uint8_t* at) const {
  Store16(at, static_cast<uint32_t>(mark) << 5 | uint32_t{answers_probe} << 1);
  Store16(at + 2, ack_offset);
  Store32(at + 4, entropy);
  Store16(at + 8, requester_qpn);
  Store16(at + 10, responder_qpn);
  Store32(at + 12, cumulative_psn & kMask24);
  at[16] = cc_type << 4;
  at[17] = mpr;
  Store16(at + 18, bitmap_offset);
  Store64(at + 20, bitmap);
  Store16(at + 28, timestamp);
  Store16(at + 30, out_of_order & 0x7fff);
  Store32(at + 32, uint32_t{restore_window} << 31 | (window_penalty & 0x7fU) << 24 |
                       (received_units & kMask24));
}

Nack Nack::Read(const uint8_t* at) {
  return {.reason = NackReason{at[2]},
          .entropy = Load32(at + 4),
          .requester_qpn = Load16(at + 8),
          .responder_qpn = Load16(at + 10),
          .psn = Load32(at + 12) & kMask24,
          .timestamp = Load16(at + 18)};
}

void Nack::Write(uint8_t* at) const {
  Store32(at, static_cast<uint32_t>(reason) << 8);
  Store32(at + 4, entropy);
  Store16(at + 8, requester_qpn);
  Store16(at + 10, responder_qpn);
  Store32(at + 12, psn & kMask24);
  Store32(at + 16, uint32_t{kNackCcTypeTimestamp} << 24 | timestamp);
}

Probe Probe::Read(const uint8_t* at) {
  return {.id = Load16(at + 4),
          .requester_qpn = Load16(at + 8),
          .responder_qpn = Load16(at + 10),
          .timestamp = Timestamp::Read(at + 12)};
}

void Probe::Write(uint8_t* at) const {
  Store64(at, uint64_t{id} << 16);
  Store16(at + 8, requester_qpn);
  Store16(at + 10, responder_qpn);
  timestamp.Write(at + 12);
}

EndpointRequest EndpointRequest::Read(const uint8_t* at) {
  return {.op = static_cast<EndpointOp>(at[1] & 3),
          .port_mask = Load32(at + 4),
          .timestamp = Timestamp::Read(at + 12)};
}

void EndpointRequest::Write(uint8_t* at) const {
  Store32(at, static_cast<uint32_t>(op) << 16);
  Store32(at + 4, port_mask);
  Store32(at + 8, 0);
  timestamp.Write(at + 12);
}

// The EETH has its op two bits higher than the ERTH.
EndpointResponse EndpointResponse::Read(const uint8_t* at) {
  return {.op = static_cast<EndpointOp>(at[1] >> 2 & 3), .timestamp = Load16(at + 28)};
}

void EndpointResponse::Write(uint8_t* at) const {
  std::memset(at, 0, kSize);
  at[1] = static_cast<uint8_t>(op) << 2;
  Store16(at + 28, timestamp);
}

Timestamp Packet::WriteTimestamp() const {
  if (!bth.has_timestamp || extension.size() < WriteHeader::kMethSize + Timestamp::kSize) return {};
  return Timestamp::Read(&extension[WriteHeader::kMethSize]);
}

ParseResult ParsePacket(Bytes frame, uint16_t udp_port, const DscpPlan& dscp, Packet& packet) {
  const ParseResult result = ParseIbEnvelope(frame, udp_port, packet.envelope);
  return result == ParseResult::kOk ? ParseBody(dscp, packet) : result;
}

ParseResult ParseBody(const DscpPlan& dscp, Packet& packet) {
  const Envelope& envelope = packet.envelope;
  const Bytes bytes = envelope.udp_payload;
  if (!IsMrcOpcode(bytes[0])) return ParseResult::kOtherProtocol;
  packet.bth = Bth::Read(bytes.data());
  const Bytes rest = bytes.subspan(Bth::kSize);

  // The code point is trusted even if the packet looks whole (§7.5.3).
  packet.trimmed = dscp.IsTrimmed(DscpOf(envelope.traffic_class));
  if (packet.trimmed) {
    packet.extension = rest;
    packet.payload = {};
    return ParseResult::kOk;
  }

  // A NACK may carry the UDP length of the packet that it answers (§7.5.5.6).
  const bool lengths_agree =
      envelope.udp_length == udp::kSize + bytes.size() || packet.bth.opcode == Opcode::kNack;
  const size_t extension_size = ExtensionSize(packet.bth);
  const size_t overhead =
      extension_size + (IsWrite(packet.bth.opcode) ? packet.bth.pad : 0) + kIcrcSize;
  if (envelope.cut_short || !lengths_agree || rest.size() < overhead || rest.size() % 4 != 0) {
    return ParseResult::kMalformed;
  }
  packet.extension = rest.first(extension_size);
  packet.payload = rest.subspan(extension_size, rest.size() - overhead);
  return ParseResult::kOk;
}

}  // namespace spraynic::mrc
