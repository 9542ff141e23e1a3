// The layout of Ethernet, IP, the segment routing header and UDP. Offsets count from the start of
// the header they belong to.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "lib/base/bytes.h"

namespace spraynic {

namespace ethernet {
inline constexpr size_t kSize = 14, kDestination = 0, kSource = 6, kType = 12;
inline constexpr uint16_t kTypeIpv4 = 0x0800, kTypeIpv6 = 0x86dd;
}  // namespace ethernet

// Values of IPv4's protocol field and IPv6's next header field.
namespace protocol {
inline constexpr uint8_t kIpv4 = 4, kUdp = 17, kIpv6 = 41, kRouting = 43;
// UET without UDP has no number of its own, and uses this experimental one.
inline constexpr uint8_t kUet = 253;
}  // namespace protocol

// The traffic class byte: six bits of DSCP, then two of ECN (RFC 3168).
namespace ecn {
inline constexpr uint8_t kMask = 3, kNotCapable = 0, kCapable = 2, kCongested = 3;
}  // namespace ecn

constexpr uint8_t TrafficClass(uint8_t dscp, uint8_t ecn_bits) { return dscp << 2 | ecn_bits; }
constexpr uint8_t DscpOf(uint8_t traffic_class) { return traffic_class >> 2; }

inline uint8_t IpVersionOf(const uint8_t* header) { return header[0] >> 4; }

namespace ipv4 {
inline constexpr size_t kSize = 20, kTos = 1, kTotalLength = 2, kFragment = 6, kTtl = 8,
                        kProtocol = 9, kChecksum = 10, kSource = 12, kDestination = 16;
inline constexpr uint8_t kVersionAndLength = 0x45;  // No options.
inline constexpr uint16_t kDontFragment = 0x4000;

// Folds a sum of big-endian words into the ones' complement checksum of RFC 1071.
constexpr uint16_t FoldChecksum(uint64_t sum) {
  // Adding a number to its own rotation leaves the sum of its halves, and their carry, on top.
  const uint32_t half = (sum + std::rotl(sum, 32)) >> 32;
  return ~(half + std::rotl(half, 16)) >> 16;
}

// Zero for a header whose checksum field is right.
inline uint16_t Checksum(const uint8_t* header) {
  // The sum is the same in either byte order (RFC 1071 §2).
  uint64_t sum = 0;
  for (size_t at = 0; at < kSize; at += 4) sum += LoadRaw<uint32_t>(header + at);
  return be16toh(FoldChecksum(sum));
}

inline void RepairChecksum(uint8_t* header) {
  Store16(header + kChecksum, 0);
  Store16(header + kChecksum, Checksum(header));
}
}  // namespace ipv4

namespace ipv6 {
inline constexpr size_t kSize = 40, kPayloadLength = 4, kNextHeader = 6, kHopLimit = 7, kSource = 8,
                        kDestination = 24;

constexpr uint32_t FirstWord(uint8_t traffic_class, uint32_t flow_label) {
  return 6U << 28 | uint32_t{traffic_class} << 20 | flow_label;
}
inline uint8_t TrafficClassOf(const uint8_t* header) { return Load32(header) >> 20; }
inline uint32_t FlowLabelOf(const uint8_t* header) { return Load32(header) & 0xfffff; }
}  // namespace ipv6

// RFC 8754. MRC allows one header with one segment (MRC §9.2).
namespace srh {
inline constexpr size_t kNextHeader = 0, kExtensionLength = 1, kRoutingType = 2, kSegmentsLeft = 3,
                        kLastEntry = 4, kSegments = 8, kSegmentSize = 16;
inline constexpr size_t kOneSegmentSize = kSegments + kSegmentSize;
inline constexpr uint8_t kType = 4;

inline size_t SizeOf(const uint8_t* header) { return (header[kExtensionLength] + size_t{1}) * 8; }
}  // namespace srh

namespace udp {
inline constexpr size_t kSize = 8, kSourcePort = 0, kDestinationPort = 2, kLength = 4,
                        kChecksum = 6;
}  // namespace udp

// What stands in for UDP under protocol::kUet: the source port, and two reserved bytes.
inline constexpr size_t kEntropyHeaderSize = 4;

// Of the header that holds the source port. 0 for a protocol that has none.
constexpr size_t PortHeaderSize(uint8_t ip_protocol) {
  if (ip_protocol == protocol::kUdp) return udp::kSize;
  return ip_protocol == protocol::kUet ? kEntropyHeaderSize : 0;
}

// The size that both ends count for congestion control (MRC §8.3.1).
constexpr uint32_t NominalSize(uint32_t udp_length) { return udp_length + 40; }

// The 32 bits that steer a packet and that a SACK echoes. The specification does not say which
// half is the port; this is the only place that does.
using Entropy = uint32_t;

constexpr Entropy PackEntropy(uint32_t flow_label, uint16_t source_port) {
  return flow_label << 16 | source_port;
}
constexpr uint16_t FlowLabelIn(Entropy entropy) { return entropy >> 16; }
constexpr uint16_t SourcePortIn(Entropy entropy) { return entropy; }

// The code points of MRC table 7-7, which names them and leaves their values to the operator.
struct DscpPlan {
  bool IsTrimmed(uint8_t dscp) const { return dscp == trimmed || dscp == trimmed_last_hop; }

  uint8_t no_trim = 0;
  uint8_t trimmable = 4;
  uint8_t retransmit = 8;
  uint8_t trimmed = 12;
  uint8_t trimmed_last_hop = 16;
  uint8_t control = 46;
};

}  // namespace spraynic
