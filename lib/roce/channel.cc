#include "lib/roce/channel.h"

#include <algorithm>

#include "lib/base/random.h"

namespace spraynic::roce {

Channel::Channel(Node& node, const Spec& spec, const Route& route)
    : node_(&node),
      spec_(spec),
      base_rtt_(route.base_rtt),
      next_hop_(route.next_hop),
      envelope_(node.EnvelopeTo(spec.remote, route, EvMode::kUdpPort)),
      dcqcn_(node.link.gbps / node.link.port_count) {
  // The same at both ends, so that the two directions use one plane.
  const uint64_t hash =
      MixBits(uint64_t{spec.own_qpn} * spec.remote_qpn + spec.own_qpn + spec.remote_qpn);
  entropy_ = PackEntropy(0, ev_layout::kPortPrefix | static_cast<uint16_t>(hash));
  plane_ = (hash >> 32) % node.link.port_count;
}

uint32_t Channel::MaxPayload() const {
  constexpr Opcode kLongest = OpcodeOf(Service::kXrc, Operation::kWriteOnlyImm);
  const uint32_t overhead =
      envelope_.size() + Headers{.bth = {.opcode = kLongest}}.size() + kIcrcSize;
  return node_->PayloadRoom(overhead);
}

uint32_t Channel::Budget(const TxRoom& room) const {
  if (!HasPort(room.ports | ~node_->live_ports, Port())) return 0;
  // Where links take time, the room is a sum over ports of which this path has one.
  const int ports = base_rtt_ == 0 ? 1 : std::max(std::popcount(room.ports), 1);
  return std::max(room.bytes / ports, 1U);
}

void Channel::OnMarked(Nanos now) {
  Count(Counter::kRxEcnMarked);
  if (now < next_notification_) return;
  next_notification_ = now + Dcqcn::kNotificationInterval;
  Headers notification{.bth = {.opcode = Opcode::kCnp}};
  Emit(notification, {}, TrafficClass(node_->wire.dscp.control, ecn::kNotCapable));
  Count(Counter::kTxCnps);
}

void Channel::OnNotified(Nanos now) {
  Count(Counter::kRxCnps);
  dcqcn_.OnNotification(now);
}

}  // namespace spraynic::roce
