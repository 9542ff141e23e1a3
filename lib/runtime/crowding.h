// Whether a polling thread has to share its core with other processes.
#pragma once

#include "lib/base/nanos.h"

namespace spraynic {

// What the kernel has counted of one thread and its process.
struct CoreUse {
  static CoreUse OfCaller(Nanos now);

  // Whether, since `earlier`, the thread has had to share its core with another process, or with
  // another thread that polls.
  bool WasCrowdedSince(const CoreUse& earlier) const;

  Nanos at = 0;
  Nanos process_time = 0;
  long turns_lost = 0;  // Times that it gave way while it could have run.
  long sleeps = 0;
  long process_sleeps = 0;
};

// Of the calling thread, lately. It asks the kernel only now and then.
inline bool IsCoreCrowded(Nanos now) {
  constexpr Nanos kPeriod = 4 * kMillisecond;
  static thread_local struct {
    CoreUse use;
    bool crowded = false;
  } last;
  if (now - last.use.at >= kPeriod) {
    const CoreUse use = CoreUse::OfCaller(now);
    last = {use, use.WasCrowdedSince(last.use)};
  }
  return last.crowded;
}

}  // namespace spraynic
