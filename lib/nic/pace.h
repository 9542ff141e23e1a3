// How much the NIC sends before it reads answers again.
//
// Long polls suit bulk traffic. But a lone packet among it is likely to be one that a program waits
// for, and a receiver must hold what it is sent while a loss goes unnoticed. So polls are shorter
// for a while after either.
#pragma once

#include <algorithm>
#include <cstdint>

#include "lib/base/nanos.h"

namespace spraynic {

class Pace {
 public:
  static constexpr uint32_t kUnlimited = UINT32_MAX;
  static constexpr uint32_t kShortestTurn = 64 << 10;

  // In bytes.
  struct Limits {
    uint32_t turn;     // Of one task.
    uint32_t poll;     // Of all tasks together.
    uint32_t backlog;  // In a ring, for the next lone packet or retransmission to wait behind.
  };

  const Limits& At(Nanos now) const {
    if (now >= hurried_until_) [[likely]]
      return kBulk;
    if (shared(now)) return kShared;
    return loss_excess_ > kMostExcess / 2 ? kOftenLost : kSeldomLost;
  }
  // Whether lone packets are going among bulk traffic.
  bool shared(Nanos now) const { return now < shared_until_; }

  void OnLonePacketInBulk(Nanos now) { hurried_until_ = shared_until_ = now + kHurryTime; }
  // Of `packets`, so many were `resent`.
  void OnSent(uint32_t packets, uint32_t resent, Nanos now) {
    if (resent != 0) hurried_until_ = now + kHurryTime;
    loss_excess_ =
        std::clamp<int64_t>(loss_excess_ + kOftenOneIn * resent - packets, 0, kMostExcess);
  }

 private:
  static constexpr Nanos kHurryTime = 200 * kMicrosecond;
  static constexpr Limits kBulk{128 << 10, kUnlimited, kUnlimited};
  static constexpr Limits kSeldomLost{112 << 10, 112 << 10, 256 << 10};
  static constexpr Limits kOftenLost{kShortestTurn, kShortestTurn, 224 << 10};
  static constexpr Limits kShared{kShortestTurn, kShortestTurn, 160 << 10};
  static constexpr int64_t kOftenOneIn = 40, kMostExcess = 20 * kOftenOneIn;

  Nanos hurried_until_ = 0;
  Nanos shared_until_ = 0;
  int64_t loss_excess_ = 0;  // Grows while more than one packet in kOftenOneIn is resent.
};

}  // namespace spraynic
