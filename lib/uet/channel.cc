#include "lib/uet/channel.h"

#include <algorithm>

#include "lib/transport/verbs_rules.h"

namespace spraynic::uet {
namespace {

// Atomics have four bytes more, and never a full payload.
uint32_t RequestHeadersSize(bool credits) {
  return Pds::SizeOf(credits ? Type::kRudCc : Type::kRud) + Request::kSize;
}

EnvelopeWriter::Spec SpecFor(const Node& node, const Config& config, const IpAddress& remote,
                             const Route& route) {
  EnvelopeWriter::Spec spec = node.EnvelopeSpec(remote, route, node.EvModeFor(config.ev_mode));
  spec.udp_port = config.udp_port;
  spec.protocol = config.ip_only ? protocol::kUet : protocol::kUdp;
  spec.trailer = config.protection != nullptr ? TrailerKind::kTag : TrailerKind::kCrc32c;
  return spec;
}

}  // namespace

Channel::Channel(Node& node, const Config& config, const IpAddress& remote, const Route& route,
                 uint32_t salt)
    : node_(node),
      protection_(config.protection.get()),
      remote_(remote),
      base_rtt_(route.base_rtt),
      next_hop_(route.next_hop),
      paths_(route, node.EvModeFor(config.ev_mode), false, salt),
      envelope_(SpecFor(node, config, remote, route)),
      nominal_overhead_(NominalSize(envelope_.port_header_size() + ProtectionSize())),
      mtu_(BytesOf(LargestPathMtu(MaxPayload()))),
      nominal_mtu_(Nominal(RequestHeadersSize(config.uses_rccc()) + mtu_)) {}

uint32_t Channel::MaxPayload() const {
  const uint32_t overhead =
      envelope_.size() + RequestHeadersSize(true) + Request::kAtomicSize + ProtectionSize();
  return node_.PayloadRoom(overhead);
}

void Channel::SendNack(const Received& received, NackCode code, uint16_t source_id,
                       uint32_t payload) {
  const Pds& about = received.packet.pds;
  // A probe has no PSN, and a NACK without one of the sender's window would be ignored.
  const bool probe = about.type == Type::kControl && about.control() == Control::kProbe;
  const int flags =
      received.EchoedFlags() | (about.type == Type::kRudiRequest ? flag::kAboutRudi : 0);
  Send(PathBack(received.entropy(), received.port), ControlClass(),
       {.type = Type::kNack,
        .flags = static_cast<uint8_t>(flags),
        .word = static_cast<uint16_t>(static_cast<uint8_t>(code) << 8),
        .psn = probe ? about.payload : about.psn,
        .source_id = source_id,
        .destination_id = about.source_id,
        .payload = payload});
  node_.counters.Add(Counter::kTxNacks);
}

}  // namespace spraynic::uet
