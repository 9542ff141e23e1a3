#include "lib/transport/ev_set.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace spraynic {
namespace {

// From this count of chance losses on, a first loss is only a warning. The count goes up to twice
// it.
constexpr uint8_t kChanceLossesToWarn = 16;
constexpr uint32_t kLapsPerWarning = 4;  // On average.

bool IsActive(EvState state) { return state == EvState::kGood || state == EvState::kSkip; }

}  // namespace

EvSet::EvSet(uint32_t count, uint32_t planes, uint64_t seed)
    : planes_(std::min(planes, count)),
      slots_(count / planes_),
      active_planes_(FirstPorts(planes_)),
      random_(seed),
      entries_(planes_ * slots_) {
  last_plane_ = random_.Below(planes_);
  for (Walk& walk : walks_) walk.active = slots_;
}

size_t EvSet::state_bytes() const {
  return sizeof *this + entries_.capacity() * sizeof(Entry) + probes_due_.capacity() * sizeof(Ev);
}

void EvSet::Next(PortMask planes, std::span<Ev> evs) {
  for (Ev& ev : evs) ev = Next(planes);
}

[[gnu::noinline]] void EvSet::Reshuffle(Walk& walk) {
  if (chance_losses_ >= kChanceLossesToWarn && random_.Below(kLapsPerWarning) == 0) {
    ForgetWarnings(&walk - walks_.data());
  }
  walk.slot = random_.Below(slots_);
  walk.steps_left = slots_;
  walk.stride = random_.Below(slots_) | 1;
  if (std::has_single_bit(slots_)) return;
  while (std::gcd<uint32_t, uint32_t>(walk.stride, slots_) != 1) --walk.stride;
}

void EvSet::ForgetWarnings(uint32_t plane) {
  bool any = false;
  for (uint32_t slot = 0; slot < slots_; ++slot) {
    Entry& entry = EntryOf(MakeEv(plane, slot));
    if (!IsActive(entry.state)) continue;
    any |= entry.warned;
    entry.warned = false;
  }
  if (any) return CountChanceLoss();
  --chance_losses_;
}

void EvSet::CountChanceLoss() {
  if (chance_losses_ < 2 * kChanceLossesToWarn) ++chance_losses_;
}

// One packet makes at most one skipped EV good again (§11.2.2). The walk comes round to that one,
// so the search ends even when the whole plane is congested.
[[gnu::noinline]] Ev EvSet::SearchFrom(Ev ev) {
  bool may_reset = true;
  for (; StateOf(ev) != EvState::kGood; ev = Step(ev.plane)) {
    if (may_reset && StateOf(ev) == EvState::kSkip) {
      SetState(ev, EvState::kGood);
      may_reset = false;
    }
  }
  return ev;
}

Ev EvSet::NextExcept(PortMask planes, Ev avoided) {
  // The turn passes to another plane, or the walk to another slot. Only a reshuffle can repeat one.
  Ev ev = Next(planes);
  for (int tries = 0; ev == avoided && tries < 2; ++tries) ev = Next(planes);
  return ev;
}

Ev EvSet::Any(PortMask planes) {
  const auto usable = [&](Ev ev) { return IsActive(StateOf(ev)) && HasPort(planes, ev.plane); };
  const std::optional<Ev> answered = std::exchange(answered_, std::nullopt);
  if (answered && usable(*answered)) return *answered;
  uint32_t index = random_.Below(size());
  while (!usable(At(index))) index = (index + 1) % size();
  return At(index);
}

void EvSet::SetState(Ev ev, EvState state) {
  Entry& entry = EntryOf(ev);
  uint16_t& active = walks_[ev.plane].active;
  active += int{IsActive(state)} - int{IsActive(entry.state)};
  const int newly_bad =
      int{state == EvState::kAssumedBad} - int{entry.state == EvState::kAssumedBad};
  bad_count_ += newly_bad;
  if (newly_bad != 0 && observer_ != nullptr) observer_->OnHealthChange(ev, newly_bad > 0);
  denied_count_ += int{state == EvState::kDenied} - int{entry.state == EvState::kDenied};
  entry.state = state;
  const PortMask plane = PortMask{1} << ev.plane;
  active_planes_ = active != 0 ? active_planes_ | plane : active_planes_ & ~plane;
}

void EvSet::Skip(Ev ev) {
  if (StateOf(ev) == EvState::kGood) SetState(ev, EvState::kSkip);
}

bool EvSet::Retire(Ev ev) {
  if (!IsActive(StateOf(ev)) || size() - bad_count_ - denied_count_ <= min_active_) return false;
  SetState(ev, EvState::kAssumedBad);
  EntryOf(ev).answers_needed = 1;
  EntryOf(ev).probe_unanswered = false;
  EntryOf(ev).warned = false;
  QueueProbe(ev);
  return true;
}

bool EvSet::OnLoss(Ev ev) {
  Entry& entry = EntryOf(ev);
  if (!IsActive(entry.state)) return false;
  const bool retired = (entry.warned || chance_losses_ < kChanceLossesToWarn) && Retire(ev);
  entry.warned = true;
  return retired;
}

bool EvSet::Deny(Ev ev) {
  if (StateOf(ev) != EvState::kDenied && denied_count_ + 1 == size()) return false;
  SetState(ev, EvState::kDenied);
  return true;
}

void EvSet::Allow(Ev ev) {
  if (StateOf(ev) == EvState::kDenied) SetState(ev, EvState::kGood);
}

void EvSet::RetryBad(PortMask planes) {
  for (uint32_t index = 0; index < size() && bad_count_ != 0; ++index) {
    const Ev ev = At(index);
    if (HasPort(planes, ev.plane) && StateOf(ev) == EvState::kAssumedBad) {
      SetState(ev, EvState::kGood);
    }
  }
}

PortMask EvSet::StartAfresh(PortMask reachable) {
  // If nothing reachable is allowed, the packets must still go and be lost, for the timer's sake.
  for (const PortMask planes : {reachable, FirstPorts(planes_)}) {
    RetryBad(planes);
    if ((planes & active_planes_) != 0) return planes & active_planes_;
  }
  return active_planes_;
}

void EvSet::QueueProbe(Ev ev) {
  if (EntryOf(ev).probe_queued) return;
  EntryOf(ev).probe_queued = true;
  probes_due_.push_back(ev);
}

void EvSet::StartProbeRound() {
  for (uint32_t index = 0; index < size(); ++index) {
    Entry& entry = entries_[index];
    if (entry.state != EvState::kAssumedBad) continue;
    if (entry.probe_unanswered) {
      entry.answers_needed = kProbesToReturn;
      entry.warned = false;
    }
    QueueProbe(At(index));
  }
}

std::optional<Ev> EvSet::TakeProbe() {
  while (!probes_due_.empty()) {
    const Ev ev = probes_due_.back();
    probes_due_.pop_back();
    Entry& entry = EntryOf(ev);
    entry.probe_queued = false;
    if (entry.state != EvState::kAssumedBad) continue;
    entry.probe_unanswered = true;
    return ev;
  }
  return std::nullopt;
}

bool EvSet::OnProbeAnswered(Ev ev, bool congested) {
  Entry& entry = EntryOf(ev);
  if (entry.state != EvState::kAssumedBad || !entry.probe_unanswered) return false;
  entry.probe_unanswered = false;
  if (--entry.answers_needed != 0) {
    QueueProbe(ev);
    return false;
  }
  SetState(ev, congested ? EvState::kSkip : EvState::kGood);
  if (entry.warned) CountChanceLoss();
  entry.warned = false;
  return true;
}

void EvSet::Suspect(PortMask planes, absl::FunctionRef<void(Ev)> on_suspect) {
  PortMask ailing = 0;
  for (uint32_t index = 0; index < size(); ++index) {
    if (entries_[index].state == EvState::kAssumedBad) ailing |= PortMask{1} << At(index).plane;
  }
  for (uint32_t index = 0; index < size(); ++index) {
    Entry& entry = entries_[index];
    entry.suspect = IsActive(entry.state) && HasPort(planes & ailing, At(index).plane);
    if (entry.suspect) on_suspect(At(index));
  }
}

bool EvSet::Acquit(Ev ev) {
  if (!EntryOf(ev).suspect) return false;
  EntryOf(ev).suspect = false;
  if (StateOf(ev) == EvState::kSkip) SetState(ev, EvState::kGood);
  return true;
}

void EvSet::SkipSuspects() {
  for (uint32_t index = 0; index < size(); ++index) {
    if (entries_[index].suspect) Skip(At(index));
  }
}

uint32_t EvSet::RetireSuspects() {
  uint32_t retired = 0;
  for (uint32_t index = 0; index < size(); ++index) {
    if (entries_[index].suspect && Retire(At(index))) ++retired;
    entries_[index].suspect = false;
  }
  return retired;
}

}  // namespace spraynic
