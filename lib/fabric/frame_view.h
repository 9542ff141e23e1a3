// A frame as a switch sees it, and the edits that a switch makes in place.
#pragma once

#include <cstdint>

#include "lib/base/bytes.h"
#include "lib/wire/address.h"
#include "lib/wire/frame.h"
#include "lib/wire/ip.h"

namespace spraynic {

inline constexpr uint16_t kFragmentOffsetMask = 0x1fff;  // In IPv4's word of flags.

// Only the headers need be in memory. "The IP header" is always the outermost one.
struct FrameView {
  static FrameView Of(TxFrame& frame) {
    return {frame.header.data(), frame.header_size, frame.size()};
  }

  uint8_t* ip() const { return bytes + ethernet::kSize; }
  bool is_ipv6() const { return Holds(ethernet::kTypeIpv6, ipv6::kSize); }
  bool is_ipv4() const { return Holds(ethernet::kTypeIpv4, ipv4::kSize); }
  bool Holds(uint16_t type, size_t ip_size) const {
    return header_size >= ethernet::kSize + ip_size && Load16(bytes + ethernet::kType) == type;
  }

  uint8_t* bytes;
  uint32_t header_size;  // How much of the frame is at `bytes`.
  uint32_t size;         // On the wire.
};

// The uSIDs of an F3216 address, out of their frame. They are read and written in the same two
// pieces at every hop, so that each load is served by one earlier store.
struct Usids {
  uint16_t active() const { return head >> 48; }
  // What NEXT-CSID (RFC 9800 §4.1.1) leaves: the argument, moved up over the active uSID.
  Usids Shifted() const { return {head << 16 | tail >> 16, tail << 16}; }
  bool empty() const { return (head | tail) == 0; }

  uint64_t head;
  uint32_t tail;
};

// The destination of an IPv6 frame.
class UsidAddress {
 public:
  explicit UsidAddress(const FrameView& frame) : at_(frame.ip() + ipv6::kDestination) {}

  uint32_t block() const { return Load32(at_); }
  Usids usids() const { return {Load64(at_ + 4), Load32(at_ + 12)}; }
  uint16_t active() const { return usids().active(); }

  void Set(Usids usids) {
    Store64(at_ + 4, usids.head);
    Store32(at_ + 12, usids.tail);
  }
  // False, with nothing changed, if the argument is zero.
  bool Shift() {
    const Usids shifted = usids().Shifted();
    if (!shifted.empty()) Set(shifted);
    return !shifted.empty();
  }

 private:
  uint8_t* at_;
};

// For a frame from a real wire, all of it in memory: whether it holds the whole of a sound IP
// packet. Ethernet's padding is then left out of `header_size`.
bool IsWholeIpv4(FrameView& frame);
inline bool IsWholePacket(FrameView& frame) {
  if (!frame.is_ipv6()) return frame.is_ipv4() && IsWholeIpv4(frame);
  const uint32_t end = ethernet::kSize + ipv6::kSize + Load16(frame.ip() + ipv6::kPayloadLength);
  if (IpVersionOf(frame.ip()) != 6 || end > frame.size) return false;
  frame.header_size = end;
  return true;
}

// The functions below take a frame that is IPv4 or IPv6.

// Null unless the whole header is in memory.
uint8_t* FindSrh(const FrameView& frame);

// What follows the IP header and any SRH. None of it need be in memory.
struct UpperLayer {
  uint8_t* start;
  uint8_t protocol;
};
UpperLayer UpperLayerOf(const FrameView& frame);

// Removes the outer IPv6 header and any SRH, copying its traffic class inward. `bytes` moves up.
// False unless a whole IP packet with a sound header is inside.
bool Decapsulate(FrameView& frame);

// Cuts the frame after the place of MRC's TSETH and gives it `dscp`. The IP lengths are repaired
// and the UDP length is not (MRC §7.5.3). False if the frame is not UDP.
bool Trim(FrameView& frame, uint8_t dscp);

// Each is false, with nothing changed, if the packet may go no further.
inline bool SpendIpv6Hop(const FrameView& frame) {
  uint8_t& limit = frame.ip()[ipv6::kHopLimit];
  if (limit <= 1) return false;
  --limit;
  return true;
}
bool SpendIpv4Hop(const FrameView& frame);
inline bool SpendHop(const FrameView& frame) {
  return frame.is_ipv6() ? SpendIpv6Hop(frame) : SpendIpv4Hop(frame);
}

uint8_t TrafficClassOf(const FrameView& frame);
void SetTrafficClass(const FrameView& frame, uint8_t traffic_class);
IpAddress SourceOf(const FrameView& frame);
IpAddress DestinationOf(const FrameView& frame);

// What the source address lets a router do with the packet (RFC 1812 §5.3.7, RFC 3927 §7, RFC 4291
// §2.5).
enum class SourceScope : uint8_t {
  kAnywhere,
  kLink,
  kNowhere,  // It is unspecified, loopback or multicast.
};
inline SourceScope Ipv6SourceScope(const FrameView& frame) {
  const uint64_t high = Load64(frame.ip() + ipv6::kSource);
  if (high >> 54 == 0xfe80 >> 6) return SourceScope::kLink;
  const bool martian = high == 0 ? Load64(frame.ip() + ipv6::kSource + 8) <= 1 : high >> 56 == 0xff;
  return martian ? SourceScope::kNowhere : SourceScope::kAnywhere;
}
SourceScope Ipv4SourceScope(const FrameView& frame);
inline SourceScope SourceScopeOf(const FrameView& frame) {
  return frame.is_ipv6() ? Ipv6SourceScope(frame) : Ipv4SourceScope(frame);
}

// Of the innermost packet; 0 if that is not UDP.
uint16_t UdpSourcePortOf(const FrameView& frame);

// Of the addresses, flow label and UDP ports.
uint64_t FlowHash(const FrameView& frame, uint64_t salt);

}  // namespace spraynic
