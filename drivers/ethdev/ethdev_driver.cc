// The ethdev module: a Driver on one queue of each of some DPDK ports.
#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "drivers/ethdev/ethdev.h"
#include "drivers/ethdev/lane.h"
#include "drivers/ethdev/wiring.h"
#include "drivers/module.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"
#include "lib/fabric/frame_view.h"
#include "lib/wire/envelope.h"
#include "lib/wire/multicast_mac.h"

namespace spraynic::ethdev {
namespace {

constexpr NextHop kSelf = ~NextHop{0};
constexpr NextHop kGroup = kSelf - 1;
// The NIC never says that it has done with a next hop, and asks for one for any address that it
// answers. So only this many destinations get their own. The rest share this one, are looked up for
// each frame, and are forgotten when there are too many.
constexpr NextHop kUnlisted = 1 << 16;
constexpr size_t kMostUnlisted = 1 << 14;
// A whole turn. Even in frames of the smallest MTU, it fits in a queue.
constexpr uint32_t kRoomBytes = 128 << 10;
constexpr size_t kLoopbackFullAt = 64;
constexpr Nanos kRetryInterval = 5 * kMicrosecond;
constexpr Nanos kNeighborRetryInterval = 200 * kMicrosecond;
// How often a new use of a destination looks again at routes and neighbours.
constexpr Nanos kAimInterval = kSecond;

constexpr Nanos kLongestNap = 10 * kMillisecond;
// No descriptor tells of a link's return.
constexpr Nanos kLongestSleep = 100 * kMillisecond;

IpAddress InnerDestinationOf(const TxFrame& frame) {
  const uint8_t* ip = &frame.header[frame.ip_offset];
  return IpVersionOf(ip) == 4 ? IpAddress::FromV4(Load32(ip + ipv4::kDestination))
                              : IpAddress::FromV6(ip + ipv6::kDestination);
}

class EthdevDriver final : public Driver {
 public:
  EthdevDriver(std::shared_ptr<const Wiring> wiring, int queue)
      : wiring_(std::move(wiring)),
        queue_(queue),
        info_(wiring_->Describe(queue)),
        exchange_(*wiring_->exchanges[queue]) {
    for (int plane = 0; plane < info_.port_count; ++plane) {
      lanes_.push_back(std::make_unique<Lane>(*wiring_, plane, queue));
      must_poll_ |= lanes_.back()->traits().descriptors.empty();
    }
  }

  ~EthdevDriver() override { Flush(); }

  const DriverInfo& info() const override { return info_; }
  MacAddress PortMac(int port) const override { return lanes_[port]->traits().mac; }

  Route RouteTo(const IpAddress& destination, uint32_t /*qpn*/) override {
    // Traffic is about to start, so naps begin again from the shortest.
    now_ = MonotonicNow();
    if (NapAfter(now_ - std::exchange(last_busy_, now_), kLongestNap) > kShortestNap) Interrupt();
    if (destination.is_multicast()) return {.next_hop = kGroup};
    Route route = wiring_->plan.RouteTo(destination);
    route.next_hop =
        wiring_->plan.IsOwn(destination) ? kSelf : std::min(Aim(destination), kUnlisted);
    return route;
  }

  PortMask LivePorts(Nanos now) override {
    return LanesWhere([&](Lane& lane) { return lane.CheckLink(now); });
  }

  size_t Receive(std::span<RxFrame> frames, Nanos now) override {
    now_ = now;
    LanesWithRoom();
    if (arrived_.empty()) Fetch();
    lent_ = std::min(frames.size(), arrived_.size());
    for (size_t i = 0; i < lent_; ++i) {
      frames[i] = {.bytes = BytesOf(arrived_[i].mbuf), .arrival = now, .port = arrived_[i].port};
    }
    return lent_;
  }

  void Release() override {
    for (size_t i = 0; i < lent_; ++i) exchange_.Free(arrived_[i]);
    arrived_.erase(arrived_.begin(), arrived_.begin() + std::exchange(lent_, 0));
    exchange_.Publish();
  }

  TxRoom Room(NextHop next_hop, Nanos now) override {
    now_ = now;
    PortMask ports = FirstPorts(info_.port_count);
    if (next_hop < kUnlisted) {
      ports = LanesWhere([&](Lane& lane) { return lane.Reaches(next_hop, now); });
    }
    if (next_hop != kSelf) {
      // A dead port always has room, and must not draw the traffic of live ones that are full.
      if (const PortMask live = LivePorts(now); live != 0) ports &= live;
      if (ports == 0) return {.retry_at = now + kNeighborRetryInterval};
      ports &= LanesWithRoom();
    }
    if (next_hop >= kGroup && looped_.size() >= kLoopbackFullAt) ports = 0;
    if (ports == 0) return {.retry_at = now + kRetryInterval};
    return {.bytes = kRoomBytes, .ports = ports};
  }

  size_t Transmit(std::span<TxFrame> frames, Nanos now) override {
    now_ = last_busy_ = now;
    size_t dropped = 0;
    while (!frames.empty()) {
      const TxFrame& first = frames.front();
      const auto end = std::find_if(frames.begin() + 1, frames.end(), [&](const TxFrame& frame) {
        return frame.port != first.port || !frame.HasShapeOf(first);
      });
      dropped += Send({frames.begin(), end});
      frames = {end, frames.end()};
    }
    for (const auto& lane : lanes_) lane->Settle(now);
    return dropped;
  }

  void Flush() override {
    for (const auto& lane : lanes_) lane->Flush(now_);
    if (sleeps_long_ && HasBacklog()) {
      sleeps_long_ = false;
      Interrupt();
    }
  }

  Nanos PrepareToWait(Nanos now) override {
    now_ = now;
    LivePorts(now);
    LanesWithRoom();
    exchange_.ExpectToSleep();
    if (!arrived_.empty() || Fetch()) return now;
    sleeps_long_ = !must_poll_ && !HasBacklog();
    if (sleeps_long_) return now + kLongestSleep;
    return now + NapAfter(now - last_busy_, kLongestNap);
  }

  void Wait(Nanos until) override { exchange_.sleeper().SleepUntil(until); }
  void Interrupt() override { exchange_.sleeper().Interrupt(); }

 private:
  struct Destination {
    NextHop next_hop;
    Nanos aim_at = 0;
  };

  template <typename Test>
  PortMask LanesWhere(Test test) {
    PortMask mask = 0;
    for (size_t i = 0; i < lanes_.size(); ++i) mask |= PortMask{test(*lanes_[i])} << i;
    return mask;
  }

  PortMask LanesWithRoom() {
    return LanesWhere([&](Lane& lane) { return lane.HasRoom(now_); });
  }

  bool HasBacklog() {
    return exchange_.congested() || LanesWhere([](Lane& lane) { return lane.has_backlog(); }) != 0;
  }

  NextHop Aim(const IpAddress& address) {
    if (destinations_.size() == kUnlisted + kMostUnlisted) {
      absl::erase_if(destinations_,
                     [](const auto& each) { return each.second.next_hop >= kUnlisted; });
      for (const auto& lane : lanes_) lane->ForgetFrom(kUnlisted);
    }
    const Destination fresh{.next_hop = static_cast<NextHop>(destinations_.size())};
    Destination& destination = destinations_.try_emplace(address, fresh).first->second;
    if (now_ >= destination.aim_at) {
      destination.aim_at = now_ + kAimInterval;
      for (const auto& lane : lanes_) lane->Aim(destination.next_hop, address, now_);
    }
    return destination.next_hop;
  }

  // Returns how many it dropped.
  size_t Send(Train train) {
    const TxFrame& first = train.front();
    if (first.port >= lanes_.size() || first.size() > info_.max_frame_size) return train.size();
    Lane& lane = *lanes_[first.port];
    const MacAddress own = lane.traits().mac;
    for (TxFrame& frame : train) StoreRaw(&frame.header[ethernet::kSource], own);
    if (first.next_hop < kUnlisted) return lane.SendToNeighbor(first.next_hop, train, now_);
    return std::ranges::count_if(train, [&](TxFrame& frame) { return !SendUnlisted(lane, frame); });
  }

  bool SendUnlisted(Lane& lane, TxFrame& frame) {
    if (frame.next_hop == kUnlisted) {
      return lane.SendToNeighbor(Aim(InnerDestinationOf(frame)), {&frame, 1}, now_) == 0;
    }
    if (frame.next_hop == kSelf) {
      StoreRaw(&frame.header[ethernet::kDestination], lane.traits().mac);
      return LoopBack(frame);
    }
    StoreRaw(&frame.header[ethernet::kDestination],
             MulticastMac(DestinationOf(FrameView::Of(frame))));
    LoopBack(frame);  // No switch returns a frame to the port that it came from.
    return lane.SendAsAddressed({&frame, 1}, now_) == 0;
  }

  bool LoopBack(const TxFrame& frame) {
    if (looped_.size() == kMaxQueuedFrames) return false;
    rte_mbuf* mbuf = CopyFrame(frame, lanes_[frame.port]->pool());
    if (mbuf == nullptr) return false;
    if (looped_.empty()) Interrupt();
    looped_.push_back({mbuf, frame.port, queue_});
    return true;
  }

  // Takes a burst from every source, so that none can starve another. False if all were empty.
  bool Fetch() {
    exchange_.Collect(arrived_);
    size_t fetched = arrived_.size();
    if (!exchange_.congested()) {
      for (size_t i = 0; i < info_.receive_burst && !looped_.empty(); ++i, ++fetched) {
        Sort(looped_.front());
        looped_.pop_front();
      }
      std::array<rte_mbuf*, DriverInfo::kLongestBurst> burst;
      for (int port = 0; port < info_.port_count; ++port) {
        const size_t count =
            lanes_[port]->Receive(std::span(burst).first(info_.receive_burst), now_);
        for (rte_mbuf* mbuf : std::span(burst).first(count)) {
          Sort({mbuf, static_cast<uint8_t>(port), queue_});
        }
        fetched += count;
      }
    }
    if (fetched == 0) return false;
    last_busy_ = now_;
    std::erase_if(arrived_, [this](const Arrival& arrival) { return ConsumeIfControl(arrival); });
    exchange_.Publish();
    return true;
  }

  // Gives a frame to the queues that it is for, which may be none.
  void Sort(const Arrival& arrival) {
    const std::optional<int> owner = OwnerOf(arrival);
    if (!owner) return rte_pktmbuf_free(arrival.mbuf);
    if (*owner == Steering::kEveryQueue) {
      for (int other = 0; other < wiring_->steering.queue_count(); ++other) {
        if (other == queue_) continue;
        rte_mbuf_refcnt_update(arrival.mbuf, 1);
        exchange_.Hand(other, arrival);
      }
    } else if (*owner != queue_) {
      return exchange_.Hand(*owner, arrival);
    }
    arrived_.push_back(arrival);
  }

  // Empty for the host's frames, which are not the NIC's to count or capture.
  std::optional<int> OwnerOf(const Arrival& arrival) const {
    const Steering& steering = wiring_->steering;
    const bool shared = lanes_[arrival.port]->traits().sees_host_traffic;
    if (!shared && steering.queue_count() == 1) return queue_;
    const Bytes frame = BytesOf(arrival.mbuf);
    if (neighbor::IsControl(frame)) return Steering::kEveryQueue;
    Envelope envelope;
    const ParseResult result = ParseEnvelope(frame, envelope);
    if (result == ParseResult::kOk && steering.IsOfATransport(envelope) &&
        (wiring_->plan.IsOwn(envelope.destination) || envelope.destination.is_multicast())) {
      return steering.OwnerOf(envelope, queue_);
    }
    if (shared && result != ParseResult::kMalformed) return std::nullopt;
    return queue_;
  }

  [[gnu::always_inline]] bool ConsumeIfControl(const Arrival& arrival) {
    Lane& lane = *lanes_[arrival.port];
    const Bytes frame = BytesOf(arrival.mbuf);
    if (!neighbor::IsControl(frame)) [[likely]] {
      lane.Overhear(frame);
      return false;
    }
    lane.OnControl(frame, /*answer=*/arrival.home == queue_, now_);
    exchange_.Free(arrival);
    return true;
  }

  const std::shared_ptr<const Wiring> wiring_;
  const uint8_t queue_;
  const DriverInfo info_;
  Exchange& exchange_;
  std::vector<std::unique_ptr<Lane>> lanes_;
  absl::flat_hash_map<IpAddress, Destination> destinations_;
  std::deque<Arrival> looped_;
  std::vector<Arrival> arrived_;
  size_t lent_ = 0;  // How many of `arrived_` the NIC is reading.
  bool must_poll_ = false;
  bool sleeps_long_ = false;  // The last sleep counted on a descriptor to end it.
  Nanos now_ = 0;
  Nanos last_busy_ = 0;
};

absl::StatusOr<std::vector<std::unique_ptr<Driver>>> Open(const EthdevOptions& options,
                                                          int queue_count) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const Wiring> wiring, Wiring::Open(options, queue_count));
  std::vector<std::unique_ptr<Driver>> drivers(queue_count);
  for (int queue = 0; queue < queue_count; ++queue) {
    drivers[queue] = std::make_unique<EthdevDriver>(wiring, queue);
  }
  return drivers;
}

}  // namespace

SPRAYNIC_MODULE_ENTRY(Open);

}  // namespace spraynic::ethdev
