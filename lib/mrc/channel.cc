#include "lib/mrc/channel.h"

#include <algorithm>

namespace spraynic::mrc {
namespace {

EnvelopeWriter::Spec EnvelopeFor(const Node& node, const IpAddress& remote, const Route& route,
                                 EvMode mode) {
  const std::vector<IpAddress>& own = node.link.addresses;
  const IpAddress& source = remote.is_v4() ? own.front() : own.back();
  IpAddress outer_source = own.back();
  if (outer_source.is_v4()) {
    // No IPv6 address of our own: embed the IPv4 one under the locator block.
    StoreSegment(outer_source.bytes.data(), {uint64_t{route.usids.block} << 32, source.low32()});
  }
  return {source, remote, outer_source, mode, node.wire.udp_port, route.next_hop};
}

}  // namespace

Channel::Channel(Node& node, const IpAddress& remote, std::optional<EvMode> mode, uint32_t salt)
    : Channel(node, remote, node.route_to(remote),
              mode.value_or(node.link.source_routed ? EvMode::kSrv6 : EvMode::kUdpPort), salt) {}

Channel::Channel(Node& node, const IpAddress& remote, const Route& route, EvMode mode,
                 uint32_t salt)
    : node_(node),
      remote_(remote),
      base_rtt_(route.base_rtt),
      next_hop_(route.next_hop),
      paths_(route, mode, !remote.is_v4(), salt),
      envelope_(EnvelopeFor(node, remote, route, mode)) {}

uint32_t Channel::MaxPayload() const {
  const uint32_t overhead =
      envelope_.size() + Bth::kSize + WriteHeader::SizeFor(Opcode::kWriteOnlyImm, true) + kIcrcSize;
  return std::max(node_.link.max_frame_size, overhead) - overhead;
}

}  // namespace spraynic::mrc
