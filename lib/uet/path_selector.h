// Which path the next packet takes: UET's ways of spraying, over the EV set that MRC uses.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "lib/transport/ev_set.h"
#include "lib/transport/probe_rounds.h"
#include "lib/uet/config.h"

namespace spraynic::uet {

// Planes always take turns, so a method only chooses among the paths of one plane.
class PathSelector {
 public:
  // With no `spraying` it keeps to a single path, as ROD must.
  PathSelector(std::optional<Spraying> spraying, uint32_t ev_count, uint32_t planes,
               Nanos round_trip, uint64_t seed);

  EvSet& evs() { return evs_; }
  const EvSet& evs() const { return evs_; }
  ProbeRounds& rounds() { return rounds_; }

  // Those on which data may go now. Never empty.
  PortMask UsablePlanes(PortMask live);

  // `planes` is a non-empty part of UsablePlanes().
  Ev Next(PortMask planes) {
    if (single_) [[unlikely]]
      return *single_;
    const uint32_t plane = evs_.NextPlane(planes);
    if (recycled_[plane].fresh == 0 && frozen_until_ == 0) return evs_.NextOn(plane);
    return Recycle(plane);
  }
  void Next(PortMask planes, std::span<Ev> evs);
  // For a retransmission.
  Ev NextExcept(PortMask planes, Ev avoided) {
    return single_ ? *single_ : evs_.NextExcept(planes, avoided);
  }

  // The verdicts on a packet's path. The last is true if it takes the EV out of use.
  void OnClean(Ev ev, Nanos now);
  void OnCongested(Ev ev, Nanos now);
  bool OnLost(Ev ev, Nanos now);
  // For a single path: `ev` has brought the last ACK. If that took a probe on another path, the
  // ACKs of this one are being lost.
  void MoveTo(Ev ev) {
    if (single_) single_ = ev;
  }

 private:
  // REPS: the EVs that lately came back unmarked. The newest `fresh` of them are yet to be reused.
  struct Ring {
    static constexpr uint8_t kSize = 8;
    std::array<Ev, kSize> evs;
    uint8_t head = 0;
    uint8_t size = 0;
    uint8_t fresh = 0;
    uint8_t replayed = 0;
  };

  Ev Recycle(uint32_t plane);
  void LeaveSinglePath(Nanos now);

  bool sprays_;
  bool marks_;     // The bitmap: it passes over congested EVs, and rests those that lose packets.
  bool recycles_;  // REPS.
  Nanos round_trip_;
  EvSet evs_;
  ProbeRounds rounds_;
  std::array<Ring, kMaxPorts> recycled_{};
  Nanos frozen_until_ = 0;  // While it is set, REPS tries no new EVs.
  std::optional<Ev> single_;
  Nanos moved_at_ = 0;
};

}  // namespace spraynic::uet
