#include "lib/runtime/crowding.h"

#include <sys/resource.h>

namespace spraynic {

CoreUse CoreUse::OfCaller(Nanos now) {
  rusage thread{}, process{};
  getrusage(RUSAGE_THREAD, &thread);
  getrusage(RUSAGE_SELF, &process);
  const auto nanos = [](timeval time) {
    return time.tv_sec * kSecond + time.tv_usec * kMicrosecond;
  };
  return {.at = now,
          .process_time = nanos(process.ru_utime) + nanos(process.ru_stime),
          .turns_lost = thread.ru_nivcsw,
          .sleeps = thread.ru_nvcsw,
          .process_sleeps = process.ru_nvcsw};
}

bool CoreUse::WasCrowdedSince(const CoreUse& earlier) const {
  const Nanos elapsed = at - earlier.at;
  const long lost = turns_lost - earlier.turns_lost;
  // It was put aside more often than it went to sleep, and its process had far from a whole core.
  if (lost > sleeps - earlier.sleeps && process_time - earlier.process_time < elapsed * 2 / 3) {
    return true;
  }
  // Beside a rival that soon yields, a thread that spins has nearly all of the core, but gives way
  // often. Each turn that it gave to the helper ended in a sleep.
  constexpr Nanos kOften = 250 * kMicrosecond;
  return (lost - (process_sleeps - earlier.process_sleeps)) * kOften > elapsed;
}

}  // namespace spraynic
