// The ethdev module: a Driver on DPDK ports.
#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "drivers/ethdev/address_plan.h"
#include "drivers/ethdev/ethdev.h"
#include "drivers/ethdev/neighbors.h"
#include "drivers/ethdev/port.h"
#include "drivers/ethdev/sleeper.h"
#include "drivers/ethdev/tx_queue.h"
#include "drivers/module.h"
#include "drivers/multicast_mac.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"
#include "lib/fabric/frame_view.h"
#include "lib/wire/envelope.h"
#include "lib/wire/roce_packet.h"

namespace spraynic::ethdev {
namespace {

using Ports = std::vector<std::unique_ptr<Port>>;

constexpr NextHop kSelf = ~NextHop{0};
constexpr NextHop kGroup = kSelf - 1;
// Small enough that a burst is still in the cache when the NIC reads it.
constexpr size_t kReceiveBurst = 16;
// Even in the smallest frames, this fits in a queue.
constexpr uint32_t kRoomBytes = 64 * 1024;
constexpr size_t kLoopbackFullAt = 64;
constexpr Nanos kRetryInterval = 5 * kMicrosecond;

// A port with no descriptor is polled after naps of this fraction of the time it has been idle.
constexpr int kIdleTimePerNap = 8;
constexpr Nanos kShortestNap = 20 * kMicrosecond;
constexpr Nanos kLongestNap = 10 * kMillisecond;
// No descriptor tells of a link's return.
constexpr Nanos kLongestSleep = 100 * kMillisecond;

DriverInfo Describe(const Ports& ports, const AddressPlan& plan) {
  DriverInfo info{.addresses = plan.addresses(),
                  .mac = ports[0]->traits().mac,
                  .port_count = static_cast<int>(ports.size()),
                  .trims = plan.trims(),
                  .source_routed = plan.source_routed()};
  double software_gbps = 0;
  for (const auto& port : ports) {
    const PortTraits& traits = port->traits();
    absl::StrAppend(&info.description, info.description.empty() ? "" : " + ", traits.name);
    info.max_frame_size = std::min(info.max_frame_size, traits.max_frame_size);
    info.host_delay = std::max(info.host_delay, traits.host_delay);
    // One core drives all the software ports, so their speeds do not add up.
    if (traits.is_software) {
      software_gbps = std::max(software_gbps, traits.gbps);
    } else {
      info.gbps += traits.gbps;
    }
  }
  info.gbps += software_gbps;
  return info;
}

std::vector<int> DescriptorsOf(const Ports& ports) {
  std::vector<int> all;
  for (const auto& port : ports) {
    all.insert(all.end(), port->traits().descriptors.begin(), port->traits().descriptors.end());
  }
  return all;
}

Bytes BytesOf(const rte_mbuf* mbuf) {
  return {rte_pktmbuf_mtod(mbuf, const uint8_t*), mbuf->data_len};
}

bool IsRoceMulticast(const Envelope& envelope) {
  return envelope.destination.is_multicast() && envelope.udp_payload.size() >= roce::Bth::kSize &&
         roce::Bth::Read(envelope.udp_payload.data()).qpn == roce::kMulticastQpn;
}

class EthdevDriver final : public Driver {
 public:
  EthdevDriver(Ports ports, AddressPlan plan)
      : ports_(std::move(ports)),
        plan_(std::move(plan)),
        info_(Describe(ports_, plan_)),
        sleeper_(DescriptorsOf(ports_)) {
    for (const auto& port : ports_) {
      queues_.push_back(std::make_unique<TxQueue>(*port));
      must_poll_ |= port->traits().descriptors.empty();
    }
  }

  ~EthdevDriver() override { Flush(); }

  const DriverInfo& info() const override { return info_; }
  MacAddress PortMac(int port) const override { return ports_[port]->traits().mac; }

  Route RouteTo(const IpAddress& destination, uint32_t /*qpn*/) override {
    // Traffic is about to start, so naps begin again from the shortest.
    last_busy_ = MonotonicNow();
    sleeper_.Interrupt();
    if (destination.is_multicast()) return {.next_hop = kGroup};
    Route route = plan_.RouteTo(destination);
    route.next_hop = plan_.IsOwn(destination) ? kSelf : neighbors_.Add(destination);
    return route;
  }

  PortMask LivePorts(Nanos now) override {
    PortMask live = 0;
    for (size_t port = 0; port < ports_.size(); ++port) {
      if (ports_[port]->HasLink(now)) {
        live |= PortMask{1} << port;
      } else {
        queues_[port]->Drain(now);  // What was meant for one peer is not kept for the next.
      }
    }
    return live;
  }

  size_t Receive(std::span<RxFrame> frames, Nanos now) override {
    now_ = now;
    UnblockedPorts();
    if (arrived_.empty()) Fetch();
    lent_ = std::min(frames.size(), arrived_.size());
    for (size_t i = 0; i < lent_; ++i) {
      frames[i] = {.bytes = BytesOf(arrived_[i].mbuf), .arrival = now, .port = arrived_[i].port};
    }
    return lent_;
  }

  void Release() override {
    for (size_t i = 0; i < lent_; ++i) rte_pktmbuf_free(arrived_[i].mbuf);
    arrived_.erase(arrived_.begin(), arrived_.begin() + std::exchange(lent_, 0));
  }

  TxRoom Room(NextHop next_hop, Nanos now) override {
    now_ = now;
    PortMask ports = 0;
    if (next_hop != kSelf) {
      ports = UnblockedPorts();
      // A dead port always has room, and must not draw the traffic of live ones that are full.
      if (const PortMask live = LivePorts(now); live != 0) ports &= live;
    } else {
      ports = FirstPorts(info_.port_count);
    }
    if (next_hop >= kGroup && looped_.size() >= kLoopbackFullAt) ports = 0;
    if (ports == 0) return {.retry_at = now + kRetryInterval};
    return {.bytes = kRoomBytes, .ports = ports};
  }

  size_t Transmit(std::span<TxFrame> frames, Nanos now) override {
    now_ = last_busy_ = now;
    size_t dropped = 0;
    for (TxFrame& frame : frames) dropped += Send(frame) ? 0 : 1;
    for (const auto& queue : queues_) queue->Settle(now);
    return dropped;
  }

  void Flush() override {
    for (const auto& queue : queues_) queue->Drain(now_);
  }

  Nanos PrepareToWait(Nanos now) override {
    now_ = now;
    const bool blocked = UnblockedPorts() != FirstPorts(info_.port_count);
    if (arrived_.empty()) Fetch();
    if (!arrived_.empty()) return now;
    if (!must_poll_ && !blocked) return now + kLongestSleep;
    return now + std::clamp((now - last_busy_) / kIdleTimePerNap, kShortestNap, kLongestNap);
  }

  void Wait(Nanos until) override { sleeper_.SleepUntil(until); }
  void Interrupt() override { sleeper_.Interrupt(); }

 private:
  // Any that are left at the end go with their pool.
  struct Arrival {
    rte_mbuf* mbuf;
    uint8_t port;
  };

  // Retries the others first.
  PortMask UnblockedPorts() {
    PortMask unblocked = 0;
    for (size_t port = 0; port < queues_.size(); ++port) {
      TxQueue& queue = *queues_[port];
      if (queue.blocked()) queue.Drain(now_);
      unblocked |= PortMask{!queue.blocked()} << port;
    }
    return unblocked;
  }

  bool Send(TxFrame& frame) {
    if (frame.port >= ports_.size() || frame.size() > info_.max_frame_size) return false;
    Port& port = *ports_[frame.port];
    const MacAddress& own = port.traits().mac;
    StoreRaw(&frame.header[ethernet::kSource], own);
    if (frame.next_hop == kSelf) {
      StoreRaw(&frame.header[ethernet::kDestination], own);
      return LoopBack(frame);
    }
    if (frame.next_hop == kGroup) [[unlikely]] {
      StoreRaw(&frame.header[ethernet::kDestination],
               MulticastMac(DestinationOf(FrameView::Of(frame))));
      LoopBack(frame);  // No switch returns a frame to the port that it came from.
    } else {
      StoreRaw(&frame.header[ethernet::kDestination], neighbors_.MacOf(frame.next_hop, frame.port));
    }
    return port.HasLink(now_) && queues_[frame.port]->Push(frame, now_);
  }

  bool LoopBack(const TxFrame& frame) {
    if (looped_.size() == kMaxQueuedFrames) return false;
    rte_mbuf* mbuf = CopyFrame(frame, ports_[frame.port]->pool());
    if (mbuf == nullptr) return false;
    if (looped_.empty()) sleeper_.Interrupt();
    looped_.push_back({mbuf, frame.port});
    return true;
  }

  // Takes a burst from every source, so that none can starve another.
  void Fetch() {
    for (size_t i = 0; i < kReceiveBurst && !looped_.empty(); ++i) {
      arrived_.push_back(looped_.front());
      looped_.pop_front();
    }
    std::array<rte_mbuf*, kReceiveBurst> burst;
    for (size_t port = 0; port < ports_.size(); ++port) {
      const size_t count = ports_[port]->Receive(burst);
      const bool shared = ports_[port]->traits().sees_host_traffic;
      for (rte_mbuf* mbuf : std::span(burst).first(count)) {
        if (shared && BelongsToHost(BytesOf(mbuf))) {
          rte_pktmbuf_free(mbuf);
          continue;
        }
        neighbors_.Observe(BytesOf(mbuf), port);
        arrived_.push_back({mbuf, static_cast<uint8_t>(port)});
      }
    }
    if (!arrived_.empty()) last_busy_ = now_;
  }

  // Such frames are not the NIC's to count or capture.
  bool BelongsToHost(Bytes frame) const {
    Envelope envelope;
    const ParseResult result = ParseEnvelope(frame, envelope);
    return result == ParseResult::kOtherProtocol ||
           (result == ParseResult::kOk && !plan_.IsOwn(envelope.destination) &&
            !IsRoceMulticast(envelope));
  }

  const Ports ports_;
  const AddressPlan plan_;
  const DriverInfo info_;
  const Sleeper sleeper_;
  std::vector<std::unique_ptr<TxQueue>> queues_;
  Neighbors neighbors_;
  std::deque<Arrival> looped_;
  std::vector<Arrival> arrived_;
  size_t lent_ = 0;  // How many of `arrived_` the NIC is reading.
  bool must_poll_ = false;
  Nanos now_ = 0;
  Nanos last_busy_ = 0;
};

absl::StatusOr<std::unique_ptr<Driver>> Open(const EthdevOptions& options) {
  ASSIGN_OR_RETURN(std::vector<Subnet> subnets, Subnet::ParseList(options.address));
  ASSIGN_OR_RETURN(Ports ports, Port::OpenAll(options.ports, options.eal_args));
  ASSIGN_OR_RETURN(AddressPlan plan,
                   AddressPlan::Make(std::move(subnets), options.topology, ports.size()));
  return std::make_unique<EthdevDriver>(std::move(ports), std::move(plan));
}

}  // namespace

SPRAYNIC_MODULE_ENTRY(Open);

}  // namespace spraynic::ethdev
