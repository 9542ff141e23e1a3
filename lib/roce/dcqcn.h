// DCQCN at the sender: a rate that congestion notifications cut, and that time and bytes restore.
// The constants are those of Zhu et al., SIGCOMM 2015, with the steps scaled from its 40 Gb/s.
#pragma once

#include <cstdint>

#include "lib/base/nanos.h"

namespace spraynic::roce {

// Has no timers: it catches up when it is next used. At line rate it costs one comparison.
class Dcqcn {
 public:
  // A receiver sends at most one notification for a QP in this time.
  static constexpr Nanos kNotificationInterval = 50 * kMicrosecond;

  explicit Dcqcn(double line_gbps) : line_(line_gbps), rate_(line_gbps), target_(line_gbps) {}

  double gbps() const { return rate_; }
  bool limited() const { return rate_ < line_; }
  // No packet may leave before this.
  Nanos next_send() const { return next_send_; }

  void OnNotification(Nanos now);
  void OnSend(uint32_t bytes, Nanos now) {
    if (limited()) Pace(bytes, now);
  }

 private:
  void Pace(uint32_t bytes, Nanos now);
  void CatchUp(Nanos now);
  void Increase();

  double line_;
  double rate_;
  double target_;
  double alpha_ = 1;  // An estimate of the share of packets that are marked.
  Nanos period_start_ = kNever;
  uint64_t bytes_ = 0;
  uint32_t timer_stage_ = 0;
  uint32_t byte_stage_ = 0;
  Nanos next_send_ = 0;
};

}  // namespace spraynic::roce
