// The entropy values of one QP, their health, and the order in which they are used (MRC §9.3).
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "lib/base/ports.h"
#include "lib/base/prefetch.h"
#include "lib/base/random.h"
#include "lib/wire/route.h"

namespace spraynic {

// An EV by its place in the set. It keeps to one plane for good.
struct Ev {
  friend bool operator==(Ev, Ev) = default;

  uint16_t plane : ev_layout::kPlaneBits;
  uint16_t slot : 16 - ev_layout::kPlaneBits;
};

enum class EvState : uint8_t { kGood, kSkip, kAssumedBad, kDenied };

class EvSet {
 public:
  static constexpr uint32_t kMaxCount = ev_layout::kSlotCount;
  // An EV that has left a probe unanswered must answer this many in a row.
  static constexpr uint8_t kProbesToReturn = 3;

  class Observer {
   public:
    virtual ~Observer() = default;
    // The EV has entered or left the state of being assumed bad.
    virtual void OnHealthChange(Ev ev, bool bad) = 0;
  };

  // Every plane gets the same share, so `count` is rounded down to a multiple of `planes`. Fewer
  // EVs than planes use only the first planes.
  EvSet(uint32_t count, uint32_t planes, uint64_t seed);

  // From now on no EV is retired if that would leave fewer than `min_active` in use.
  void Supervise(Observer& observer, uint32_t min_active) {
    observer_ = &observer;
    min_active_ = min_active;
  }

  uint32_t size() const { return entries_.size(); }
  uint32_t bad_count() const { return bad_count_; }
  Ev At(uint32_t index) const { return MakeEv(index % planes_, index / planes_); }
  bool Contains(Ev ev) const { return ev.plane < planes_ && ev.slot < slots_; }
  EvState StateOf(Ev ev) const { return EntryOf(ev).state; }
  size_t state_bytes() const;
  void Prefetch() const { spraynic::Prefetch(entries_.data(), std::min(size(), 256U)); }

  // The planes on which the next packets should go, given those that are `reachable`. Never empty:
  // with no active EV on any of them, a guess is better than silence, so bad EVs are tried anew.
  PortMask UsablePlanes(PortMask reachable) {
    const PortMask usable = reachable & active_planes_;
    return usable != 0 ? usable : StartAfresh(reachable);
  }

  // The EV for the next packet. `planes` is a non-empty part of UsablePlanes(). Planes take turns
  // however many EVs each has left, because uneven planes look like incast to the receiver.
  Ev Next(PortMask planes) { return NextOn(NextPlane(planes)); }
  void Next(PortMask planes, std::span<Ev> evs);
  uint32_t NextPlane(PortMask planes) {
    const PortMask later = planes & ~FirstPorts(last_plane_ + 1);
    last_plane_ = std::countr_zero(later != 0 ? later : planes);
    return last_plane_;
  }
  Ev NextOn(uint32_t plane) {
    const Ev ev = Step(plane);
    return StateOf(ev) == EvState::kGood ? ev : SearchFrom(ev);
  }

  // The same, but not `avoided` if there is a choice.
  Ev NextExcept(PortMask planes, Ev avoided);
  // For a control packet: the EV that last brought an answer, once, and then active ones by chance.
  // If they took turns with data, all data could fall on dead paths and all probes on live ones.
  Ev Any(PortMask planes);

  // The path has just worked both ways.
  void OnAnswered(Ev ev) { answered_ = ev; }
  // The path is congested: pass over the EV once.
  void Skip(Ev ev);
  // Uses the path for probes only. False if it was out of use already, or cannot be spared.
  bool Retire(Ev ev);
  // The path lost a packet. As Retire, but where losses have lately been by chance, probing after
  // each would cost more than resending. It then takes two within a few laps.
  bool OnLoss(Ev ev);
  // False, with no change, if that would leave no EV allowed.
  bool Deny(Ev ev);
  void Allow(Ev ev);
  bool SetDenied(Ev ev, bool denied) {
    if (!denied) Allow(ev);
    return !denied || Deny(ev);
  }
  // The EV stands for another path now, of which nothing bad is known.
  void Renew(Ev ev) {
    SetState(ev, EvState::kGood);
    EntryOf(ev).suspect = false;
    EntryOf(ev).warned = false;
  }
  // Gives the EVs of those planes that are assumed bad another chance.
  void RetryBad(PortMask planes);

  // A retired EV is due a probe at once, so that a chance loss costs it one round trip, and then
  // once in each round.
  bool probe_due() const { return !probes_due_.empty(); }
  void StartProbeRound();
  std::optional<Ev> TakeProbe();
  // Whether the answer to a round's or a survey's probe is awaited.
  bool IsUnderTest(Ev ev) const {
    const Entry& entry = EntryOf(ev);
    return entry.suspect || (entry.state == EvState::kAssumedBad && entry.probe_unanswered);
  }
  // True if this brings the EV back.
  bool OnProbeAnswered(Ev ev, bool congested);

  // The steps of an EvSurvey. The suspects are the active EVs of those `planes` that have a bad
  // one.
  void Suspect(PortMask planes, absl::FunctionRef<void(Ev)> on_suspect);
  // False if it was no suspect.
  bool Acquit(Ev ev);
  void SkipSuspects();
  // Returns how many it retired.
  uint32_t RetireSuspects();

 private:
  struct Entry {
    EvState state : 2 = EvState::kGood;
    uint8_t answers_needed : 2 = 0;
    bool probe_queued : 1 = false;
    bool probe_unanswered : 1 = false;
    bool suspect : 1 = false;
    bool warned : 1 = false;  // Nothing worse is known of it than a lost packet.
  };

  // Visits each slot of a plane once, by a stride that shares no factor with their number.
  struct Walk {
    uint16_t slot = 0;
    uint16_t stride = 1;
    uint16_t steps_left = 0;
    uint16_t active = 0;  // The plane's EVs that are good or to be skipped once.
  };

  static Ev MakeEv(uint32_t plane, uint32_t slot) {
    return {static_cast<uint16_t>(plane), static_cast<uint16_t>(slot)};
  }
  Entry& EntryOf(Ev ev) { return entries_[ev.slot * planes_ + ev.plane]; }
  const Entry& EntryOf(Ev ev) const { return entries_[ev.slot * planes_ + ev.plane]; }

  Ev Step(uint32_t plane) {
    Walk& walk = walks_[plane];
    if (walk.steps_left == 0) Reshuffle(walk);
    --walk.steps_left;
    // A branch here would be taken at random.
    const uint32_t slot = walk.slot + walk.stride;
    walk.slot = std::min(slot, slot - slots_);
    return MakeEv(plane, walk.slot);
  }

  void Reshuffle(Walk& walk);
  void ForgetWarnings(uint32_t plane);
  void CountChanceLoss();
  Ev SearchFrom(Ev ev);
  void SetState(Ev ev, EvState state);
  void QueueProbe(Ev ev);
  PortMask StartAfresh(PortMask reachable);

  uint32_t planes_;
  uint32_t slots_;
  uint32_t last_plane_;
  PortMask active_planes_;
  uint32_t bad_count_ = 0;
  uint32_t denied_count_ = 0;
  uint32_t min_active_ = 0;
  std::optional<Ev> answered_;
  uint8_t chance_losses_ = 0;  // Grows as lost packets prove to say nothing of their paths.
  Observer* observer_ = nullptr;
  Random random_;
  std::array<Walk, kMaxPorts> walks_;
  std::vector<Entry> entries_;
  std::vector<Ev> probes_due_;
};

}  // namespace spraynic
