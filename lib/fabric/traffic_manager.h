// Switch queues that really hold frames: a shared buffer with dynamic thresholds, link rates and
// PFC. A LinkQueue cannot serve here, since a pause or a full port changes when a frame will leave.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <queue>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "lib/fabric/congestion.h"
#include "lib/fabric/egress_queue.h"
#include "lib/fabric/forwarder.h"

namespace spraynic {

// Of each switch.
struct BufferConfig {
  uint64_t bytes = 4 << 20;
  uint32_t cell_bytes = 1;
  // A queue may grow to this many times the part of the buffer that is free.
  double alpha = 2;
  // Whether data frames hold their sender back instead of being trimmed or dropped.
  bool lossless = false;
  bool pfc = false;  // Whether ports then send and obey PFC frames.
  uint8_t pfc_priority = 3;
};

// One direction of a link.
struct SwitchLink {
  static constexpr uint16_t kInternal = UINT16_MAX;

  bool idle() const { return carrying == 0 && paused_until == 0 && !blocked; }

  uint32_t carrying = 0;  // Frames that are queued or on their way.
  bool blocked = false;   // The port takes nothing for now.
  bool serving = false;   // A kServe event is coming.
  bool last_hop = false;
  uint16_t port = kInternal;  // The port that it leaves or enters by.
  Ticks paused_until = 0;     // 0 once a pause has been seen to end.
  uint32_t sender = 0;        // The switch whose buffer its queue uses.
  Channel channel;
  EgressQueue queue;

  // PFC, at the receiving end.
  uint64_t held = 0;       // Bytes of data that came by this link and are still in a buffer.
  uint64_t paused_at = 0;  // What `held` was when the sender was paused; 0 if it is not.
  Ticks pause_time = 0;    // How long the longest pause lasts, if the sender is outside.
  bool refreshing = false;

  uint64_t peak_depth = 0;
  uint64_t marked = 0;
  uint64_t trimmed = 0;
  uint64_t dropped = 0;
  uint64_t pauses = 0;
};

class TrafficManager {
 public:
  struct Arrival {
    Parcel* parcel;  // To pass to Delay or Recycle.
    SwitchLink* link;
    Ticks time;
  };
  using PauseSignal = std::function<void(uint16_t port, bool pause)>;

  TrafficManager(const FabricConfig& config, const BufferConfig& buffer, const Forwarder& forwarder,
                 size_t switch_count, FabricCounters& counters, uint64_t seed, PauseSignal signal);

  // Links are made on first use, and never move.
  SwitchLink& LinkAt(uint32_t queue) { return links_[queue]; }
  const absl::node_hash_map<uint32_t, SwitchLink>& links() const { return links_; }

  // Copies the frame into the link's queue, marked or trimmed as need be, or else drops it and
  // returns false.
  bool Enqueue(SwitchLink& link, Transit transit, Ticks now);

  // The next frame to reach the end of its link, if one has by `now`.
  std::optional<Arrival> NextArrival(Ticks now);
  // Makes a frame arrive again, later.
  void Delay(const Arrival& arrival, Ticks delay);
  void Recycle(Parcel* parcel) { spare_.push_back(parcel); }
  std::optional<Ticks> NextEvent() const {
    return events_.empty() ? std::nullopt : std::optional(events_.top().time);
  }

  // Whether frames are held, and none is moving or due to. If no port is blocked, each then waits
  // for a pause that only another's leaving could lift.
  bool Stalled() const { return events_.empty() && spare_.size() != parcels_.size(); }

  void SetBlocked(SwitchLink& link, bool blocked, Ticks now);
  void PauseUntil(SwitchLink& link, Ticks until, Ticks now);

  // Whether a paused sender has used up the headroom kept for frames that were on their way.
  static bool Overrun(const SwitchLink& link);

  uint64_t BufferUsed(uint32_t index) const { return used_[index]; }
  // How deep a queue of that switch may be at this moment.
  uint64_t Limit(uint32_t index) const;
  void ClearCounts();

 private:
  struct Event {
    enum Kind : uint8_t { kServe, kArrive, kPauseEnds, kRefreshPause };

    bool operator>(const Event& other) const {
      return time != other.time ? time > other.time : order > other.order;
    }

    Ticks time;
    uint64_t order;
    SwitchLink* link;
    Parcel* parcel;
    Kind kind;
  };

  void Schedule(Event::Kind kind, Ticks time, SwitchLink& link, Parcel* parcel = nullptr) {
    events_.push({time, next_order_++, &link, parcel, kind});
  }
  std::optional<QueueClass> Admit(SwitchLink& link, FrameView& frame);
  Parcel* Copy(const Transit& transit);
  void Wake(SwitchLink& link, Ticks now);
  void Serve(SwitchLink& link, Ticks now);
  uint64_t PauseThreshold(uint32_t index) const;
  void SetSenderPaused(SwitchLink& link, bool paused, Ticks now);
  void RefreshPause(SwitchLink& link, Ticks now);

  const BufferConfig buffer_;
  const uint64_t queue_cap_;
  const Ticks propagation_;
  const Forwarder& forwarder_;
  FabricCounters& counters_;
  CongestionPolicy congestion_;
  const PauseSignal signal_;

  std::vector<uint64_t> used_;  // Of each switch's buffer.
  absl::node_hash_map<uint32_t, SwitchLink> links_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  uint64_t next_order_ = 0;
  std::deque<Parcel> parcels_;
  std::vector<Parcel*> spare_;
};

}  // namespace spraynic
