#include "lib/transport/retry_timer.h"

#include <algorithm>

namespace spraynic {

RetryPolicy RetryPolicy::ForRc(uint8_t timeout, uint8_t retry_count, Nanos shortest, bool patient) {
  // RC's timeout 0 means never giving up. Lost packets must still be sent again, at a usual pace.
  constexpr int kUsualRcTimeout = 14;
  // RC counts in units of 4.096 µs, four of ours.
  int exponent = (timeout == 0 ? kUsualRcTimeout : timeout) + 2;
  while (kUnit << exponent < shortest) ++exponent;
  const int tries = (retry_count + 1) * (patient ? 4 : 1);
  return {.timeout = static_cast<uint8_t>(std::min<int>(exponent, kMaxTimeout)),
          .linear_retries = static_cast<uint8_t>(tries - 1),
          .exponential_retries = kUnlimited,
          .patience = timeout == 0 ? kNever : tries * (kUnit << exponent)};
}

bool RetryTimer::Excuse(Nanos now) {
  if (sent_) return false;
  started_ += now - set_at_;
  deadline_ += now - set_at_;
  set_at_ = now;
  return true;
}

bool RetryTimer::OnTimeout(Nanos now) {
  ++timeouts_;
  return Retry(now);
}

bool RetryTimer::OnNack(Nanos now) {
  timeouts_ = 0;
  return Retry(now);
}

bool RetryTimer::Retry(Nanos now) {
  // Time in which this process did not run is not time that it waited for the peer.
  started_ += std::max<Nanos>(now - deadline_, 0);
  const Nanos patience_left = policy_.patience - (now - started_);
  const bool counted_out = policy_.exponential_retries != RetryPolicy::kUnlimited &&
                           retries_ >= policy_.linear_retries + policy_.exponential_retries;
  if (counted_out || patience_left <= 0) return false;
  ++retries_;
  sent_ = false;
  set_at_ = now;
  const uint32_t doublings = timeouts_ - std::min<uint32_t>(timeouts_, policy_.linear_retries);
  const uint32_t exponent =
      std::min<uint32_t>(policy_.timeout + doublings, RetryPolicy::kMaxTimeout);
  deadline_ = now + std::min(RetryPolicy::kUnit << exponent, patience_left);
  return true;
}

}  // namespace spraynic
