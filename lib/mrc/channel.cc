#include "lib/mrc/channel.h"

#include <algorithm>

namespace spraynic::mrc {
Channel::Channel(Node& node, const IpAddress& remote, uint32_t remote_qpn,
                 std::optional<EvMode> mode, uint32_t salt)
    : Channel(node, remote, node.route_to(remote, remote_qpn), node.EvModeFor(mode), salt) {}

Channel::Channel(Node& node, const IpAddress& remote, const Route& route, EvMode mode,
                 uint32_t salt)
    : node_(node),
      remote_(remote),
      base_rtt_(route.base_rtt),
      next_hop_(route.next_hop),
      paths_(route, mode, !remote.is_v4(), salt),
      envelope_(node.EnvelopeTo(remote, route, mode)) {}

uint32_t Channel::MaxPayload() const {
  const uint32_t overhead =
      envelope_.size() + Bth::kSize + WriteHeader::SizeFor(Opcode::kWriteOnlyImm, true) + kIcrcSize;
  return node_.PayloadRoom(overhead);
}

}  // namespace spraynic::mrc
