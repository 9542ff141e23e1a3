// Interrupt moderation, for a port that is polled.
//
// A kernel port's ring is filled a frame at a time, often by the sender's own core. A reader that
// looks after every frame takes the ring's cache lines from that core each time, and so slows the
// stream. Requests and replies are never held up, only a stream that flows one way.
#pragma once

#include <algorithm>
#include <cstddef>

#include "lib/base/nanos.h"

namespace spraynic::ethdev {

class ReadPacer {
 public:
  static constexpr Nanos kPause = 20 * kMicrosecond;

  bool MayRead(Nanos now) const { return now >= paused_until_; }

  // `emptied` says that no more frames were waiting.
  void OnRead(size_t frames, bool emptied, Nanos now) {
    surplus_ = std::min(surplus_ + frames, 2 * kStreamAt);
    if (frames != 0 && emptied && surplus_ >= kStreamAt) paused_until_ = now + kPause;
  }
  // A burst of requests looks like a stream until it is answered.
  void OnSend(size_t frames) {
    surplus_ -= std::min(surplus_, frames * kFramesPerAnswer);
    if (surplus_ < kStreamAt) paused_until_ = 0;
  }

 private:
  // A stream is acknowledged less often than this.
  static constexpr size_t kFramesPerAnswer = 8;
  static constexpr size_t kStreamAt = 32;

  size_t surplus_ = 0;  // Frames read, beyond those that the frames sent account for.
  Nanos paused_until_ = 0;
};

}  // namespace spraynic::ethdev
