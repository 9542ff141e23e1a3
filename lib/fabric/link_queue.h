// The three queues at one end of a link, kept as the times at which they will be empty.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "lib/base/nanos.h"

namespace spraynic {

// Time in 64ths of a nanosecond, since a small frame crosses a fast link in less than one.
using Ticks = int64_t;

inline constexpr Ticks kTicksPerNano = 64;

constexpr Ticks ToTicks(Nanos time) { return time * kTicksPerNano; }
constexpr Nanos CeilToNanos(Ticks time) { return (time + kTicksPerNano - 1) / kTicksPerNano; }

// All zeros is an idle link. Processes share these without locks: when two race, one frame goes
// uncharged, and a process that dies leaves nothing half done.
class LinkQueue {
 public:
  // While data waits, trimmed frames get one part in this many of the link (UET 1.0 §4.1). With
  // more, a large incast would fill the link with headers, and starve the data that they ask for.
  static constexpr int kTrimmedShare = 4;

  // A data frame waits for all that came before it, of any class.
  Ticks DataBacklog(Ticks now) const { return Backlog(busy_until_, now); }
  bool HoldsData(Ticks now) const { return Backlog(data_until_, now) != 0; }
  // These two are how long the frames of the class would take with the link to themselves.
  Ticks ControlBacklog(Ticks now) const { return Backlog(control_until_, now); }
  Ticks TrimmedBacklog(Ticks now) const {
    return HoldsData(now) ? Backlog(trimmed_until_, now) / kTrimmedShare : DataBacklog(now);
  }

  // Each returns how long after `now` the frame's last bit leaves.
  Ticks AddData(Ticks now, Ticks sending) {
    return Set(data_until_, now, Extend(busy_until_, now, sending));
  }
  Ticks AddControl(Ticks now, Ticks sending) {
    Extend(busy_until_, now, sending);
    return Extend(control_until_, now, sending);
  }
  Ticks AddTrimmed(Ticks now, Ticks sending) {
    const Ticks behind_all = Extend(busy_until_, now, sending);
    if (!HoldsData(now)) return Set(trimmed_until_, now, behind_all);
    const Ticks ahead = std::max(Backlog(trimmed_until_, now), ControlBacklog(now));
    return Set(trimmed_until_, now, ahead + kTrimmedShare * sending);
  }

 private:
  static Ticks Backlog(const std::atomic<Ticks>& until, Ticks now) {
    return std::max<Ticks>(until.load(std::memory_order_relaxed) - now, 0);
  }
  static Ticks Set(std::atomic<Ticks>& until, Ticks now, Ticks wait) {
    until.store(now + wait, std::memory_order_relaxed);
    return wait;
  }
  static Ticks Extend(std::atomic<Ticks>& until, Ticks now, Ticks sending) {
    return Set(until, now, Backlog(until, now) + sending);
  }

  std::atomic<Ticks> busy_until_{0};
  std::atomic<Ticks> data_until_{0};
  std::atomic<Ticks> control_until_{0};
  std::atomic<Ticks> trimmed_until_{0};
};

}  // namespace spraynic
