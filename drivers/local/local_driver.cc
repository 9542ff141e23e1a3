#include "drivers/local/local_driver.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "drivers/fabric_host.h"
#include "drivers/local/inbox.h"
#include "drivers/local/local_fabric.h"
#include "drivers/local/membership_watch.h"
#include "drivers/local/outbox.h"
#include "drivers/local/share.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/base/status.h"
#include "lib/fabric/forwarder.h"
#include "lib/fabric/host_ports.h"
#include "lib/fabric/impairer.h"

namespace spraynic {
namespace {

constexpr Nanos kHostDelay = 20 * kMicrosecond;
constexpr Nanos kFullRingRetry = 10 * kMicrosecond;
// Flush has no fence, which would make the sender wait for every line that it has just written. So
// it can miss a doorbell armed in the same instant, while the receiver misses its frames. The
// receiver therefore looks once more, this long after arming, before it sleeps for good.
constexpr Nanos kArmingTime = 200 * kMicrosecond;
constexpr size_t kBurst = 32;
// A shorter payload gains less from starting on a cache line than the padding would cost.
constexpr uint32_t kAlignedPayloadSize = 512;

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

// Writes what the switches left of a frame.
[[gnu::always_inline]] inline void WriteAsForwarded(TxFrame& frame, FrameView& view,
                                                    uint32_t header_crc, uint8_t* out) {
  const bool trimmed = view.size == view.header_size;
  if (trimmed) [[unlikely]] {
    // What is left of a sealed frame is of no use, and has not been encrypted.
    if (frame.sealed()) std::fill(&frame.header[frame.envelope_size()], frame.header.end(), 0);
    std::memcpy(out, view.bytes, view.size);
    return;
  }
  if (const size_t unwrapped = view.bytes - frame.header.data(); unwrapped != 0) [[unlikely]] {
    std::memmove(frame.header.data(), view.bytes, view.header_size);
    view.bytes = frame.header.data();
    frame.header_size -= unwrapped;
    frame.ip_offset -= unwrapped;
  }
  frame.WriteTo(out, header_crc);
}

class LocalDriver final : public Driver {
 public:
  LocalDriver(std::unique_ptr<LocalFabric> fabric, const FabricConfig& config, uint64_t seed)
      : fabric_(std::move(fabric)),
        host_(fabric_->self().host),
        info_(LocalInfo(*fabric_)),
        shaped_(config.shaped()),
        wired_(fabric_->wiring().has_value()),
        counters_(fabric_->CountersOf(SeatOf(fabric_->self().id))),
        doorbell_(fabric_->seat(fabric_->self().id).doorbell),
        ports_(config, fabric_->topology(), fabric_->state(), host_),
        forwarder_(config, fabric_->topology(), fabric_->state(), counters_.fabric,
                   counters_.switches, MixBits(seed), kHostDelay),
        impairer_(config.dscp, counters_.fabric, MixBits(seed + 1)),
        outbox_(*fabric_, counters_.fabric),
        inbox_(*fabric_, counters_.fabric) {}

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

  size_t Transmit(std::span<TxFrame> frames, Nanos now) override {
    FollowMembership(now);
    refused_ = 0;
    for (size_t done = 0; done < frames.size(); done += kBurst) {
      const std::span<TxFrame> burst = frames.subspan(done, std::min(kBurst, frames.size() - done));
      wired_ ? TransmitBurst<Cast::kWired>(burst, now) : TransmitBurst<Cast::kUnicast>(burst, now);
    }
    return std::min(refused_, frames.size());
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
  // A wired frame crosses only its host's link.
  enum class Cast : uint8_t { kUnicast, kMulticast, kWired };

  // A frame at the end of its path.
  struct Walked {
    void EndAt(const Hop& hop, Nanos time) {
      arrival = time;
      member = HopTo(hop.node, ShareIn(frame->next_hop));
      port = hop.port;
    }

    TxFrame* frame;
    FrameView view;
    Nanos arrival;
    uint32_t header_crc;
    NextHop member;
    uint8_t port;
  };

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

  // All frames are walked before any is copied, so that the switches' narrow stores to a header
  // have drained by the time that wide loads read it.
  template <Cast kCast>
  [[gnu::noinline]] void TransmitBurst(std::span<TxFrame> frames, Nanos now) {
    std::array<Walked, kBurst> walked;
    Walked* end = walked.data();
    const bool clear = kCast == Cast::kUnicast && forwarder_.IsClear();
    for (TxFrame& frame : frames) {
      if (IsForMany(frame.next_hop)) [[unlikely]] {
        DeliverAll({walked.data(), std::exchange(end, walked.data())});
        TransmitCopies(frame, now);
      } else if (Walk<kCast>(frame, clear, now, *end)) [[likely]] {
        ++end;
      }
    }
    DeliverAll({walked.data(), end});
  }

  [[gnu::noinline]] void TransmitCopies(const TxFrame& frame, Nanos now) {
    const std::span<const Member> members = outbox_.MembersBehind(frame.next_hop);
    // The copy for an empty host is still sent, to be counted where it is lost.
    if (members.empty()) TransmitCopy(frame, HopTo(HostIn(frame.next_hop), 0), now);
    for (const Member& each : members) TransmitCopy(frame, HopTo(each.host, each.share), now);
  }

  void TransmitCopy(const TxFrame& frame, NextHop member, Nanos now) {
    TxFrame copy = frame;
    copy.next_hop = member;
    Walked walked;
    const bool arrived = wired_ ? Walk<Cast::kWired>(copy, false, now, walked)
                         : frame.next_hop == kMulticastHop
                             ? Walk<Cast::kMulticast>(copy, false, now, walked)
                             : Walk<Cast::kUnicast>(copy, false, now, walked);
    if (arrived) DeliverAll({&walked, 1});
  }

  // False if the frame is lost. See Forwarder::IsClear.
  template <Cast kCast>
  [[gnu::always_inline]] bool Walk(TxFrame& frame, bool clear, Nanos now, Walked& walked) {
    walked.frame = &frame;
    walked.header_crc = frame.HeaderCrc();
    __builtin_prefetch(frame.payload);  // For its page, more than its first bytes.
    const FrameView view = FrameView::Of(frame);
    const uint32_t port = frame.port;
    walked.view = view;
    if constexpr (kCast == Cast::kMulticast) {
      WriteMulticastMacs(frame, host_);
    } else {
      WriteHostMacs(frame.header.data(), host_, HostIn(frame.next_hop), port);
    }
    if (!clear || !ports_.Has(port) || !Forwarder::HasUsids(view)) {
      return WalkFromHost<kCast>(now, walked);
    }
    const Hop hop = forwarder_.FollowUsids(ports_.uplink(port), view);
    if (hop.place == Hop::kSwitch) [[unlikely]]
      return WalkOn<kCast>(hop, now, walked);
    walked.EndAt(hop, now);
    return true;
  }

  template <Cast kCast>
  [[gnu::noinline, gnu::flatten]] bool WalkFromHost(Nanos now, Walked& walked) {
    const uint32_t port = walked.frame->port;
    Hop hop;
    if (ports_.Has(port)) hop = forwarder_.Enter(ports_.uplink(port), walked.view, ToTicks(now));
    if (hop.place == Hop::kDropped) ++refused_;
    return WalkOn<kCast>(hop, now, walked);
  }

  // Every queue on the path is consulted as of the moment that the frame left its host. Booking
  // each for the frame's later arrival would hold up frames that are walked after it but get there
  // first.
  template <Cast kCast>
  bool WalkOn(Hop hop, Nanos now, Walked& walked) {
    const TxFrame& frame = *walked.frame;
    const uint32_t destination = HostIn(frame.next_hop);
    const Ticks departure = ToTicks(now) + hop.delay;
    Ticks arrival = departure;
    if (kCast == Cast::kWired && hop.place == Hop::kSwitch)
      hop = {Hop::kHost, frame.port, destination};
    while (hop.place == Hop::kSwitch) {
      hop = kCast == Cast::kMulticast
                ? forwarder_.ForwardCopy(hop.node, walked.view, destination, departure)
                : forwarder_.Forward(hop.node, walked.view, departure);
      arrival += hop.delay;
    }
    walked.EndAt(hop, shaped_ ? CeilToNanos(arrival) : now);
    return hop.place == Hop::kHost;
  }

  [[gnu::noinline]] void DeliverAll(std::span<Walked> walked) {
    if (fabric_->state().impaired()) {
      const Impairments impairments = fabric_->state().impairments();
      for (Walked& each : walked) DeliverImpaired(each, impairments);
    } else {
      for (Walked& each : walked) Deliver(each, shaped_);
    }
  }

  [[gnu::noinline]] void DeliverImpaired(Walked& walked, const Impairments& impairments) {
    const Fate fate = impairer_.Decide(impairments, walked.view);
    if (fate.lost) return;
    walked.arrival += fate.extra_delay;
    const bool delayed = shaped_ || fate.extra_delay > 0;
    uint8_t* written = Deliver(walked, delayed);
    if (written == nullptr) return;
    if (uint8_t* copy = fate.duplicated ? Reserve(walked, delayed) : nullptr) {
      std::memcpy(copy, written, walked.view.size);
    }
    if (fate.corrupted) impairer_.Corrupt({written, walked.view.size});
  }

  // Returns the frame in its ring, or null if it was dropped.
  [[gnu::always_inline]] uint8_t* Deliver(Walked& walked, bool delayed) {
    uint8_t* place = Reserve(walked, delayed);
    if (place != nullptr) WriteAsForwarded(*walked.frame, walked.view, walked.header_crc, place);
    return place;
  }

  [[gnu::always_inline]] uint8_t* Reserve(const Walked& walked, bool delayed) {
    const TxFrame& frame = *walked.frame;
    const Ring::Entry entry{.arrival = walked.arrival,
                            .size = static_cast<uint16_t>(walked.view.size),
                            .port = walked.port,
                            .delayed = delayed};
    uint32_t aligned_byte = frame.payload_size >= kAlignedPayloadSize ? walked.view.header_size : 0;
    if (frame.sealed() && aligned_byte != 0) [[unlikely]] {
      aligned_byte = frame.envelope_size() + Sealer::kHeaderSize;
    }
    uint8_t* place = outbox_.Append(walked.member, entry, aligned_byte);
    if (place == nullptr) ++refused_;
    return place;
  }

  const std::unique_ptr<LocalFabric> fabric_;
  const uint32_t host_;
  const DriverInfo info_;
  const bool shaped_;
  const bool wired_;
  const SeatCounters counters_;
  Doorbell& doorbell_;
  const HostPorts ports_;
  Forwarder forwarder_;
  Impairer impairer_;
  Outbox outbox_;
  Inbox inbox_;
  MembershipWatch watch_;

  size_t refused_ = 0;      // For want of a port or of ring space, during this Transmit.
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
  const FabricConfig config = fabric->config();
  const uint64_t seed = MixBits(fabric->self().id) + MonotonicNow();
  return std::make_unique<LocalDriver>(std::move(fabric), config, seed);
}

}  // namespace spraynic
