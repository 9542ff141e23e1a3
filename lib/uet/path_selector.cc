#include "lib/uet/path_selector.h"

#include <algorithm>

namespace spraynic::uet {
namespace {

constexpr Nanos kFreezeTime = 10 * kMillisecond;
constexpr int kRoundTripsPerMove = 10;

}  // namespace

PathSelector::PathSelector(std::optional<Spraying> spraying, uint32_t ev_count, uint32_t planes,
                           Nanos round_trip, uint64_t seed)
    : sprays_(spraying.has_value()),
      marks_(spraying == Spraying::kBitmap || spraying == Spraying::kMixed),
      recycles_(spraying == Spraying::kReps || spraying == Spraying::kMixed),
      round_trip_(round_trip),
      evs_(std::max(ev_count, planes), planes, seed),
      rounds_(round_trip) {}

PortMask PathSelector::UsablePlanes(PortMask live) {
  const PortMask usable = evs_.UsablePlanes(live);
  if (sprays_) return usable;
  if (!single_ || !HasPort(usable, single_->plane) || evs_.StateOf(*single_) == EvState::kDenied) {
    single_ = evs_.Next(usable);
  }
  return PortMask{1} << single_->plane;
}

void PathSelector::Next(PortMask planes, std::span<Ev> evs) {
  if (sprays_ && !recycles_) return evs_.Next(planes, evs);
  for (Ev& ev : evs) ev = Next(planes);
}

Ev PathSelector::Recycle(uint32_t plane) {
  Ring& ring = recycled_[plane];
  if (ring.size == 0) return evs_.NextOn(plane);
  const uint32_t age = ring.fresh != 0 ? ring.fresh-- : 1 + ring.replayed++ % ring.size;
  const Ev ev = ring.evs[(ring.head + Ring::kSize - age) % Ring::kSize];
  return evs_.StateOf(ev) == EvState::kGood ? ev : evs_.NextOn(plane);
}

void PathSelector::OnClean(Ev ev, Nanos now) {
  if (!recycles_) return;
  if (frozen_until_ != 0 && now >= frozen_until_) {
    frozen_until_ = 0;
    recycled_ = {};
  }
  Ring& ring = recycled_[ev.plane];
  ring.evs[ring.head] = ev;
  ring.head = (ring.head + 1) % Ring::kSize;
  ring.size = std::min<uint8_t>(ring.size + 1, Ring::kSize);
  ring.fresh = std::min<uint8_t>(ring.fresh + 1, Ring::kSize);
}

void PathSelector::OnCongested(Ev ev, Nanos now) {
  if (marks_) evs_.Skip(ev);
  if (ev == single_ && now - moved_at_ >= kRoundTripsPerMove * round_trip_) LeaveSinglePath(now);
}

bool PathSelector::OnLost(Ev ev, Nanos now) {
  if (ev == single_) LeaveSinglePath(now);
  if (marks_) return evs_.OnLoss(ev);
  if (recycles_) {
    Ring& ring = recycled_[ev.plane];
    if (std::count(ring.evs.begin(), ring.evs.begin() + ring.size, ev) != 0) ring = {};
    if (frozen_until_ == 0) frozen_until_ = now + kFreezeTime;
  }
  return false;
}

void PathSelector::LeaveSinglePath(Nanos now) {
  single_.reset();
  moved_at_ = now;
}

}  // namespace spraynic::uet
