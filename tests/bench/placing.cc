#include "tests/bench/placing.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "lib/base/clock.h"
#include "tests/bench/team.h"

namespace spraynic::bench {

Placing PlacingNow() {
  // A cache line crosses in about 55 ns between near cores, and 230 between far ones.
  constexpr Nanos kLongestNearRoundTrip = 280;
  constexpr int kBatches = 10, kRoundTrips = 200;
  std::atomic<int> turn = 0;
  Nanos quickest = kNever;
  const auto play = [&](int core) {
    PinTo(core);
    for (int batch = 0; batch < kBatches; ++batch) {
      const Nanos start = MonotonicNow();
      for (int trip = 0; trip < kRoundTrips; ++trip) {
        while (turn != core) continue;
        turn = core ^ 1;
      }
      if (core == 0) quickest = std::min(quickest, MonotonicNow() - start);
    }
  };
  {
    const std::jthread first(play, 0), second(play, 1);
  }
  return quickest < kRoundTrips * kLongestNearRoundTrip ? Placing::kNear : Placing::kFar;
}

}  // namespace spraynic::bench
