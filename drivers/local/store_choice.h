// Whether payloads reach one ring sooner through the caches or through memory.
//
// Between cores that share a cache, cached stores are twice as fast. Between distant ones, each
// line must first be taken back from the reader, and streaming stores are nearly twice as fast. A
// guest is not told where its cores are, and they move, so both kinds are timed now and then.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "lib/base/nanos.h"

namespace spraynic {

enum class Stores : uint8_t { kCached, kStreaming };

class StoreChoice {
 public:
  // A shorter copy is mostly waited for, and its reader gets it as soon from a cache. It would also
  // end with too many of its stores still queued to be timed.
  static constexpr uint32_t kShortestCopy = 16 << 10;

  // Has `write(stores)` copy so many `bytes`. It may call `clock()` before and after.
  template <typename Clock, typename Write>
  void Copy(uint32_t bytes, Clock clock, Write write) {
    if (bytes_until_trial_ > 0) {
      bytes_until_trial_ -= bytes;
      return write(lead_ > kMostLead / 2 ? Stores::kStreaming : Stores::kCached);
    }
    // A trial is one copy of each kind.
    const Nanos start = clock();
    write(cached_cost_ ? Stores::kStreaming : Stores::kCached);
    const double cost = static_cast<double>(clock() - start) / bytes;
    if (!cached_cost_) {
      cached_cost_ = cost;
      return;
    }
    lead_ = std::clamp(lead_ + (cost < kWinningShare * *cached_cost_ ? 1 : -1), 0, kMostLead);
    bytes_until_trial_ = lead_ == 0 || lead_ == kMostLead ? kBytesOnceSure : kBytesWhileUnsure;
    cached_cost_.reset();
  }

 private:
  static constexpr int64_t kBytesWhileUnsure = 512 << 10, kBytesOnceSure = 64 << 20;
  // Streaming also costs the reader, and the memory's other users, so it must win clearly.
  static constexpr double kWinningShare = 0.85;
  static constexpr int kMostLead = 3;

  // Not at once, since the first lap of a ring is spent on page faults.
  int64_t bytes_until_trial_ = kBytesWhileUnsure;
  std::optional<double> cached_cost_;  // In ns for a byte, during a trial.
  int lead_ = 0;                       // Of streaming, in trials won.
};

}  // namespace spraynic
