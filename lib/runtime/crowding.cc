#include "lib/runtime/crowding.h"

#include <sys/resource.h>

#include <ctime>
#include <utility>

namespace spraynic {

// The thread was put aside more often than it went to sleep, and not for its process's other
// threads.
void CrowdGauge::Read(Nanos now) {
  rusage usage{};
  timespec used{};
  getrusage(RUSAGE_THREAD, &usage);
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  const Nanos processor_time = used.tv_sec * kSecond + used.tv_nsec;
  const long turns_lost = usage.ru_nivcsw - usage.ru_nvcsw;
  const Nanos ran = processor_time - std::exchange(processor_time_, processor_time);
  const Nanos elapsed = now - std::exchange(read_at_, now);
  crowded_ = turns_lost > std::exchange(turns_lost_, turns_lost) && ran < elapsed * 2 / 3;
}

}  // namespace spraynic
