#include "drivers/virtual_time/virtual_network.h"

#include <algorithm>
#include <deque>
#include <new>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "drivers/fabric_host.h"
#include "lib/base/status.h"
#include "lib/fabric/host_ports.h"

namespace spraynic {
namespace {

// The kernel supplies these pages on first touch, so a huge fabric costs only the links it uses.
void* AllocateZeros(size_t size) {
  void* memory = std::calloc(size, 1);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

}  // namespace

struct VirtualNetwork::Packet {
  std::span<uint8_t> bytes() const { return {view.bytes, view.size}; }

  std::vector<uint8_t> storage;
  FrameView view{};
  Hop next;
  Nanos arrival = 0;
  uint32_t copy_for = kNoHost;  // Where this copy of a multicast frame is going.
};

class VirtualNetwork::HostDriver final : public Driver {
 public:
  HostDriver(VirtualNetwork& network, uint32_t host)
      : network_(network),
        host_(host),
        info_(FabricHostInfo(network.config_, network.topology_, host,
                             absl::StrCat("host ", host, " in virtual time"))),
        ports_(network.config_, network.topology_, network.state_, host) {}

  const DriverInfo& info() const override { return info_; }
  MacAddress PortMac(int port) const override { return HostMac(host_, port); }

  Route RouteTo(const IpAddress& destination, uint32_t /*qpn*/) override {
    if (destination.is_multicast()) return {.next_hop = kMulticastHop};
    return network_.topology_.RouteBetween(host_, HostOf(destination));
  }

  PortMask LivePorts(Nanos /*now*/) override { return ports_.Live(); }

  size_t Receive(std::span<RxFrame> frames, Nanos /*now*/) override {
    lent_ = std::min(frames.size(), inbox_.size());
    for (size_t i = 0; i < lent_; ++i) {
      frames[i] = {inbox_[i]->bytes(), inbox_[i]->arrival, inbox_[i]->next.port};
    }
    return lent_;
  }

  void Release() override {
    for (; lent_ > 0; --lent_) {
      network_.Recycle(inbox_.front());
      inbox_.pop_front();
    }
  }

  TxRoom Room(NextHop /*next_hop*/, Nanos /*now*/) override {
    const HostPorts::Space space = ports_.SpaceAt(network_.now_);
    return {space.bytes, space.ports, space.next_opening};
  }

  size_t Transmit(std::span<TxFrame> frames, Nanos /*now*/) override {
    size_t dropped = 0;
    for (TxFrame& frame : frames) dropped += Send(frame) ? 0 : 1;
    return dropped;
  }

  void Flush() override {}

  // Nothing can happen while the caller waits, since only the caller moves time.
  Nanos PrepareToWait(Nanos now) override { return has_frames() ? now : network_.NextEvent(); }
  void Wait(Nanos /*until*/) override {}
  void Interrupt() override {}

  void Accept(Packet* packet) {
    inbox_.push_back(packet);
    if (!std::exchange(woken_, true)) network_.woken_hosts_.push_back(host_);
  }
  void ClearWoken() { woken_ = false; }
  bool has_frames() const { return inbox_.size() > lent_; }

 private:
  bool Send(TxFrame& frame) {
    if (!ports_.Has(frame.port)) return false;
    if (frame.next_hop == kMulticastHop) {
      WriteMulticastMacs(frame, host_);
      return network_.Multicast(host_, ports_.uplink(frame.port), frame);
    }
    WriteHostMacs(frame.header.data(), host_, frame.next_hop, frame.port);
    return network_.Send(host_, ports_.uplink(frame.port), frame);
  }

  VirtualNetwork& network_;
  const uint32_t host_;
  const DriverInfo info_;
  const HostPorts ports_;
  std::deque<Packet*> inbox_;
  size_t lent_ = 0;  // Frames at the front of the inbox that the NIC is reading.
  bool woken_ = false;
};

VirtualNetwork::VirtualNetwork(const FabricConfig& config, uint64_t seed)
    : config_(config),
      topology_(config),
      state_memory_(AllocateZeros(FabricState::SizeFor(config, topology_))),
      state_(topology_, state_memory_.get()),
      switch_traffic_(topology_.switches().size()),
      forwarder_(config, topology_, state_, counters_, switch_traffic_, MixBits(2 * seed)),
      impairer_(config.dscp, counters_, MixBits(2 * seed + 1)) {
  state_.SetImpairments(config.impairments);
}

VirtualNetwork::~VirtualNetwork() = default;

Driver& VirtualNetwork::Attach(int host) {
  if (static_cast<uint32_t>(host) >= topology_.host_count()) {
    throw std::out_of_range(
        absl::StrCat("there is no host ", host, "; choose from 0 to ", topology_.host_count() - 1));
  }
  std::unique_ptr<HostDriver>& driver = hosts_[host];
  if (driver == nullptr) driver = std::make_unique<HostDriver>(*this, host);
  return *driver;
}

void VirtualNetwork::AdvanceTo(Nanos time) {
  while (!events_.empty() && NextEvent() <= time) {
    const Event event = events_.top();
    events_.pop();
    Packet* packet = event.packet;
    if (packet->next.place == Hop::kHost) {
      Deliver(packet, event.time);
    } else {
      Carry(packet, Forward(*packet, event.time), event.time);
    }
    now_ = std::max(now_, CeilToNanos(event.time));
  }
  if (time != kNever) now_ = std::max(now_, time);
}

std::vector<int> VirtualNetwork::TakeWokenHosts() {
  for (const int host : woken_hosts_) hosts_[host]->ClearWoken();
  return std::exchange(woken_hosts_, {});
}

bool VirtualNetwork::HasFrames(int host) const {
  const auto found = hosts_.find(host);
  return found != hosts_.end() && found->second->has_frames();
}

absl::Status VirtualNetwork::SetUp(absl::string_view part, bool up) {
  ASSIGN_OR_RETURN(const Part found, topology_.FindPart(part));
  state_.SetUp(found, up);
  return absl::OkStatus();
}

// False if the frame did not get onto the host's link. The tap stands for a loss further on.
bool VirtualNetwork::Send(uint32_t host, const Channel& uplink, const TxFrame& frame,
                          uint32_t copy_for) {
  Packet* packet = NewPacket();
  packet->copy_for = copy_for;
  packet->storage.resize(frame.size());
  frame.WriteTo(packet->storage.data());
  packet->view = {packet->storage.data(), frame.header_size, frame.size()};
  if (tap_ && !tap_(host, frame.port, packet->bytes())) {
    Recycle(packet);
    return true;
  }
  return Carry(packet, forwarder_.Enter(uplink, packet->view, ToTicks(now_)), ToTicks(now_));
}

bool VirtualNetwork::Multicast(uint32_t host, const Channel& uplink, const TxFrame& frame) {
  std::vector<uint32_t> attached;
  attached.reserve(hosts_.size());
  for (const auto& [number, driver] : hosts_) attached.push_back(number);
  std::ranges::sort(attached);  // The map's order differs from run to run.
  bool sent = false;
  for (const uint32_t each : attached) sent |= Send(host, uplink, frame, each);
  return sent;
}

Hop VirtualNetwork::Forward(Packet& packet, Ticks now) {
  return packet.copy_for == kNoHost
             ? forwarder_.Forward(packet.next.node, packet.view, now)
             : forwarder_.ForwardCopy(packet.next.node, packet.view, packet.copy_for, now);
}

bool VirtualNetwork::Carry(Packet* packet, const Hop& hop, Ticks start) {
  packet->next = hop;
  if (hop.place == Hop::kDropped) {
    Recycle(packet);
  } else if (hop.place == Hop::kHost && state_.impaired()) {
    Impair(packet, start + hop.delay);
  } else {
    Schedule(packet, start + hop.delay);
  }
  return hop.place != Hop::kDropped;
}

void VirtualNetwork::Impair(Packet* packet, Ticks arrival) {
  const Fate fate = impairer_.Decide(state_.impairments(), packet->view);
  if (fate.lost) {
    Recycle(packet);
    return;
  }
  Schedule(packet, arrival + ToTicks(fate.extra_delay));
  if (fate.duplicated) {
    Packet* copy = NewPacket();
    *copy = *packet;
    copy->view.bytes = copy->storage.data() + (packet->view.bytes - packet->storage.data());
    Schedule(copy, arrival + ToTicks(fate.extra_delay));
  }
  if (fate.corrupted) impairer_.Corrupt(packet->bytes());
}

void VirtualNetwork::Deliver(Packet* packet, Ticks time) {
  const auto found = hosts_.find(packet->next.node);
  if (found == hosts_.end()) {
    counters_.Add(FabricCounter::kDropNoHost);
    Recycle(packet);
    return;
  }
  packet->arrival = CeilToNanos(time);
  found->second->Accept(packet);
}

VirtualNetwork::Packet* VirtualNetwork::NewPacket() {
  if (spare_packets_.empty()) return packets_.emplace_back(std::make_unique<Packet>()).get();
  Packet* packet = spare_packets_.back();
  spare_packets_.pop_back();
  return packet;
}

}  // namespace spraynic
