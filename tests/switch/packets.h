// Frames for the switch, built field by field so that they owe nothing to the code under test.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/wire/address.h"
#include "lib/wire/ip.h"

namespace spraynic::testing {

using Buffer = std::vector<uint8_t>;

inline constexpr MacAddress kHostMac = {2, 0, 0, 0, 0, 1};
inline constexpr MacAddress kSwitchMac = {2, 0, 0, 0, 0, 2};

inline IpAddress Ip(const std::string& text) { return IpAddress::Parse(text).value(); }

inline Buffer operator+(Buffer first, const Buffer& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct Payload {
  uint8_t protocol;
  Buffer bytes;
};

inline Payload Udp(uint16_t source_port = 0xc000, size_t size = 32) {
  Buffer bytes(udp::kSize + size, 0x5a);
  Store16(&bytes[udp::kSourcePort], source_port);
  Store16(&bytes[udp::kDestinationPort], 4791);
  Store16(&bytes[udp::kLength], bytes.size());
  Store16(&bytes[udp::kChecksum], 0);
  return {protocol::kUdp, bytes};
}

// `list` starts with entry 0.
inline Payload Srh(const std::vector<std::string>& list, uint8_t left, const Payload& inner) {
  const auto count = static_cast<uint8_t>(list.size());
  Buffer bytes = {inner.protocol,
                  static_cast<uint8_t>(2 * count),
                  4,
                  left,
                  static_cast<uint8_t>(count - 1),
                  0,
                  0,
                  0};
  for (const std::string& entry : list) {
    const IpAddress address = Ip(entry);
    bytes.insert(bytes.end(), address.bytes.begin(), address.bytes.end());
  }
  return {protocol::kRouting, bytes + inner.bytes};
}

struct Header {
  uint8_t hops = 64;
  uint8_t traffic_class = 0;
};

// From 10.0.1.1 or fd00:1::1.
inline Payload Packet(const std::string& destination, const Payload& payload = Udp(),
                      Header header = {}) {
  const IpAddress to = Ip(destination);
  Buffer ip(to.is_v4() ? ipv4::kSize : ipv6::kSize);
  if (to.is_v4()) {
    ip[0] = ipv4::kVersionAndLength;
    ip[ipv4::kTos] = header.traffic_class;
    Store16(&ip[ipv4::kTotalLength], ip.size() + payload.bytes.size());
    ip[ipv4::kTtl] = header.hops;
    ip[ipv4::kProtocol] = payload.protocol;
    Store32(&ip[ipv4::kSource], Ip("10.0.1.1").low32());
    Store32(&ip[ipv4::kDestination], to.low32());
    ipv4::RepairChecksum(ip.data());
    return {protocol::kIpv4, ip + payload.bytes};
  }
  Store32(ip.data(), ipv6::FirstWord(header.traffic_class, 0));
  Store16(&ip[ipv6::kPayloadLength], payload.bytes.size());
  ip[ipv6::kNextHeader] = payload.protocol;
  ip[ipv6::kHopLimit] = header.hops;
  StoreRaw(&ip[ipv6::kSource], Ip("fd00:1::1"));
  StoreRaw(&ip[ipv6::kDestination], to);
  return {protocol::kIpv6, ip + payload.bytes};
}

inline Buffer Framed(const Payload& packet) {
  Buffer header(ethernet::kSize);
  StoreRaw(&header[ethernet::kDestination], kSwitchMac);
  StoreRaw(&header[ethernet::kSource], kHostMac);
  Store16(&header[ethernet::kType],
          packet.protocol == protocol::kIpv4 ? ethernet::kTypeIpv4 : ethernet::kTypeIpv6);
  return header + packet.bytes;
}

}  // namespace spraynic::testing
