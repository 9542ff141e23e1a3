// Which posted requests wait to leave as one burst.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "lib/base/nanos.h"

namespace spraynic {

// Publishing frames to another core costs as much as building several. So a request waits when a
// poll, another request or the helper is sure to follow.
class PostBatcher {
 public:
  bool holds() const { return held_ != 0; }
  bool holds_several() const { return held_ >= kBusyPoll; }

  // `posted` requests were queued behind `unfinished` ones. The last of them is `signaled` if it
  // asks for a completion. True if all that are held must go now.
  bool OnPosted(size_t unfinished, uint32_t posted, bool signaled) {
    held_ += posted;
    const bool last_expected = expected_ != 0 && expected_ <= posted;
    expected_ -= std::min(expected_, posted);
    const bool awaited = EndsQuietRun(signaled);
    const bool more_follow =
        posted != 0 && !last_expected && (unfinished >= kBusyQueue || expected_ != 0);
    return !more_follow || awaited || held_ >= kPostsPerBurst;
  }
  // Before that, for each request of a list but its last.
  void OnListed(bool signaled) { EndsQuietRun(signaled); }
  void OnSent() { held_ = 0; }

  // The program has taken so many completions at once, and is expected to replace them.
  void OnCompletions(size_t count, Nanos now) {
    if (std::exchange(left_some_, false) && expected_ != 0) Distrust(now);
    expected_ = count >= kBusyPoll && now >= distrusted_until_ ? count : 0;
  }

  // The helper is sending for a program that has not called for `absence`. One that then posts the
  // rest was only kept from running. Any other is not expected to for a while.
  void OnSentByHelper(Nanos absence, Nanos now) {
    const bool left = holds() && expected_ != 0 && absence > kLongestPause;
    if (left && std::exchange(left_some_, true)) Distrust(now);
    OnSent();
  }

 private:
  static constexpr uint32_t kPostsPerBurst = 32;
  static constexpr uint32_t kBusyQueue = 8;  // Unfinished requests of one QP.
  static constexpr uint32_t kBusyPoll = 4;   // Completions, of any QPs.
  // A request that asks for a completion after this many that did not is one that the program will
  // soon be waiting for.
  static constexpr uint32_t kQuietRun = 16;
  static constexpr Nanos kLongestPause = 50 * kMicrosecond;
  static constexpr Nanos kDistrust = kSecond;

  bool EndsQuietRun(bool signaled) {
    return std::exchange(unsignaled_, signaled ? 0 : unsignaled_ + 1) >= kQuietRun && signaled;
  }
  void Distrust(Nanos now) {
    distrusted_until_ = now + kDistrust;
    expected_ = 0;
  }

  uint32_t held_ = 0;
  uint32_t unsignaled_ = 0;  // In a row.
  uint32_t expected_ = 0;    // In place of the completions last taken.
  bool left_some_ = false;   // The helper has had to send some of those.
  Nanos distrusted_until_ = 0;
};

}  // namespace spraynic
