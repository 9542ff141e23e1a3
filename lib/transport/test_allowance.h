// How many probes a NIC may spend on testing its paths.
#pragma once

#include <algorithm>
#include <cstdint>

namespace spraynic {

// No window holds tests back. A queue that overflows retires EVs of every QP, and their tests would
// keep it full, and so retire the rest. So those that go unanswered are kept to a share of the
// data.
class TestAllowance {
 public:
  // Whether so many may go now. More than it can hold may go when it is half full.
  bool Covers(uint32_t tests) const { return credit_ >= kCost * std::min(tests, kMostTests / 2); }
  void OnTestSent() { credit_ -= std::min(credit_, kCost); }
  void OnTestAnswered() { Earn(kCost); }
  void OnDataSent(uint32_t packets) { Earn(packets); }

 private:
  static constexpr uint32_t kCost = 8;          // Of a test, in data packets.
  static constexpr uint32_t kMostTests = 1024;  // Several surveys.

  void Earn(uint32_t packets) { credit_ = std::min(credit_ + packets, kCost * kMostTests); }

  uint32_t credit_ = kCost * kMostTests;
};

}  // namespace spraynic
