#include "drivers/local/local_driver.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "absl/strings/str_cat.h"
#include "drivers/fabric_host.h"
#include "drivers/local/courier.h"
#include "drivers/local/inbox.h"
#include "drivers/local/local_fabric.h"
#include "drivers/local/membership_watch.h"
#include "drivers/local/outbox.h"
#include "drivers/local/share.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/random.h"
#include "lib/base/status.h"
#include "lib/fabric/host_ports.h"

namespace spraynic {
namespace {

constexpr Nanos kHostDelay = 20 * kMicrosecond;
constexpr Nanos kFullRingRetry = 10 * kMicrosecond;
// Flush has no fence, which would make the sender wait for every line that it has just written. So
// it can miss a doorbell armed in the same instant, while the receiver misses its frames. The
// receiver therefore looks once more, this long after arming, before it sleeps for good.
constexpr Nanos kArmingTime = 200 * kMicrosecond;

DriverInfo LocalInfo(const LocalFabric& fabric) {
  const uint32_t host = fabric.self().host;
  DriverInfo info = FabricHostInfo(fabric.config(), fabric.topology(), host,
                                   absl::StrCat("host ", host, " of fabric ", fabric.name()));
  info.gbps = std::min(info.gbps, kSoftwareGbps);
  info.host_delay = kHostDelay;
  if (const std::optional<SwitchWiring>& wiring = fabric.wiring()) {
    info.description = absl::StrCat("fabric ", fabric.name(), ", behind a switch");
    info.addresses = wiring->AddressesOf(host);
    info.max_frame_size = wiring->place.max_frame_size;
    info.gbps = std::min(info.gbps, wiring->gbps);
    info.host_delay += wiring->host_delay;
    info.has_outages = true;
    info.source_routed = wiring->place.source_routed;
  }
  NarrowToShare(info, fabric.self().share);
  return info;
}

class LocalDriver final : public Driver {
 public:
  LocalDriver(std::unique_ptr<LocalFabric> fabric, uint64_t seed)
      : fabric_(std::move(fabric)),
        host_(fabric_->self().host),
        info_(LocalInfo(*fabric_)),
        wired_(fabric_->wiring().has_value()),
        doorbell_(fabric_->seat(fabric_->self().id).doorbell),
        ports_(fabric_->config(), fabric_->topology(), fabric_->state(), host_),
        outbox_(*fabric_, fabric_->own_counters().fabric),
        inbox_(*fabric_, fabric_->own_counters().fabric),
        courier_(*fabric_, ports_, outbox_, kHostDelay, seed) {}

  const DriverInfo& info() const override { return info_; }
  MacAddress PortMac(int port) const override { return HostMac(host_, port); }

  Route RouteTo(const IpAddress& destination, uint32_t qpn) override {
    if (destination.is_multicast()) return {.next_hop = kMulticastHop};
    if (wired_) return RouteBySwitch(destination, qpn);
    Route route = fabric_->topology().RouteBetween(host_, HostOf(destination));
    route.next_hop = HopTo(route.next_hop, ShareOf(qpn));
    return route;
  }

  PortMask LivePorts(Nanos /*now*/) override { return ports_.Live(); }

  size_t Receive(std::span<RxFrame> frames, Nanos now) override {
    FollowMembership(now);
    return inbox_.Receive(frames, now);
  }
  void Release() override { inbox_.Release(); }

  TxRoom Room(NextHop next_hop, Nanos now) override {
    FollowMembership(now);
    const uint32_t in_ring =
        IsForMany(next_hop) ? LeastRoom(next_hop, now) : outbox_.RoomFor(next_hop, now);
    if (in_ring == 0) return {.retry_at = now + kFullRingRetry};
    const HostPorts::Space space = ports_.SpaceAt(now);
    return {std::min(in_ring, space.bytes), space.ports, space.next_opening};
  }

  uint32_t Backlog(NextHop next_hop, Nanos now) override {
    return IsForMany(next_hop) ? 0 : outbox_.BacklogTo(next_hop, now);
  }

  size_t Transmit(std::span<TxFrame> frames, Nanos now) override {
    FollowMembership(now);
    return courier_.Carry(frames, now);
  }
  void Flush() override { outbox_.Flush(); }
  std::vector<SendRing> SendRings() override { return outbox_.Rings(); }

  Nanos PrepareToWait(Nanos now) override {
    if (!doorbell_.Arm()) trusted_from_ = now + kArmingTime;
    FollowMembership(now);
    return std::min(inbox_.NextWork(now), now < trusted_from_ ? trusted_from_ : kNever);
  }

  void Wait(Nanos until) override {
    if (!interrupted_) doorbell_.Wait(until);
    interrupted_ = false;
  }

  void Interrupt() override {
    interrupted_ = true;
    doorbell_.Ring();
  }

 private:
  void FollowMembership(Nanos now) { watch_.Follow(*fabric_, outbox_, inbox_, now); }

  // Programs that share a host reach each other directly.
  Route RouteBySwitch(const IpAddress& destination, uint32_t qpn) const {
    Route route = fabric_->topology().RouteBetween(host_, fabric_->wiring()->HostOf(destination));
    const bool own = std::ranges::count(info_.addresses, destination) != 0;
    route.next_hop = own ? HopTo(host_, ShareOf(qpn)) : HopTo(kSwitchHost, 0);
    return route;
  }

  uint32_t LeastRoom(NextHop many, Nanos now) {
    uint32_t least = kRingBytes;
    for (const Member& member : outbox_.MembersBehind(many)) {
      least = std::min(least, outbox_.RoomFor(HopTo(member.host, member.share), now));
    }
    return least;
  }

  const std::unique_ptr<LocalFabric> fabric_;
  const uint32_t host_;
  const DriverInfo info_;
  const bool wired_;
  Doorbell& doorbell_;
  const HostPorts ports_;
  Outbox outbox_;
  Inbox inbox_;
  Courier courier_;
  MembershipWatch watch_;

  Nanos trusted_from_ = 0;  // When the armed doorbell can be relied on.
  std::atomic<bool> interrupted_{false};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Driver>> AttachToLocalFabric(absl::string_view name,
                                                            std::optional<int> host) {
  ASSIGN_OR_RETURN(std::unique_ptr<LocalFabric> fabric, LocalFabric::Join(name, host));
  if (fabric->wiring() && fabric->MemberAt(kSwitchHost, 0) == 0) {
    LogWarning(absl::StrCat("the switch of fabric '", fabric->name(), "' is not running"));
  }
  const uint64_t seed = MixBits(fabric->self().id) + MonotonicNow();
  return std::make_unique<LocalDriver>(std::move(fabric), seed);
}

}  // namespace spraynic
