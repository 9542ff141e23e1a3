// Polling for an event before the program goes to wait for it on a descriptor.
#pragma once

#include <algorithm>
#include <atomic>

#include "lib/base/nanos.h"

namespace spraynic {

// An event that the helper raises costs two switches of thread, which is more than a round trip.
// But the program has not said that it will wait, and may have other work, which polling in vain
// holds up. So it must succeed nearly always. Threads that race here can only spoil a guess.
class EarlyCatch {
 public:
  // Long enough for a peer that sleeps between messages to answer.
  static constexpr Nanos kSpin = 50 * kMicrosecond;

  // Call once for each wait. Without credit, only one now and then is tried.
  bool IsWorthTrying() { return credit() != 0 || ++untried_ % kWaitsPerTry == kFirstTry; }
  void OnCaught(Nanos now) {
    credit_.store(std::min(credit() + 1, kMostCredit), kRelaxed);
    OnAlreadyThere(now);
  }
  void OnMissed() {
    credit_.store(std::max(credit() - kCostOfMiss, 0), kRelaxed);
    trusted_until_.store(0, kRelaxed);
  }
  void OnAlreadyThere(Nanos now) {
    if (credit() != 0) trusted_until_.store(now + kTrust, kRelaxed);
  }

  // Whether the next wait can be expected to be tried too, so that the helper need not be woken.
  bool IsTrusted(Nanos now) const { return now < trusted_until_.load(kRelaxed); }

 private:
  static constexpr int kMostCredit = 32, kCostOfMiss = 8;
  static constexpr unsigned kWaitsPerTry = 256, kFirstTry = 16;
  static constexpr Nanos kTrust = 200 * kMicrosecond;
  static constexpr auto kRelaxed = std::memory_order_relaxed;

  int credit() const { return credit_.load(kRelaxed); }

  std::atomic<int> credit_{0};
  std::atomic<unsigned> untried_{0};
  std::atomic<Nanos> trusted_until_{0};
};

}  // namespace spraynic
