#include "lib/transport/ev_survey.h"

#include <algorithm>

namespace spraynic {
namespace {

// A survey starts when the bad EVs have grown by this many.
constexpr uint32_t kLeastThreshold = 8;
// Chance losses can do that too. So each survey doubles the threshold, and this many round trips
// without one halve it.
constexpr int kRoundTripsToForget = 256;

}  // namespace

uint32_t EvSurvey::OnEvidence(EvSet& evs, PortMask planes, Nanos sent_at, Nanos now,
                              absl::FunctionRef<void(Ev)> send) {
  if (under_way()) {
    // As for data, only send times are compared, so a peer that is not running condemns nothing.
    if (sent_at <= started_at_ + round_trip_) return 0;
    awaiting_ = Awaiting::kNothing;
    const uint32_t retired = evs.RetireSuspects();
    explained_ = evs.bad_count();
    return retired;
  }

  explained_ = std::min<uint32_t>(explained_, evs.bad_count());
  const uint32_t growth = evs.bad_count() - explained_;
  // A slow answer shows full queues. They explain the losses, and have no room for probes.
  if (growth < kLeastThreshold || now - sent_at > 2 * round_trip_) return 0;
  const Nanos halvings =
      (now - started_at_) / std::max<Nanos>(kRoundTripsToForget * round_trip_, 1);
  const uint8_t doublings = std::max<Nanos>(doublings_ - halvings, 0);
  if (growth < kLeastThreshold << doublings) return 0;
  doublings_ = doublings + 1;
  started_at_ = now;
  awaiting_ = Awaiting::kFirstAnswer;
  evs.Suspect(planes, send);
  return 0;
}

void EvSurvey::OnIncast(Nanos now) {
  constexpr uint8_t kDoublings = 3;
  if (under_way()) return;
  doublings_ = std::max(doublings_, kDoublings);
  started_at_ = now;
}

void EvSurvey::OnAnswer(EvSet& evs, Ev ev) {
  // One loss was by chance, and so probably was another whose probe has yet to be answered.
  if (evs.StateOf(ev) == EvState::kAssumedBad && explained_ < evs.bad_count()) ++explained_;
  if (!evs.Acquit(ev) || awaiting_ != Awaiting::kFirstAnswer) return;
  // The rest of the answers are about to come, and until the verdict data should follow them.
  awaiting_ = Awaiting::kVerdict;
  evs.SkipSuspects();
}

}  // namespace spraynic
