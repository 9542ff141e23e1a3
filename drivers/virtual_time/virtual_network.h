// A whole fabric in virtual time. The same seed and the same calls give the same run.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "drivers/virtual_time/calendar.h"
#include "drivers/virtual_time/packet_store.h"
#include "drivers/virtual_time/virtual_host.h"
#include "lib/fabric/addresses.h"
#include "lib/fabric/forwarder.h"
#include "lib/fabric/impairer.h"

namespace spraynic {

class TrafficManager;
struct SwitchLink;

struct VirtualOptions {
  bool blank_payloads = false;  // See DriverInfo.
  // Whether time moves in windows of up to a link's delay, rather than by the nanosecond. Every
  // frame still has its exact times, but NICs take turns to run through each window.
  bool windows = false;
  // Whether switches pause their senders, as with PFC, rather than trim or drop.
  bool lossless = false;
};

// Time moves only in AdvanceTo. A caller's loop polls its NICs at now(), then advances to the
// earliest of NextEvent() and their deadlines.
class VirtualNetwork {
 public:
  // Sees each finished frame as a host sends it, and may edit it. Returning false drops it.
  using Tap = std::function<bool(int host, int port, std::span<uint8_t> frame)>;

  // Hears of each frame that joins a queue. Times are in order for any one channel.
  class Meter {
   public:
    virtual ~Meter() = default;
    // `depth` is in bytes, with the frame.
    virtual void OnQueued(const Channel& channel, uint32_t size, uint32_t depth, Nanos now) = 0;
  };

  // `config` must pass CheckConfig.
  explicit VirtualNetwork(const FabricConfig& config = {}, uint64_t seed = 1,
                          VirtualOptions options = {});
  ~VirtualNetwork();

  // The host's driver, made on first use. Throws std::out_of_range if the fabric has no such host.
  VirtualHost& Attach(int host);

  Nanos now() const { return now_; }
  Nanos window() const { return window_; }
  Nanos EndOfWindow(Nanos time) const { return calendar_.EndOfWindow(time); }
  // The end of the first window in which anything happens; kNever if nothing is on its way.
  Nanos NextEvent() const;
  // Moves every frame that is due by `time`, the end of a window. Time never goes back.
  void AdvanceTo(Nanos time);

  // The host, which is attached, will be among those woken when the network reaches `time`.
  void WakeAt(uint32_t host, Nanos time) { calendar_.Add(ToTicks(time), NodeOf(host), kAlarm); }
  // The hosts that frames or alarms have reached since the last call, each once.
  std::vector<int> TakeWokenHosts();
  bool HasFrames(int host) const;

  // `part` is a name such as "spine:2.7"; see Topology::FindPart.
  absl::Status SetUp(absl::string_view part, bool up);
  void SetImpairments(const Impairments& impairments) { state_.SetImpairments(impairments); }
  FabricState& state() { return state_; }
  // Not with blank payloads.
  void SetTap(Tap tap) { tap_ = std::move(tap); }
  void SetMeter(Meter& meter) { meter_ = &meter; }

  const Topology& topology() const { return topology_; }
  const FabricCounters& counters() const { return counters_; }
  // In the order of Topology::switches.
  std::span<const Traffic> switch_traffic() const { return switch_traffic_; }
  // How often a switch has told a sender to stop.
  uint64_t pauses() const;
  // Whether switches pause each other in a cycle, and no other frame is in any of them. Every pause
  // that is in force then lasts for good.
  bool Deadlocked() const;

 private:
  friend class VirtualHost;

  static constexpr PacketId kAlarm = (1U << Calendar::kItemBits) - 1;

  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  uint32_t NodeOf(uint32_t host) const { return switch_traffic_.size() + host; }
  Nanos WithinWindow(Nanos time) const { return std::clamp(time, now_ - window_ + 1, now_); }

  bool Send(uint32_t host, const Channel& uplink, TxFrame& frame, Nanos now,
            uint32_t copy_for = kNoHost);
  bool Multicast(uint32_t host, const Channel& uplink, TxFrame& frame, Nanos now);
  void RunWindow();
  Egress Route(uint32_t index, PacketId id, FrameView& frame);
  void Forward(uint32_t index, PacketId id, Ticks now);
  void Carry(PacketId id, FrameView& frame, const Hop& hop, Ticks start);
  void Impair(PacketId id, FrameView& frame, uint32_t host, Ticks arrival);
  void Deliver(uint32_t host, PacketId id, Ticks time);
  void Measure(uint32_t sender, const Channel& channel, uint32_t size, Ticks now);

  // lossless.cc
  void MakeLossless(uint64_t seed);
  bool Paused(const Channel& uplink) const;
  void Enqueue(uint32_t index, PacketId id, SwitchLink& came_by, Ticks now);
  void ServeQueues(Nanos until);

  const FabricConfig config_;
  const VirtualOptions options_;
  const Topology topology_;
  const std::unique_ptr<void, Free> state_memory_;
  FabricState state_;
  FabricCounters counters_;
  std::vector<Traffic> switch_traffic_;
  Forwarder forwarder_;
  Impairer impairer_;
  std::unique_ptr<TrafficManager> queues_;  // Null unless it is lossless.
  Tap tap_;
  Meter* meter_ = nullptr;

  const Nanos window_;
  Nanos now_ = 0;
  Calendar calendar_;
  PacketStore packets_;
  std::vector<std::unique_ptr<VirtualHost>> hosts_;
  std::vector<uint32_t> attached_;
  std::vector<int> woken_hosts_;
};

}  // namespace spraynic
