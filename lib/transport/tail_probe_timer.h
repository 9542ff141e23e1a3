// When to ask the receiver what it has, because no later packet will show it (MRC §7.4.6).
#pragma once

#include <algorithm>
#include <cstdint>

#include "lib/base/nanos.h"

namespace spraynic {

// A probe costs no retry and no window, and a slow peer's answer condemns nothing. So this timer
// can follow the round trip closely, and leave the retry timer long.
class TailProbeTimer {
 public:
  explicit TailProbeTimer(Nanos expected_round_trip)
      : round_trip_(expected_round_trip),
        least_limit_(std::max(16 * expected_round_trip, 4 * kMillisecond)) {}

  Nanos deadline() const { return deadline_; }
  // Smoothed, and with the time spent in both hosts.
  Nanos round_trip() const { return round_trip_; }

  // Whether it has run out twice with no progress between.
  bool overdue() const { return silences_ > 1; }
  uint32_t silences() const { return silences_; }

  void OnRoundTrip(Nanos sent_at, Nanos now) {
    // A whole window's answers can wait out one stop, and would leave no probe in a QP's retry
    // time. So only a later flight may raise the limit again.
    if (sent_at >= flight_ended_at_) {
      flight_ended_at_ = now;
      longest_sample_ = std::max(least_limit_, 4 * round_trip_);
    }
    // One descheduled moment must not slow recovery for the next hundred round trips.
    const Nanos most = std::min(4 * round_trip_ + kMicrosecond, longest_sample_);
    round_trip_ += (std::clamp<Nanos>(now - sent_at, 0, most) - round_trip_) / 8;
  }

  // A new packet was sent, or the oldest acknowledged.
  void Restart(Nanos now, Nanos reorder_window) {
    wait_ = 2 * round_trip_ + reorder_window;
    silences_ = 0;
    deadline_ = now + wait_;
  }

  // Ends the back-off, but never puts off the deadline. Packets that are refused and resent over
  // and over bring no SACK, and must not delay the probe that would find what they are waiting for.
  void Refresh(Nanos now, Nanos reorder_window) {
    const Nanos former = deadline_;
    Restart(now, reorder_window);
    Hasten(former);
  }

  void Hasten(Nanos deadline) { deadline_ = std::min(deadline_, deadline); }

  // The timer ran out. Each time in a row doubles the wait, up to `longest`. It is no silence if
  // the last probe is `still_unsent`.
  void BackOff(Nanos now, Nanos longest, bool still_unsent = false) {
    deadline_ = now + wait_;
    if (!still_unsent) ++silences_;
    wait_ = std::max(wait_, std::min(2 * wait_, longest));
  }

  void Stop() { deadline_ = kNever; }

 private:
  Nanos round_trip_;
  Nanos least_limit_;
  Nanos longest_sample_ = least_limit_;
  Nanos flight_ended_at_ = 0;
  Nanos wait_ = 0;
  Nanos deadline_ = kNever;
  uint32_t silences_ = 0;
};

}  // namespace spraynic
