// Tests all the EVs of a plane at once, when losses suggest that many have died together.
#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "lib/base/nanos.h"
#include "lib/transport/ev_set.h"

namespace spraynic {

// One dead link can take half of a set's EVs, and the sender cannot tell which. Finding each by a
// lost packet shuts the congestion window, and then takes a round trip for each. A probe on every
// EV finds them all in two (MRC §9.3: a failed probe makes an EV bad).
class EvSurvey {
 public:
  explicit EvSurvey(Nanos round_trip) : round_trip_(round_trip) {}

  bool under_way() const { return awaiting_ != Awaiting::kNothing; }
  bool Concerns(const EvSet& evs) const { return evs.bad_count() != explained_ || under_way(); }

  // Something sent at `sent_at` has been answered. This may start a survey, and call `send(ev)` for
  // each of its probes. Or it may end one, and return how many EVs that retires.
  uint32_t OnEvidence(EvSet& evs, PortMask planes, Nanos sent_at, Nanos now,
                      absl::FunctionRef<void(Ev)> send);

  // A packet was trimmed at the last hop, where an incast may drop others on every path alike.
  void OnIncast(Nanos now);

  // A probe on `ev` has been answered.
  void OnAnswer(EvSet& evs, Ev ev);

 private:
  Nanos round_trip_;
  Nanos started_at_ = 0;  // The last survey, or sign of an incast.
  // How many bad EVs are put down to chance, or were known at the last survey.
  uint16_t explained_ = 0;
  // How often the threshold has been doubled.
  uint8_t doublings_ = 0;
  enum class Awaiting : uint8_t { kNothing, kFirstAnswer, kVerdict } awaiting_ = Awaiting::kNothing;
};

}  // namespace spraynic
