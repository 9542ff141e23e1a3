#include "apps/switch/link_layer.h"

#include <algorithm>
#include <iterator>

#include "lib/fabric/pfc.h"
#include "lib/wire/envelope.h"
#include "lib/wire/infiniband.h"
#include "lib/wire/multicast_mac.h"

namespace spraynic::standalone {
namespace {

// A scan of an IPv6 subnet has no end, so a full table starts again.
constexpr size_t kMaxNeighbors = 16384;

}  // namespace

LinkLayer::LinkLayer(const Layout& layout, size_t port, const MacAddress& mac, bool private_cable)
    : layout_(layout),
      port_(layout.ports[port]),
      mac_(mac),
      private_cable_(private_cable),
      shared_(layout.config.mode == SwitchConfig::Mode::kShare),
      learns_peer_(!port_.config.peer_mac),
      peer_(port_.config.peer_mac.value_or(neighbor::kBroadcastMac)),
      neighbors_(NeighborConfig()) {}

neighbor::NeighborTable::Config LinkLayer::NeighborConfig() const {
  neighbor::NeighborTable::Config config{.mac = mac_, .is_router = !shared_};
  for (const IpPrefix& own : shared_ ? layout_.config.shared_addresses : port_.config.addresses) {
    config.addresses.push_back(own.address);
  }
  config.proxies_for = [this](const IpAddress& address) { return IsBeyond(address); };
  return config;
}

// Hosts that share a subnet may be on different ports. A default route would claim every address.
bool LinkLayer::IsBeyond(const IpAddress& address) const {
  const RouteEntry* entry = layout_.routes->Find(address);
  if (entry == nullptr || entry->prefix.written_length() == 0) return false;
  if (entry->action == RouteEntry::kHosts) {
    const uint32_t host = entry->prefix.HostOf(address);
    return host < layout_.topology->host_count() && host != port_.config.host;
  }
  return entry->action == RouteEntry::kForward &&
         std::ranges::count(entry->adjacencies, port_.first_link, &Adjacency::port) == 0;
}

LinkLayer::Verdict LinkLayer::ScreenOther(Bytes frame, Nanos now) {
  if (frame.size() < ethernet::kSize) return Verdict::kSwitch;  // To be counted as malformed.
  // af_packet also shows what the interface's own kernel sends.
  if (LoadRaw<MacAddress>(&frame[ethernet::kSource]) == mac_) return Verdict::kIgnored;
  if (Load16(&frame[ethernet::kType]) == pfc::kEthernetType) return Verdict::kSwitch;
  const bool unicast = IsForPort(frame);
  if (neighbor::ReadMessage(frame) || (shared_ && unicast && neighbor::PingedAddress(frame))) {
    NotePeer(frame);
    neighbors_.Receive(frame, now);
    return Verdict::kConsumed;
  }
  const auto destination = LoadRaw<MacAddress>(&frame[ethernet::kDestination]);
  if (shared_) {
    const bool wanted = (unicast || neighbor::IsGroupMac(destination)) && IsForPrograms(frame);
    return wanted ? Verdict::kSwitch : Verdict::kIgnored;
  }
  // A peer broadcasts until it has heard this port. On a subnet it can ask instead.
  const bool unheard = destination == neighbor::kBroadcastMac && port_.config.addresses.empty();
  if (!IsIp(frame) || (!unicast && !unheard)) return Verdict::kIgnored;
  NotePeer(frame);
  return Verdict::kSwitch;
}

bool LinkLayer::IsForPrograms(Bytes frame) const {
  Envelope envelope;
  if (ParseEnvelope(frame, envelope) != ParseResult::kOk) return false;
  if (envelope.destination.is_multicast()) return envelope.destination_port == kDefaultUdpPort;
  return std::ranges::count(layout_.config.shared_addresses, envelope.destination,
                            &IpPrefix::address) != 0;
}

bool LinkLayer::Answer(Bytes frame) {
  const std::optional<IpAddress> pinged = neighbor::PingedAddress(frame);
  if (!pinged) return false;
  // Whole ranges are local as well, so that they are never routed.
  if (layout_.routes->Find(*pinged)->prefix.length != kAddressBits &&
      *pinged != neighbor::LinkLocalAddress(mac_)) {
    return false;
  }
  replies_.push_back(neighbor::PingReply(frame, mac_));
  return true;
}

LinkLayer::Addressing LinkLayer::AddressOther(const FrameView& frame, Via via, Nanos now) {
  if (via == via::kAddressed) {
    return Write(frame, LoadRaw<MacAddress>(frame.bytes + ethernet::kDestination));
  }
  if (via >= via::kFirstGateway) {
    return AddressTo(layout_.gateways[via - via::kFirstGateway], frame, now);
  }
  if (!learns_peer_) return Write(frame, peer_);
  return shared_ ? AddressFromPrograms(frame, now) : AddressTo(DestinationOf(frame), frame, now);
}

// As on a NIC's own port, the next hop follows from the inner destination, and a frame for one that
// does not answer is broadcast.
LinkLayer::Addressing LinkLayer::AddressFromPrograms(const FrameView& frame, Nanos now) {
  Envelope envelope;
  if (ParseEnvelope({frame.bytes, frame.size}, envelope) != ParseResult::kOk) {
    return Addressing::kUnreachable;
  }
  const IpAddress& destination = envelope.destination;
  if (destination.is_multicast()) return Write(frame, MulticastMac(destination));
  const neighbor::Hop hop =
      layout_.shared_hops.Find(destination, port_.first_link).value_or(destination);
  const Addressing addressing = AddressTo(hop, frame, now);
  return addressing == Addressing::kUnreachable ? Write(frame, neighbor::kBroadcastMac)
                                                : addressing;
}

LinkLayer::Addressing LinkLayer::AddressTo(const neighbor::Hop& hop, const FrameView& frame,
                                           Nanos now) {
  if (const MacAddress* mac = std::get_if<MacAddress>(&hop)) return Write(frame, *mac);
  if (!learns_peer_) return Write(frame, peer_);
  if (neighbors_.size() > kMaxNeighbors) neighbors_.ForgetFrom(0);
  const Handle handle = neighbors_.Track(std::get<IpAddress>(hop));
  if (const MacAddress* mac = neighbors_.Resolve(handle, now)) return Write(frame, *mac);
  return neighbors_.Awaited(handle, now) ? Addressing::kWait : Addressing::kUnreachable;
}

std::vector<neighbor::Frame> LinkLayer::TakeOutput() {
  std::vector<neighbor::Frame> frames = neighbors_.TakeOutput();
  std::ranges::move(replies_, std::back_inserter(frames));
  replies_.clear();
  return frames;
}

}  // namespace spraynic::standalone
