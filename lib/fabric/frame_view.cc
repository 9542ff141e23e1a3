#include "lib/fabric/frame_view.h"

#include <algorithm>
#include <cstring>

#include "lib/base/random.h"
#include "lib/wire/mrc_packet.h"

namespace spraynic {
namespace {

constexpr size_t kKeptAfterUdp =
    mrc::Bth::kSize + mrc::WriteHeader::kMethSize + mrc::Timestamp::kSize;

uint32_t Ipv4HeaderSize(const uint8_t* ip) { return 4 * (ip[0] & 0xf); }

// RFC 1624. Updating the checksum suits a header with options, and keeps a wrong one wrong.
void SetIpv4Word(uint8_t* ip, size_t offset, uint16_t word) {
  const uint16_t old_sum = ~Load16(ip + ipv4::kChecksum);
  const uint16_t removed = ~Load16(ip + offset);
  Store16(ip + offset, word);
  Store16(ip + ipv4::kChecksum, ipv4::FoldChecksum(old_sum + removed + word));
}

bool Reaches(const FrameView& frame, const uint8_t* start, size_t size) {
  return static_cast<size_t>(start - frame.bytes) + size <= frame.header_size;
}

// Each Find returns null unless the whole header is in memory.
uint8_t* FindInnerIp(const FrameView& frame) {
  if (!frame.is_ipv6()) return nullptr;
  const auto [inner, next] = UpperLayerOf(frame);
  if (next != protocol::kIpv4 && next != protocol::kIpv6) return nullptr;
  const bool v4 = next == protocol::kIpv4;
  if (!Reaches(frame, inner, v4 ? ipv4::kSize : ipv6::kSize)) return nullptr;
  return (IpVersionOf(inner) == 4) == v4 ? inner : nullptr;
}

uint8_t* FindUdp(const FrameView& frame) {
  uint8_t* inner = FindInnerIp(frame);
  uint8_t* ip = inner != nullptr ? inner : frame.ip();
  const bool v4 = inner != nullptr ? IpVersionOf(inner) == 4 : frame.is_ipv4();
  // Only the first fragment would have it, and all must take one path.
  if (v4 && (Load16(ip + ipv4::kFragment) & ~ipv4::kDontFragment) != 0) return nullptr;
  uint8_t* header = ip + (v4 ? Ipv4HeaderSize(ip) : ipv6::kSize);
  // UET's entropy header, with the start of the packet after it, serves a switch as well.
  const bool has_port = PortHeaderSize(ip[v4 ? ipv4::kProtocol : ipv6::kNextHeader]) != 0;
  return has_port && Reaches(frame, header, udp::kSize) ? header : nullptr;
}

void SetIpLength(uint8_t* ip, bool v4, const uint8_t* end) {
  if (v4) {
    SetIpv4Word(ip, ipv4::kTotalLength, end - ip);
  } else {
    Store16(ip + ipv6::kPayloadLength, end - ip - ipv6::kSize);
  }
}

// Of the packet at `ip`, by its header. Each is 0 if that is unsound.
uint32_t Ipv4PacketSize(const FrameView& frame, const uint8_t* ip) {
  const uint32_t header = Ipv4HeaderSize(ip);
  const uint32_t total = Load16(ip + ipv4::kTotalLength);
  if (IpVersionOf(ip) != 4 || header < ipv4::kSize || total < header ||
      !Reaches(frame, ip, header)) {
    return 0;
  }
  uint64_t sum = 0;
  for (size_t at = 0; at < header; at += 4) sum += Load32(ip + at);
  return ipv4::FoldChecksum(sum) == 0 ? total : 0;
}

uint32_t Ipv6PacketSize(const uint8_t* ip) {
  return IpVersionOf(ip) == 6 ? ipv6::kSize + Load16(ip + ipv6::kPayloadLength) : 0;
}

}  // namespace

bool IsWholeIpv4(FrameView& frame) {
  const uint32_t size = Ipv4PacketSize(frame, frame.ip());
  if (size == 0 || !Reaches(frame, frame.ip(), size)) return false;
  frame.header_size = ethernet::kSize + size;
  return true;
}

uint8_t* FindSrh(const FrameView& frame) {
  if (!frame.is_ipv6() || frame.ip()[ipv6::kNextHeader] != protocol::kRouting) return nullptr;
  uint8_t* header = frame.ip() + ipv6::kSize;
  const bool whole =
      Reaches(frame, header, srh::kSegments) && Reaches(frame, header, srh::SizeOf(header));
  return whole && header[srh::kRoutingType] == srh::kType ? header : nullptr;
}

UpperLayer UpperLayerOf(const FrameView& frame) {
  uint8_t* ip = frame.ip();
  if (!frame.is_ipv6()) return {ip + Ipv4HeaderSize(ip), ip[ipv4::kProtocol]};
  uint8_t* routing = FindSrh(frame);
  if (routing == nullptr) return {ip + ipv6::kSize, ip[ipv6::kNextHeader]};
  return {routing + srh::SizeOf(routing), routing[srh::kNextHeader]};
}

bool Decapsulate(FrameView& frame) {
  const uint8_t* inner = FindInnerIp(frame);
  if (inner == nullptr) return false;
  const uint32_t removed = inner - frame.ip();
  const uint32_t size =
      IpVersionOf(inner) == 4 ? Ipv4PacketSize(frame, inner) : Ipv6PacketSize(inner);
  if (size == 0 || removed + size > Ipv6PacketSize(frame.ip())) return false;
  const uint8_t traffic_class = TrafficClassOf(frame);
  std::memcpy(frame.bytes + removed, frame.bytes, ethernet::kType);
  frame = {frame.bytes + removed,
           std::min<uint32_t>(frame.header_size - removed, ethernet::kSize + size),
           frame.size - removed};
  Store16(frame.bytes + ethernet::kType,
          IpVersionOf(inner) == 4 ? ethernet::kTypeIpv4 : ethernet::kTypeIpv6);
  SetTrafficClass(frame, traffic_class);
  return true;
}

bool Trim(FrameView& frame, uint8_t dscp) {
  const uint8_t* udp_header = FindUdp(frame);
  if (udp_header == nullptr) return false;
  const uint32_t kept = udp_header - frame.bytes + udp::kSize + kKeptAfterUdp;
  frame.size = frame.header_size = std::min(kept, frame.header_size);
  const uint8_t* end = frame.bytes + frame.size;
  if (uint8_t* inner = FindInnerIp(frame)) SetIpLength(inner, IpVersionOf(inner) == 4, end);
  SetIpLength(frame.ip(), frame.is_ipv4(), end);
  SetTrafficClass(frame, TrafficClass(dscp, TrafficClassOf(frame) & ecn::kMask));
  return true;
}

bool SpendIpv4Hop(const FrameView& frame) {
  uint8_t* ip = frame.ip();
  if (ip[ipv4::kTtl] <= 1) return false;
  SetIpv4Word(ip, ipv4::kTtl, Load16(ip + ipv4::kTtl) - 0x100);
  return true;
}

uint8_t TrafficClassOf(const FrameView& frame) {
  return frame.is_ipv6() ? ipv6::TrafficClassOf(frame.ip()) : frame.ip()[ipv4::kTos];
}

void SetTrafficClass(const FrameView& frame, uint8_t traffic_class) {
  uint8_t* ip = frame.ip();
  if (frame.is_ipv6()) {
    Store32(ip, ipv6::FirstWord(traffic_class, ipv6::FlowLabelOf(ip)));
  } else {
    SetIpv4Word(ip, 0, ip[0] << 8 | traffic_class);
  }
}

IpAddress SourceOf(const FrameView& frame) {
  return frame.is_ipv6() ? IpAddress::FromV6(frame.ip() + ipv6::kSource)
                         : IpAddress::FromV4(Load32(frame.ip() + ipv4::kSource));
}

IpAddress DestinationOf(const FrameView& frame) {
  return frame.is_ipv6() ? IpAddress::FromV6(frame.ip() + ipv6::kDestination)
                         : IpAddress::FromV4(Load32(frame.ip() + ipv4::kDestination));
}

SourceScope Ipv4SourceScope(const FrameView& frame) {
  const uint8_t* source = frame.ip() + ipv4::kSource;
  if (source[0] == 0 || source[0] == 127 || source[0] >> 4 == 0xe || Load32(source) == UINT32_MAX) {
    return SourceScope::kNowhere;
  }
  // Hosts that have only such addresses may be joined by the switch, as by a bridge.
  const auto link_local = [](const uint8_t* at) { return at[0] == 169 && at[1] == 254; };
  return link_local(source) && !link_local(frame.ip() + ipv4::kDestination)
             ? SourceScope::kLink
             : SourceScope::kAnywhere;
}

uint16_t UdpSourcePortOf(const FrameView& frame) {
  const uint8_t* header = FindUdp(frame);
  return header == nullptr ? 0 : Load16(header + udp::kSourcePort);
}

uint64_t FlowHash(const FrameView& frame, uint64_t salt) {
  const uint8_t* ip = frame.ip();
  const uint8_t* udp_header = FindUdp(frame);
  const uint64_t ports = udp_header == nullptr ? 0 : Load32(udp_header);
  uint64_t hash = MixBits(salt << 32 | ports);
  if (!frame.is_ipv6()) return MixBits(hash ^ Load64(ip + ipv4::kSource));
  hash ^= ipv6::FlowLabelOf(ip);
  for (size_t at = ipv6::kSource; at < ipv6::kSize; at += 8) hash = MixBits(hash + Load64(ip + at));
  return hash;
}

}  // namespace spraynic
