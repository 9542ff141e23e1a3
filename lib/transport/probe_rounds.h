// When the retired EVs of a set are tested.
#pragma once

#include <algorithm>

#include "lib/base/nanos.h"
#include "lib/transport/ev_set.h"
#include "lib/transport/ev_survey.h"
#include "lib/transport/test_allowance.h"

namespace spraynic {

// Rounds come further apart while no EV returns, so a dead plane costs next to nothing.
class ProbeRounds {
 public:
  explicit ProbeRounds(Nanos round_trip)
      : shortest_round_(kRoundTripsPerRound * round_trip),
        round_(shortest_round_),
        survey_(round_trip) {}

  EvSurvey& survey() { return survey_; }

  // Calls `send(ev)` for each probe that is due on one of `planes`, while `allowance` lasts. Each
  // period lets one go without, so that no set is left to wait for ever. `send` says whether it
  // did.
  template <typename Send>
  void SendDue(EvSet& evs, PortMask planes, TestAllowance& allowance, Nanos now, Send send) {
    bool spare = now >= next_round_;
    if (spare) {
      // A round that was cut short goes on, or the same few EVs would have every test.
      if (!cut_short_) evs.StartProbeRound();
      next_round_ = now + round_;
      round_ = std::min(2 * round_, kLongestRound * shortest_round_);
    }
    while (spare || allowance.Covers(1)) {
      const std::optional<Ev> ev = evs.TakeProbe();
      if (!ev) break;
      if (!HasPort(planes, ev->plane) || !send(*ev)) continue;
      allowance.OnTestSent();
      spare = false;
    }
    cut_short_ = evs.probe_due();
  }

  // As EvSurvey::OnEvidence, if `allowance` would cover a survey.
  template <typename Send>
  uint32_t Survey(EvSet& evs, PortMask planes, TestAllowance& allowance, Nanos sent_at, Nanos now,
                  Send send) {
    if (!survey_.under_way() && !allowance.Covers(evs.size())) return 0;
    return survey_.OnEvidence(evs, planes, sent_at, now, [&](Ev ev) {
      if (send(ev)) allowance.OnTestSent();
    });
  }

  // True if the answer brings the EV back.
  bool OnAnswer(EvSet& evs, Ev ev, TestAllowance& allowance, bool congested) {
    if (evs.IsUnderTest(ev)) allowance.OnTestAnswered();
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
  bool cut_short_ = false;
  EvSurvey survey_;
};

}  // namespace spraynic
