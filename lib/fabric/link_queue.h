// The two queues at one end of a link, kept as the times at which they will be empty.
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
  Ticks DataBacklog(Ticks now) const { return Backlog(data_until_, now); }
  Ticks PriorityBacklog(Ticks now) const { return Backlog(priority_until_, now); }

  // Each returns how long after `now` the frame's last bit leaves.
  Ticks AddData(Ticks now, Ticks sending) { return Extend(data_until_, now, sending); }
  Ticks AddPriority(Ticks now, Ticks sending) {
    Extend(data_until_, now, sending);
    return Extend(priority_until_, now, sending);
  }

 private:
  static Ticks Backlog(const std::atomic<Ticks>& until, Ticks now) {
    return std::max<Ticks>(until.load(std::memory_order_relaxed) - now, 0);
  }
  static Ticks Extend(std::atomic<Ticks>& until, Ticks now, Ticks sending) {
    const Ticks wait = Backlog(until, now) + sending;
    until.store(now + wait, std::memory_order_relaxed);
    return wait;
  }

  std::atomic<Ticks> data_until_{0};
  std::atomic<Ticks> priority_until_{0};
};

}  // namespace spraynic
