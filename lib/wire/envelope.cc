#include "lib/wire/envelope.h"

#include <algorithm>

namespace spraynic {
namespace {

bool IsIpv6(Bytes packet) {
  return packet.size() >= ipv6::kSize && IpVersionOf(packet.data()) == 6;
}

ParseResult ParsePorts(Bytes rest, size_t header_size, size_t promised, uint32_t flow_label,
                       Envelope& envelope) {
  envelope.cut_short = promised > rest.size();
  const size_t size = std::min(promised, rest.size());
  if (size < header_size) return ParseResult::kMalformed;
  envelope.entropy = PackEntropy(flow_label, Load16(&rest[udp::kSourcePort]));
  envelope.ip_only = header_size != udp::kSize;
  envelope.destination_port = envelope.ip_only ? 0 : Load16(&rest[udp::kDestinationPort]);
  envelope.udp_length = envelope.ip_only ? promised : Load16(&rest[udp::kLength]);
  envelope.udp_payload = rest.subspan(header_size, size - header_size);
  return ParseResult::kOk;
}

ParseResult ParseIpv4(Bytes packet, Envelope& envelope) {
  if (packet.size() < ipv4::kSize || IpVersionOf(packet.data()) != 4) {
    return ParseResult::kMalformed;
  }
  const uint8_t* ip = packet.data();
  const size_t header_size = PortHeaderSize(ip[ipv4::kProtocol]);
  // RoCEv2 allows neither options nor fragments.
  if (ip[0] != ipv4::kVersionAndLength || header_size == 0 ||
      (Load16(ip + ipv4::kFragment) & ~ipv4::kDontFragment) != 0) {
    return ParseResult::kOtherProtocol;
  }
  const size_t total = Load16(ip + ipv4::kTotalLength);
  if (total < ipv4::kSize || ipv4::Checksum(ip) != 0) return ParseResult::kMalformed;
  envelope.ip = ip;
  envelope.source = IpAddress::FromV4(Load32(ip + ipv4::kSource));
  envelope.destination = IpAddress::FromV4(Load32(ip + ipv4::kDestination));
  if (envelope.outer == nullptr) envelope.traffic_class = ip[ipv4::kTos];
  return ParsePorts(packet.subspan(ipv4::kSize), header_size, total - ipv4::kSize, 0, envelope);
}

ParseResult ParseIpv6(Bytes packet, Envelope& envelope) {
  if (!IsIpv6(packet)) return ParseResult::kMalformed;
  const uint8_t* ip = packet.data();
  const size_t header_size = PortHeaderSize(ip[ipv6::kNextHeader]);
  if (header_size == 0) return ParseResult::kOtherProtocol;
  envelope.ip = ip;
  envelope.source = IpAddress::FromV6(ip + ipv6::kSource);
  envelope.destination = IpAddress::FromV6(ip + ipv6::kDestination);
  if (envelope.outer == nullptr) envelope.traffic_class = ipv6::TrafficClassOf(ip);
  return ParsePorts(packet.subspan(ipv6::kSize), header_size, Load16(ip + ipv6::kPayloadLength),
                    ipv6::FlowLabelOf(ip), envelope);
}

ParseResult ParseTunnel(Bytes packet, Envelope& envelope) {
  envelope.outer = packet.data();
  envelope.traffic_class = ipv6::TrafficClassOf(packet.data());
  uint8_t next = packet[ipv6::kNextHeader];
  Bytes rest = packet.subspan(ipv6::kSize);
  if (next == protocol::kRouting) {
    if (rest.size() < srh::kSegments || rest.size() < srh::SizeOf(rest.data())) {
      return ParseResult::kMalformed;
    }
    if (rest[srh::kRoutingType] != srh::kType) return ParseResult::kOtherProtocol;
    envelope.routing = rest.data();
    next = rest[srh::kNextHeader];
    rest = rest.subspan(srh::SizeOf(rest.data()));
  }
  if (next == protocol::kIpv4) return ParseIpv4(rest, envelope);
  if (next == protocol::kIpv6) return ParseIpv6(rest, envelope);
  return ParseResult::kOtherProtocol;
}

}  // namespace

[[gnu::flatten]] ParseResult ParseEnvelope(Bytes frame, Envelope& envelope) {
  if (frame.size() < ethernet::kSize) return ParseResult::kMalformed;
  envelope.outer = nullptr;
  envelope.routing = nullptr;
  const Bytes packet = frame.subspan(ethernet::kSize);
  switch (Load16(&frame[ethernet::kType])) {
    case ethernet::kTypeIpv4:
      return ParseIpv4(packet, envelope);
    case ethernet::kTypeIpv6:
      if (!IsIpv6(packet)) return ParseResult::kMalformed;
      return PortHeaderSize(packet[ipv6::kNextHeader]) != 0 ? ParseIpv6(packet, envelope)
                                                            : ParseTunnel(packet, envelope);
    default:
      return ParseResult::kOtherProtocol;
  }
}

}  // namespace spraynic
