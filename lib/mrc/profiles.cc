#include "lib/mrc/profiles.h"

#include <utility>

namespace spraynic::mrc {
namespace {

bool SameEv(const PathTable::Entry& a, const PathTable::Entry& b) {
  return a.number == b.number && a.path.entropy == b.path.entropy && a.path.usids == b.path.usids &&
         a.path.segment == b.path.segment;
}

}  // namespace

EvFollower::EvFollower(EvProfile& profile, EvSet& evs, uint64_t seed)
    : profile_(profile), evs_(evs), seed_(seed) {
  Follow();
}

void EvFollower::Follow() {
  if (table_ == profile_.table) return;
  const PathTable& next = *profile_.table;
  if (table_ != nullptr && table_->planes() == next.planes() && table_->size() == next.size()) {
    for (uint32_t index = 0; index < evs_.size(); ++index) {
      const Ev ev = evs_.At(index);
      if (!SameEv(table_->At(ev), next.At(ev))) evs_.Renew(ev);
      if (!next.At(ev).denied) evs_.Allow(ev);
    }
  } else {
    if (table_ != nullptr) ForgetHealth();
    evs_ = EvSet(next.size(), next.planes(), seed_);
    evs_.Supervise(*this, profile_.min_active);
  }
  // Last, because a set refuses to be left with nothing allowed even for a moment.
  for (uint32_t index = 0; index < evs_.size(); ++index) {
    if (next.At(evs_.At(index)).denied) evs_.Deny(evs_.At(index));
  }
  table_ = profile_.table;
}

void EvFollower::OnHealthChange(Ev ev, bool bad) {
  profile_.OnHealthChange(table_->At(ev).number, bad);
}

void EvFollower::ForgetHealth() {
  for (uint32_t index = 0; index < evs_.size(); ++index) {
    if (evs_.StateOf(evs_.At(index)) == EvState::kAssumedBad) OnHealthChange(evs_.At(index), false);
  }
}

}  // namespace spraynic::mrc
