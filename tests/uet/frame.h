// UET frames as values, which a test builds by hand and reads back.
#pragma once

#include <optional>
#include <stdexcept>
#include <vector>

#include "lib/wire/crc32c.h"
#include "lib/wire/uet_packet.h"

namespace spraynic::uet {

using ByteString = std::vector<uint8_t>;

struct Frame {
  bool Is(Control control) const { return pds.type == Type::kControl && pds.control() == control; }

  // The same with one field of the PDS header changed.
  template <typename Field, typename Value>
  Frame With(Field Pds::* field, Value value) const {
    Frame changed = *this;
    changed.pds.*field = static_cast<Field>(value);
    return changed;
  }
  Frame Flagged(uint8_t flags) const { return With(&Pds::flags, pds.flags | flags); }

  Pds pds;  // Its Next is worked out from what follows.
  AckState state;
  std::optional<Request> request;
  Request::Part part{.flags = Request::kFirst | Request::kLast};
  std::optional<Response> response;
  ByteString payload;
  uint16_t ev = 0xc001;
  uint8_t traffic_class = 0;
  uint8_t host = 1;  // It comes from 192.0.2.host.
};
using Frames = std::vector<Frame>;

// Puts Ethernet and IPv4, to 192.0.2.2, in front of `packet`.
inline ByteString Wrap(const ByteString& packet, uint8_t ip_protocol = protocol::kUdp,
                       uint8_t traffic_class = 0, uint8_t host = 1) {
  ByteString bytes(ethernet::kSize + ipv4::kSize + packet.size());
  Store16(&bytes[ethernet::kType], ethernet::kTypeIpv4);
  uint8_t* ip = &bytes[ethernet::kSize];
  ip[0] = ipv4::kVersionAndLength;
  ip[ipv4::kTos] = traffic_class;
  Store16(ip + ipv4::kTotalLength, ipv4::kSize + packet.size());
  ip[ipv4::kProtocol] = ip_protocol;
  Store32(ip + ipv4::kSource, 0xc0000200 + host);
  Store32(ip + ipv4::kDestination, 0xc0000202);
  ipv4::RepairChecksum(ip);
  std::ranges::copy(packet, ip + ipv4::kSize);
  return bytes;
}

// For a frame with no tunnel.
inline void RepairCrc(std::span<uint8_t> frame) {
  uint8_t* crc = frame.last(kCrc32cSize).data();
  Store32(crc, ~ExtendCrc32c(kCrc32cStart, {SourceAddressIn(&frame[ethernet::kSize]), crc}));
}

inline ByteString Encode(const Frame& frame) {
  ByteString packet(kLongestHeaders + frame.payload.size());
  Pds pds = frame.pds;
  uint8_t* const start = &packet[udp::kSize];
  uint8_t* at = start + pds.size();
  if (frame.request) pds.subtype = static_cast<uint8_t>(Next::kRequest);
  if (frame.response) {
    const bool with_data = frame.response->kind == Response::kWithData;
    pds.subtype = static_cast<uint8_t>(with_data ? Next::kDataResponse : Next::kResponse);
  }
  pds.Write(start);
  if (pds.type == Type::kAckCc) frame.state.Write(start);
  if (frame.request) {
    frame.request->Write(at, frame.part);
    at += Request::SizeFor(frame.request->opcode);
  } else if (frame.response) {
    frame.response->Write(at);
    at += frame.response->size();
  }
  packet.resize(std::ranges::copy(frame.payload, at).out - packet.data() + kCrc32cSize);
  Store16(&packet[udp::kSourcePort], frame.ev);
  Store16(&packet[udp::kDestinationPort], kDefaultUdpPort);
  Store16(&packet[udp::kLength], packet.size());
  ByteString bytes = Wrap(packet, protocol::kUdp, frame.traffic_class, frame.host);
  RepairCrc(bytes);
  return bytes;
}

// Throws unless it is whole and has the right CRC.
inline Frame Decode(Bytes bytes) {
  Envelope envelope;
  Packet packet;
  if (ParseEnvelope(bytes, envelope) != ParseResult::kOk ||
      ParseBody(CheckedBody(envelope).value_or(Bytes()), packet) != ParseResult::kOk) {
    throw std::runtime_error("the NIC sent a malformed frame");
  }
  Frame frame{.pds = packet.pds,
              .payload = {packet.payload.begin(), packet.payload.end()},
              .ev = SourcePortIn(envelope.entropy),
              .traffic_class = envelope.traffic_class};
  if (packet.pds.is_ack()) frame.state = packet.ack_state();
  if (packet.next() == Next::kRequest) {
    frame.request.emplace().Read(packet.ses);
    Request::ReadPart(packet.ses, frame.part);
  } else if (packet.next() != Next::kNone) {
    frame.response.emplace().Read(packet.ses, packet.next() == Next::kDataResponse);
  }
  return frame;
}

}  // namespace spraynic::uet
