// The sleep of one thread, which others can cut short, or lengthen without waking it.
#pragma once

#include <atomic>
#include <cstdint>

#include "lib/base/file_descriptor.h"
#include "lib/base/nanos.h"

namespace spraynic {

// Times are on the monotonic clock.
class Alarm {
 public:
  Alarm();

  // True if it was rung, now or since the last sleep.
  bool SleepUntil(Nanos until);
  // Changes the end of the sleep that is under way, if there is one.
  void MoveTo(Nanos until) const;
  void Ring();

 private:
  enum class State : uint8_t { kAwake, kAsleep, kRung };

  const FileDescriptor timer_;
  const FileDescriptor bell_;
  std::atomic<State> state_{State::kAwake};
};

}  // namespace spraynic
