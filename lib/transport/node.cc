#include "lib/transport/node.h"

namespace spraynic {

EnvelopeWriter::Spec Node::EnvelopeSpec(const IpAddress& remote, const Route& route,
                                        EvMode mode) const {
  const IpAddress& source = *link.AddressLike(remote);
  IpAddress outer_source = link.addresses.back();
  if (outer_source.is_v4()) {
    // No IPv6 address of our own: embed the IPv4 one under the locator block.
    StoreSegment(outer_source.bytes.data(), {uint64_t{route.usids.block} << 32, source.low32()});
  }
  return {source, remote, outer_source, mode, wire.udp_port, route.next_hop};
}

}  // namespace spraynic
