// Tells whether an authentic packet has been seen before.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "lib/tss/recent.h"
#include "lib/wire/address.h"

namespace spraynic::tss {

// The counters of one sender, in a ring of words (RFC 6479).
class ReplayWindow {
 public:
  // A sender has one counter for all its destinations, so this is a span of time: 65 ms at a
  // million packets a second. A packet that is later than that counts as lost.
  static constexpr uint64_t kSize = 1 << 16;

  // Counters below `floor` count as seen.
  explicit ReplayWindow(uint64_t floor) : floor_(floor), next_(floor) {}

  // One more than the highest seen.
  uint64_t next() const { return next_; }

  // True at most once for each counter.
  bool Admit(uint64_t counter) {
    const uint64_t word = counter / 64;
    if (counter >= next_) {
      const uint64_t fresh = std::min(word + 1 - (next_ + 63) / 64, kWords);
      for (uint64_t back = 0; back < fresh; ++back) words_[(word - back) % kWords] = 0;
      next_ = counter + 1;
    } else if (counter < floor_ || word + kWords <= (next_ - 1) / 64) {
      return false;
    }
    uint64_t& bits = words_[word % kWords];
    const uint64_t bit = uint64_t{1} << counter % 64;
    return (std::exchange(bits, bits | bit) & bit) == 0;
  }

 private:
  static constexpr uint64_t kWords = kSize / 64;

  uint64_t floor_;
  uint64_t next_;
  std::vector<uint64_t> words_ = std::vector<uint64_t>(kWords);
};

class ReplayFilter {
 public:
  // The senders heard from most lately have a window each. Of the rest, only the highest counter is
  // kept, which refuses every replay too, but also a packet that was merely overtaken. When those
  // marks run out, the addresses that have the most lose their oldest.
  static constexpr size_t kWindows = 1 << 10, kMarks = 1 << 16;

  struct Sender {
    bool operator==(const Sender&) const = default;
    template <typename State>
    friend State AbslHashValue(State state, const Sender& it) {
      return State::combine(std::move(state), it.address, it.name, it.key);
    }

    IpAddress address;  // So that one client of a server cannot move another's window.
    uint64_t name;      // Its epoch and SSI.
    uint64_t key = 0;   // A fingerprint, so that what was done with a leaked key ends with it.
  };

  ReplayFilter() = default;
  ReplayFilter(const ReplayFilter&) = delete;
  ReplayFilter& operator=(const ReplayFilter&) = delete;

  bool Admit(const Sender& sender, uint64_t counter) {
    ReplayWindow* window = windows_.Find(sender);
    return (window != nullptr ? *window : Reopen(sender)).Admit(counter);
  }

 private:
  static constexpr size_t kMostMarks = kMarks + kMarks / 2;

  struct HighestSeen {
    uint64_t next;
    uint64_t serial;
  };

  ReplayWindow& Reopen(const Sender& sender);
  void Mark(const Sender& sender, uint64_t next);
  void ForgetSome();

  absl::flat_hash_map<Sender, HighestSeen> marks_;
  uint64_t marks_made_ = 0;
  Recent<Sender, ReplayWindow, kWindows> windows_{
      [this](const Sender& sender, const ReplayWindow& window) { Mark(sender, window.next()); }};
};

}  // namespace spraynic::tss
