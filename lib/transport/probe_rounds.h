// When the retired EVs of a set are tested.
#pragma once

#include <algorithm>

#include "lib/base/nanos.h"
#include "lib/transport/ev_set.h"
#include "lib/transport/ev_survey.h"

namespace spraynic {

// Rounds come further apart while no EV returns, so a dead plane costs next to nothing.
class ProbeRounds {
 public:
  explicit ProbeRounds(Nanos round_trip)
      : shortest_round_(kRoundTripsPerRound * round_trip),
        round_(shortest_round_),
        survey_(round_trip) {}

  EvSurvey& survey() { return survey_; }

  // Calls `send(ev)` for each probe that is due on one of `planes`.
  template <typename Send>
  void SendDue(EvSet& evs, PortMask planes, Nanos now, Send send) {
    if (now >= next_round_) {
      evs.StartProbeRound();
      next_round_ = now + round_;
      round_ = std::min(2 * round_, kLongestRound * shortest_round_);
    }
    while (const std::optional<Ev> ev = evs.TakeProbe()) {
      if (HasPort(planes, ev->plane)) send(*ev);
    }
  }

  // True if the answer brings the EV back.
  bool OnAnswer(EvSet& evs, Ev ev, bool congested) {
    survey_.OnAnswer(evs, ev);
    if (!evs.OnProbeAnswered(ev, congested)) return false;
    round_ = shortest_round_;
    return true;
  }

 private:
  static constexpr int kRoundTripsPerRound = 8;
  static constexpr int kLongestRound = 16;

  Nanos shortest_round_;
  Nanos round_;
  Nanos next_round_ = 0;
  EvSurvey survey_;
};

}  // namespace spraynic
