#include "lib/fabric/frame_view.h"

#include <algorithm>
#include <cstring>

#include "lib/base/random.h"
#include "lib/wire/mrc_packet.h"

namespace spraynic {
namespace {

constexpr size_t kKeptAfterUdp =
    mrc::Bth::kSize + mrc::WriteHeader::kMethSize + mrc::Timestamp::kSize;

bool IsVersion4(const uint8_t* ip) { return ip[0] >> 4 == 4; }

bool Reaches(const FrameView& frame, const uint8_t* start, size_t size) {
  return static_cast<size_t>(start - frame.bytes) + size <= frame.header_size;
}

// Each Find returns null unless the whole header is in memory.
uint8_t* FindSrh(const FrameView& frame) {
  if (!frame.is_ipv6() || frame.ip()[ipv6::kNextHeader] != protocol::kRouting) return nullptr;
  uint8_t* header = frame.ip() + ipv6::kSize;
  const bool whole =
      Reaches(frame, header, srh::kSegments) && Reaches(frame, header, srh::SizeOf(header));
  return whole && header[srh::kRoutingType] == srh::kType ? header : nullptr;
}

uint8_t* FindInnerIp(const FrameView& frame) {
  if (!frame.is_ipv6()) return nullptr;
  uint8_t* routing = FindSrh(frame);
  const uint8_t next =
      routing != nullptr ? routing[srh::kNextHeader] : frame.ip()[ipv6::kNextHeader];
  uint8_t* inner = routing != nullptr ? routing + srh::SizeOf(routing) : frame.ip() + ipv6::kSize;
  if (next != protocol::kIpv4 && next != protocol::kIpv6) return nullptr;
  const bool v4 = next == protocol::kIpv4;
  return Reaches(frame, inner, v4 ? ipv4::kSize : ipv6::kSize) && IsVersion4(inner) == v4 ? inner
                                                                                          : nullptr;
}

uint8_t* FindUdp(const FrameView& frame) {
  uint8_t* inner = FindInnerIp(frame);
  uint8_t* ip = inner != nullptr ? inner : frame.ip();
  const bool v4 = inner != nullptr ? IsVersion4(inner) : frame.is_ipv4();
  uint8_t* header = ip + (v4 ? ipv4::kSize : ipv6::kSize);
  // UET's entropy header, with the start of the packet after it, serves a switch as well.
  const bool has_port = PortHeaderSize(ip[v4 ? ipv4::kProtocol : ipv6::kNextHeader]) != 0;
  return has_port && Reaches(frame, header, udp::kSize) ? header : nullptr;
}

void SetIpLength(uint8_t* ip, bool v4, const uint8_t* end) {
  if (v4) {
    Store16(ip + ipv4::kTotalLength, end - ip);
    ipv4::RepairChecksum(ip);
  } else {
    Store16(ip + ipv6::kPayloadLength, end - ip - ipv6::kSize);
  }
}

}  // namespace

bool PromoteSegment(const FrameView& frame) {
  uint8_t* routing = FindSrh(frame);
  if (routing == nullptr) return false;
  uint8_t& left = routing[srh::kSegmentsLeft];
  if (left == 0 || srh::kSegments + left * srh::kSegmentSize > srh::SizeOf(routing)) return false;
  --left;
  std::memcpy(frame.ip() + ipv6::kDestination, routing + srh::kSegments + left * srh::kSegmentSize,
              srh::kSegmentSize);
  return true;
}

bool Decapsulate(FrameView& frame) {
  const uint8_t* inner = FindInnerIp(frame);
  if (inner == nullptr) return false;
  const uint8_t traffic_class = TrafficClassOf(frame);
  const uint32_t removed = inner - frame.ip();
  std::memcpy(frame.bytes + removed, frame.bytes, ethernet::kType);
  frame = {frame.bytes + removed, frame.header_size - removed, frame.size - removed};
  Store16(frame.bytes + ethernet::kType,
          IsVersion4(inner) ? ethernet::kTypeIpv4 : ethernet::kTypeIpv6);
  SetTrafficClass(frame, traffic_class);
  return true;
}

bool Trim(FrameView& frame, uint8_t dscp) {
  const uint8_t* udp_header = FindUdp(frame);
  if (udp_header == nullptr) return false;
  const uint32_t kept = udp_header - frame.bytes + udp::kSize + kKeptAfterUdp;
  frame.size = frame.header_size = std::min(kept, frame.header_size);
  const uint8_t* end = frame.bytes + frame.size;
  if (uint8_t* inner = FindInnerIp(frame)) SetIpLength(inner, IsVersion4(inner), end);
  SetIpLength(frame.ip(), frame.is_ipv4(), end);
  SetTrafficClass(frame, TrafficClass(dscp, TrafficClassOf(frame) & ecn::kMask));
  return true;
}

bool SpendHop(const FrameView& frame) {
  if (frame.is_ipv6()) return SpendIpv6Hop(frame);
  uint8_t* ip = frame.ip();
  if (ip[ipv4::kTtl] <= 1) return false;
  // RFC 1624: the word that holds the TTL falls by 0x100.
  const uint16_t old_sum = ~Load16(ip + ipv4::kChecksum);
  Store16(ip + ipv4::kChecksum, ipv4::FoldChecksum(old_sum + 0xfeff));
  --ip[ipv4::kTtl];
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
    ip[ipv4::kTos] = traffic_class;
    ipv4::RepairChecksum(ip);
  }
}

IpAddress DestinationOf(const FrameView& frame) {
  return frame.is_ipv6() ? IpAddress::FromV6(frame.ip() + ipv6::kDestination)
                         : IpAddress::FromV4(Load32(frame.ip() + ipv4::kDestination));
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
