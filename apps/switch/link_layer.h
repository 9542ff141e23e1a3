// Ethernet on one DPDK port: which frames are the switch's, and the MAC addresses of those that it
// sends. It does no I/O.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "apps/switch/layout.h"
#include "lib/neighbor/neighbor_table.h"

namespace spraynic::standalone {

class LinkLayer {
 public:
  enum class Verdict : uint8_t { kSwitch, kConsumed, kIgnored };
  enum class Addressing : uint8_t { kDone, kWait, kUnreachable };

  // On a `private_cable` every frame is meant for this port, whatever MAC address the peer has
  // remembered from before a restart.
  LinkLayer(const Layout& layout, size_t port, const MacAddress& mac, bool private_cable);
  LinkLayer(const LinkLayer&) = delete;
  LinkLayer& operator=(const LinkLayer&) = delete;

  const MacAddress& mac() const { return mac_; }

  Verdict Screen(Bytes frame, Nanos now) {
    if (frame.size() < ethernet::kSize || !IsPlainIp(frame) || shared_ || !IsForPort(frame))
        [[unlikely]]
      return ScreenOther(frame, now);
    NotePeer(frame);
    return Verdict::kSwitch;
  }

  // Writes the frame's MAC addresses if it can.
  Addressing Address(const FrameView& frame, Via via, Nanos now) {
    if (via != via::kPeer) return AddressOther(frame, via, now);
    return Write(frame, peer_);
  }

  // Answers a packet for one of the switch's addresses, if it is a ping.
  bool Answer(Bytes frame);
  void OnLinkUp() { neighbors_.OnLinkUp(); }

  // The frames that the port itself has to send.
  bool has_output() const { return neighbors_.has_output() || !replies_.empty(); }
  std::vector<neighbor::Frame> TakeOutput();
  std::optional<neighbor::Binding> TakeRival() { return neighbors_.TakeRival(); }

 private:
  using Handle = neighbor::NeighborTable::Handle;

  static bool IsIp(Bytes frame) {
    const uint16_t type = Load16(&frame[ethernet::kType]);
    return type == ethernet::kTypeIpv6 || type == ethernet::kTypeIpv4;
  }
  static bool IsPlainIp(Bytes frame) { return IsIp(frame) && !neighbor::IsControl(frame); }
  bool IsForPort(Bytes frame) const {
    if (private_cable_) return (frame[ethernet::kDestination] & 1) == 0;
    return std::memcmp(&frame[ethernet::kDestination], mac_.data(), mac_.size()) == 0;
  }
  void NotePeer(Bytes frame) {
    if (learns_peer_) std::memcpy(peer_.data(), &frame[ethernet::kSource], peer_.size());
  }
  Addressing Write(const FrameView& frame, const MacAddress& destination) const {
    std::memcpy(frame.bytes + ethernet::kDestination, destination.data(), destination.size());
    std::memcpy(frame.bytes + ethernet::kSource, mac_.data(), mac_.size());
    return Addressing::kDone;
  }

  neighbor::NeighborTable::Config NeighborConfig() const;
  bool IsBeyond(const IpAddress& address) const;
  Verdict ScreenOther(Bytes frame, Nanos now);
  bool IsForPrograms(Bytes frame) const;
  Addressing AddressOther(const FrameView& frame, Via via, Nanos now);
  Addressing AddressFromPrograms(const FrameView& frame, Nanos now);
  Addressing AddressTo(const neighbor::Hop& hop, const FrameView& frame, Nanos now);

  const Layout& layout_;
  const PortLayout& port_;
  const MacAddress mac_;
  const bool private_cable_;
  const bool shared_;
  const bool learns_peer_;
  MacAddress peer_;  // Broadcast until the peer is heard.
  neighbor::NeighborTable neighbors_;
  std::vector<neighbor::Frame> replies_;
};

}  // namespace spraynic::standalone
