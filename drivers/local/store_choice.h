// Whether payloads reach one ring sooner through the caches or through memory.
//
// Between cores that share a cache, cached stores are twice as fast. Between distant ones, each
// line must first be taken back from the reader, and streaming stores are nearly twice as fast. A
// guest is not told where its cores are, and they move, so both kinds are timed now and then.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "lib/base/nanos.h"
#include "lib/base/random.h"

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
    const Stores stores = kTrial[trial_.copies++];
    const Nanos start = clock();
    write(stores);
    (stores == Stores::kCached ? trial_.cached : trial_.streaming) +=
        static_cast<double>(clock() - start) / bytes;
    if (trial_.copies == kTrial.size()) EndTrial();
  }

 private:
  void EndTrial() {
    const bool won = trial_.streaming < kWinningShare * trial_.cached;
    lead_ = std::clamp(lead_ + (won ? 1 : -1), 0, kMostLead);
    const uint32_t gap = lead_ == 0 || lead_ == kMostLead ? kBytesOnceSure : kBytesWhileUnsure;
    // Otherwise every trial could fall on the same bursts of a program's cycle.
    bytes_until_trial_ = gap / 2 + random_.Below(gap);
    trial_ = {};
  }

  // In this order, neither a drift nor sources that are cold and warm by turns favour one kind.
  static constexpr std::array kTrial{Stores::kCached, Stores::kStreaming, Stores::kStreaming,
                                     Stores::kCached};
  static constexpr uint32_t kBytesWhileUnsure = 512 << 10, kBytesOnceSure = 128 << 20;
  // Streaming also costs the reader, and the memory's other users, so it must win clearly.
  static constexpr double kWinningShare = 0.85;
  static constexpr int kMostLead = 3;

  // Not at once, since the first lap of a ring is spent on page faults.
  int64_t bytes_until_trial_ = kBytesWhileUnsure;
  struct {
    size_t copies = 0;
    double cached = 0, streaming = 0;  // Sums of ns for a byte.
  } trial_;
  int lead_ = 0;  // Of streaming, in trials won.
  Random random_{0};
};

}  // namespace spraynic
