// The local ACK timer and the retry count of one QP (MRC §7.4.1, §7.4.2).
#pragma once

#include <cstdint>

#include "lib/base/nanos.h"

namespace spraynic {

struct RetryPolicy {
  static constexpr Nanos kUnit = 1024;
  static constexpr uint8_t kMaxTimeout = 24;
  static constexpr uint8_t kMaxLinear = 7;
  static constexpr uint8_t kUnlimited = 25;

  // For an RC QP's `timeout` and `retry_cnt`. The QP gives up after as long as RC would, but is
  // never ended by trimming, of which RC's seven retries take no account. No timer is shorter than
  // `shortest`. InfiniBand lets a timeout take up to four times as long as was asked. A `patient`
  // QP takes all of that, in tries of the usual length, and so outlasts the restart of a switch.
  static RetryPolicy ForRc(uint8_t timeout, uint8_t retry_count, Nanos shortest,
                           bool patient = false);

  Nanos base() const { return kUnit << timeout; }

  uint8_t timeout = 8;
  uint8_t linear_retries = kMaxLinear;
  uint8_t exponential_retries = kUnlimited;
  Nanos patience = kNever;  // Gives up after this long with no progress, whatever the count.
};

class RetryTimer {
 public:
  explicit RetryTimer(const RetryPolicy& policy) : policy_(policy) {}

  const RetryPolicy& policy() const { return policy_; }
  void SetPolicy(const RetryPolicy& policy) { policy_ = policy; }
  Nanos deadline() const { return deadline_; }

  // A packet was sent.
  void EnsureRunning(Nanos now) {
    if (deadline_ == kNever) Restart(now);
    sent_ = true;
  }

  // The oldest packet was acknowledged, and the next one gets every retry.
  void Restart(Nanos now) {
    retries_ = 0;
    timeouts_ = 0;
    sent_ = false;
    started_ = set_at_ = now;
    deadline_ = now + policy_.base();
  }

  void Stop() { deadline_ = kNever; }

  // For an expiry while the QP waits for its turn to send. If it has sent nothing since the timer
  // was set, the peer is not to blame: the timer starts again at no cost, and this returns true.
  bool Excuse(Nanos now);

  // Each uses up a retry, and returns false if there was none left. A timeout lengthens the timer
  // once the linear retries are spent. A NACK puts it back to its base (§7.4.4).
  bool OnTimeout(Nanos now);
  bool OnNack(Nanos now);

 private:
  bool Retry(Nanos now);

  RetryPolicy policy_;
  uint32_t retries_ = 0;
  uint32_t timeouts_ = 0;  // In a row.
  bool sent_ = false;
  Nanos set_at_ = 0;
  Nanos started_ = 0;
  Nanos deadline_ = kNever;
};

}  // namespace spraynic
