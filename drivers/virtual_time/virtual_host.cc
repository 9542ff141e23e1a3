#include "drivers/virtual_time/virtual_host.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "drivers/fabric_host.h"
#include "drivers/virtual_time/virtual_network.h"
#include "lib/base/prefetch.h"

namespace spraynic {
namespace {

// How often a NIC whose port is paused looks again.
constexpr Nanos kPauseCheck = 500;

}  // namespace

VirtualHost::VirtualHost(VirtualNetwork& network, uint32_t host)
    : network_(network),
      host_(host),
      ports_(network.config_, network.topology_, network.state_, host),
      info_(FabricHostInfo(network.config_, network.topology_, host,
                           absl::StrCat("host ", host, " in virtual time"))) {
  info_.blank_payloads = network.options_.blank_payloads;
  info_.trims &= !network.options_.lossless;
}

void VirtualHost::PrefetchFrames() const {
  for (const Arrival& arrival : inbox_) {
    Prefetch(network_.packets_[arrival.packet].bytes.data(), kLongestHeaders);
  }
}

MacAddress VirtualHost::PortMac(int port) const { return HostMac(host_, port); }

Route VirtualHost::RouteTo(const IpAddress& destination, uint32_t /*qpn*/) {
  if (destination.is_multicast()) return {.next_hop = kMulticastHop};
  return network_.topology_.RouteBetween(host_, HostOf(destination));
}

size_t VirtualHost::Receive(std::span<RxFrame> frames, Nanos now) {
  now = network_.WithinWindow(now);
  for (lent_ = 0; lent_ < frames.size() && next_arrival() <= now; ++lent_) {
    const auto [time, id] = inbox_[lent_];
    const Packet& packet = network_.packets_[id];
    const std::span<uint8_t> bytes = network_.packets_.Assemble(id, lent_);
    if (packet.spoiled) network_.impairer_.Corrupt(bytes);
    frames[lent_] = {bytes, time, packet.port};
  }
  return lent_;
}

void VirtualHost::Release() {
  for (size_t i = 0; i < lent_; ++i) network_.packets_.Remove(inbox_[i].packet);
  inbox_.erase(inbox_.begin(), inbox_.begin() + lent_);
  lent_ = 0;
}

TxRoom VirtualHost::Room(NextHop /*next_hop*/, Nanos now) {
  now = network_.WithinWindow(now);
  const HostPorts::Space space = ports_.SpaceAt(now);
  TxRoom room{space.bytes, space.ports, space.next_opening};
  for (uint32_t port = 0; network_.options_.lossless && ports_.Has(port); ++port) {
    if (!HasPort(room.ports, port) || !network_.Paused(ports_.uplink(port))) continue;
    room.ports &= ~(PortMask{1} << port);
    if (!network_.Deadlocked()) room.retry_at = std::min(room.retry_at, now + kPauseCheck);
  }
  if (room.ports == 0) room.bytes = 0;
  return room;
}

size_t VirtualHost::Transmit(std::span<TxFrame> frames, Nanos now) {
  size_t dropped = 0;
  for (TxFrame& frame : frames) dropped += Send(frame, network_.WithinWindow(now)) ? 0 : 1;
  return dropped;
}

bool VirtualHost::Send(TxFrame& frame, Nanos now) {
  if (!ports_.Has(frame.port)) return false;
  if (frame.next_hop == kMulticastHop) {
    WriteMulticastMacs(frame, host_);
    return network_.Multicast(host_, ports_.uplink(frame.port), frame, now);
  }
  HostMacs(host_, frame.next_hop).Write(frame.header.data(), frame.port);
  return network_.Send(host_, ports_.uplink(frame.port), frame, now);
}

Nanos VirtualHost::PrepareToWait(Nanos now) {
  return next_arrival() != kNever ? now : network_.NextEvent();
}

}  // namespace spraynic
