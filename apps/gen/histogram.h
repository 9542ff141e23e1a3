// Latencies in fixed memory, however long the run.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "lib/base/nanos.h"

namespace spraynic::gen {

// Each power of two is cut into 64 buckets, so a percentile is at most 1.6% too high.
class Histogram {
 public:
  void Record(Nanos value, uint64_t times = 1) {
    buckets_[BucketOf(value)] += times;
    total_ += times;
    max_ = std::max(max_, value);
  }

  // The least value that `percent` of those recorded do not exceed; 0 if there are none.
  Nanos Percentile(double percent) const {
    const double rank = std::ceil(static_cast<double>(total_) * percent / 100);
    uint64_t seen = 0;
    for (size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
      seen += buckets_[bucket];
      if (static_cast<double>(seen) >= rank) return std::min(TopOf(bucket), max_);
    }
    return max_;
  }

 private:
  static constexpr int kFineBits = 6;

  static size_t BucketOf(uint64_t value) {
    const size_t shift = std::bit_width(value >> (kFineBits + 1));
    return (shift << kFineBits) + (value >> shift);
  }

  static Nanos TopOf(size_t bucket) {
    const size_t shift = std::max<size_t>(bucket >> kFineBits, 1) - 1;
    return static_cast<Nanos>(((bucket - (shift << kFineBits) + 1) << shift) - 1);
  }

  std::array<uint64_t, (64 - kFineBits) << kFineBits> buckets_{};
  uint64_t total_ = 0;
  Nanos max_ = 0;
};

}  // namespace spraynic::gen
