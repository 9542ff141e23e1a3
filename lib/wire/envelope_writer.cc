#include "lib/wire/envelope_writer.h"

namespace spraynic {
namespace {

constexpr uint8_t kHopLimit = 64;

uint8_t* WriteIpv6(uint8_t* at, uint8_t next_header, const IpAddress& source,
                   const IpAddress& destination) {
  at[ipv6::kNextHeader] = next_header;
  at[ipv6::kHopLimit] = kHopLimit;
  StoreRaw(at + ipv6::kSource, source);
  StoreRaw(at + ipv6::kDestination, destination);
  return at + ipv6::kSize;
}

uint8_t* WriteIpv4(uint8_t* at, uint8_t ip_protocol, const IpAddress& source,
                   const IpAddress& destination) {
  at[0] = ipv4::kVersionAndLength;
  Store16(at + ipv4::kFragment, ipv4::kDontFragment);
  at[ipv4::kTtl] = kHopLimit;
  at[ipv4::kProtocol] = ip_protocol;
  Store32(at + ipv4::kSource, source.low32());
  Store32(at + ipv4::kDestination, destination.low32());
  return at + ipv4::kSize;
}

uint8_t* WriteSrh(uint8_t* at, uint8_t next_header) {
  at[srh::kNextHeader] = next_header;
  at[srh::kExtensionLength] = srh::kSegmentSize / 8;
  at[srh::kRoutingType] = srh::kType;
  at[srh::kSegmentsLeft] = 1;
  return at + srh::kOneSegmentSize;
}

}  // namespace

EnvelopeWriter::EnvelopeWriter(const Spec& spec)
    : next_hop_(spec.next_hop),
      layout_{.mode = spec.mode, .is_v4 = spec.source.is_v4()},
      trailer_(spec.trailer) {
  uint8_t* const start = prototype_.data();
  Store16(start + ethernet::kType,
          layout_.is_v4 && !UsesSrv6(layout_.mode) ? ethernet::kTypeIpv4 : ethernet::kTypeIpv6);
  uint8_t* at = start + ethernet::kSize;

  const uint8_t inner = layout_.is_v4 ? protocol::kIpv4 : protocol::kIpv6;
  if (layout_.mode == EvMode::kSrv6) at = WriteIpv6(at, inner, spec.outer_source, {});
  if (layout_.mode == EvMode::kSrv6Srh) {
    at = WriteSrh(WriteIpv6(at, protocol::kRouting, spec.outer_source, {}), inner);
  }

  layout_.ip_offset = at - start;
  if (layout_.is_v4) {
    at = WriteIpv4(at, spec.protocol, spec.source, spec.destination);
    fixed_sum_ = ~ipv4::Checksum(start + layout_.ip_offset);
  } else {
    at = WriteIpv6(at, spec.protocol, spec.source, spec.destination);
  }

  layout_.udp_offset = at - start;
  size_ = layout_.udp_offset + PortHeaderSize(spec.protocol);
  if (spec.protocol == protocol::kUdp) Store16(at + udp::kDestinationPort, spec.udp_port);
}

}  // namespace spraynic
