// Sleeps until a time, an interrupt, or a frame on a port that has a descriptor.
#pragma once

#include <poll.h>

#include <algorithm>
#include <vector>

#include "lib/base/file_descriptor.h"
#include "lib/base/nanos.h"

namespace spraynic::ethdev {

inline constexpr Nanos kShortestNap = 20 * kMicrosecond;

// A port with no descriptor is polled after naps that grow with the time it has been idle.
inline Nanos NapAfter(Nanos idle, Nanos longest) {
  constexpr int kIdleTimePerNap = 32;
  return std::clamp(idle / kIdleTimePerNap, kShortestNap, longest);
}

// Any thread may call either method at any time.
class Sleeper {
 public:
  explicit Sleeper(const std::vector<int>& descriptors);

  void SleepUntil(Nanos until) const;
  void Interrupt() const;

 private:
  FileDescriptor interrupts_;
  std::vector<pollfd> watched_;  // The first is `interrupts_`.
};

}  // namespace spraynic::ethdev
