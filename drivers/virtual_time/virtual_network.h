// A whole fabric in virtual time. The same seed and the same calls give the same run.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <queue>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "drivers/driver.h"
#include "lib/fabric/addresses.h"
#include "lib/fabric/forwarder.h"
#include "lib/fabric/impairer.h"

namespace spraynic {

// Time moves only in AdvanceTo. A caller's loop polls its NICs at now(), then advances to the
// earliest of NextEvent() and their deadlines.
class VirtualNetwork {
 public:
  // Sees each finished frame as a host sends it, and may edit it. Returning false drops it.
  using Tap = std::function<bool(int host, int port, std::span<uint8_t> frame)>;

  // `config` must pass CheckConfig.
  explicit VirtualNetwork(const FabricConfig& config = {}, uint64_t seed = 1);
  ~VirtualNetwork();

  // The host's driver, made on first use. Throws std::out_of_range if the fabric has no such host.
  Driver& Attach(int host);

  Nanos now() const { return now_; }
  // When a frame next reaches a switch or a host; kNever if none is on its way.
  Nanos NextEvent() const { return events_.empty() ? kNever : CeilToNanos(events_.top().time); }
  // Moves every frame that is due by `time`. Time never goes back.
  void AdvanceTo(Nanos time);

  // The hosts that frames have reached since the last call, each once.
  std::vector<int> TakeWokenHosts();
  bool HasFrames(int host) const;

  // `part` is a name such as "spine:2.7"; see Topology::FindPart.
  absl::Status SetUp(absl::string_view part, bool up);
  void SetImpairments(const Impairments& impairments) { state_.SetImpairments(impairments); }
  void SetTap(Tap tap) { tap_ = std::move(tap); }

  const Topology& topology() const { return topology_; }
  const FabricCounters& counters() const { return counters_; }
  // In the order of Topology::switches.
  std::span<const Traffic> switch_traffic() const { return switch_traffic_; }

 private:
  class HostDriver;
  struct Packet;

  struct Event {
    bool operator>(const Event& other) const {
      return time != other.time ? time > other.time : order > other.order;
    }

    Ticks time;
    uint64_t order;
    Packet* packet;
  };

  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  bool Send(uint32_t host, const Channel& uplink, const TxFrame& frame,
            uint32_t copy_for = kNoHost);
  bool Multicast(uint32_t host, const Channel& uplink, const TxFrame& frame);
  Hop Forward(Packet& packet, Ticks now);
  bool Carry(Packet* packet, const Hop& hop, Ticks start);
  void Impair(Packet* packet, Ticks arrival);
  void Deliver(Packet* packet, Ticks time);
  void Schedule(Packet* packet, Ticks time) { events_.push({time, next_order_++, packet}); }
  Packet* NewPacket();
  void Recycle(Packet* packet) { spare_packets_.push_back(packet); }

  const FabricConfig config_;
  const Topology topology_;
  const std::unique_ptr<void, Free> state_memory_;
  FabricState state_;
  FabricCounters counters_;
  std::vector<Traffic> switch_traffic_;
  Forwarder forwarder_;
  Impairer impairer_;
  Tap tap_;

  Nanos now_ = 0;
  uint64_t next_order_ = 0;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  std::vector<std::unique_ptr<Packet>> packets_;
  std::vector<Packet*> spare_packets_;
  absl::flat_hash_map<uint32_t, std::unique_ptr<HostDriver>> hosts_;
  std::vector<int> woken_hosts_;
};

}  // namespace spraynic
