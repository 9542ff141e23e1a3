// Polling for an event before the program goes to wait for it on a descriptor.
#pragma once

#include <algorithm>
#include <mutex>
#include <utility>

#include "lib/base/nanos.h"

namespace spraynic {

// An event that the helper raises costs two switches of thread, which is more than a round trip.
// But the program has not said that it will wait, and may have other work, which polling in vain
// holds up. So it must succeed nearly always. Thread-safe.
class EarlyCatch {
 public:
  // Long enough for a peer that sleeps between messages to answer.
  static constexpr Nanos kSpin = 50 * kMicrosecond;

  // Call once for each wait. Without credit, only one now and then is tried.
  bool IsWorthTrying(Nanos now) {
    const std::lock_guard lock(mutex_);
    helper_spared_ = false;
    return credit_ != 0 || (now >= shunned_until_ && ++untried_ % kWaitsPerTry == kFirstTry);
  }
  void OnTried(bool caught) {
    const std::lock_guard lock(mutex_);
    credit_ = std::clamp(credit_ + (caught ? 1 : -kCostOfMiss), 0, kMostCredit);
    if (caught && ++caught_ == kCatchesToForgive) shunning_ = kShortestShunning;
  }

  // For a call after which the program might wait untried. True if it is trusted not to, so that
  // the helper need not be woken.
  bool SparesHelper() {
    const std::lock_guard lock(mutex_);
    return helper_spared_ = credit_ != 0;
  }
  // If the helper had been spared, the program did wait, and for as long as the helper napped.
  void OnRaisedByHelper(Nanos now) {
    const std::lock_guard lock(mutex_);
    if (!std::exchange(helper_spared_, false)) return;
    credit_ = 0;
    caught_ = 0;
    shunned_until_ = now + shunning_;
    shunning_ = std::min(2 * shunning_, kLongestShunning);
  }

 private:
  static constexpr int kMostCredit = 32, kCostOfMiss = 8;
  static constexpr unsigned kWaitsPerTry = 256, kFirstTry = 16, kCatchesToForgive = 10'000;
  static constexpr Nanos kShortestShunning = 20 * kMillisecond, kLongestShunning = 60 * kSecond;

  std::mutex mutex_;
  int credit_ = 0;
  unsigned untried_ = 0;
  unsigned caught_ = 0;  // Since the program last waited for the helper.
  bool helper_spared_ = false;
  Nanos shunning_ = kShortestShunning;
  Nanos shunned_until_ = 0;
};

}  // namespace spraynic
