// How many probes a NIC may spend on testing its paths.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "lib/base/counters.h"

namespace spraynic {

// No window holds tests back. A queue that overflows retires EVs of every QP, and their tests would
// keep it full, and so retire the rest. So those that go unanswered are kept to a share of the
// data.
class TestAllowance {
 public:
  explicit TestAllowance(const Counters& counters) : counters_(counters) {}

  // Whether so many may go now. More than it can hold may go when it is half full.
  bool Covers(uint32_t tests) {
    const uint64_t earned = counters_[Counter::kTxDataPackets] / kPacketsPerTest;
    Give(earned - std::exchange(earned_, earned));
    return tests_ >= std::min(tests, kMost / 2);
  }
  void OnSent() { tests_ -= tests_ != 0 ? 1 : 0; }
  void OnAnswered() { Give(1); }

 private:
  static constexpr uint32_t kPacketsPerTest = 8;
  static constexpr uint32_t kMost = 1024;  // Several surveys.

  void Give(uint64_t tests) { tests_ = std::min<uint64_t>(tests_ + tests, kMost); }

  const Counters& counters_;
  uint64_t earned_ = 0;
  uint32_t tests_ = kMost;
};

}  // namespace spraynic
