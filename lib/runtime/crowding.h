// Whether a polling thread has to share its core with other processes.
#pragma once

#include "lib/base/nanos.h"

namespace spraynic {

class CrowdGauge {
 public:
  // Of the calling thread, lately. It asks the kernel only now and then.
  static bool IsCrowded(Nanos now) {
    static thread_local CrowdGauge gauge;
    if (now - gauge.read_at_ >= kPeriod) gauge.Read(now);
    return gauge.crowded_;
  }

 private:
  static constexpr Nanos kPeriod = 4 * kMillisecond;

  void Read(Nanos now);

  Nanos read_at_ = 0;
  Nanos processor_time_ = 0;
  long turns_lost_ = 0;
  bool crowded_ = false;
};

}  // namespace spraynic
