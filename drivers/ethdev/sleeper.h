// Sleeps until a time, an interrupt, or a frame on a port that has a descriptor.
#pragma once

#include <poll.h>

#include <vector>

#include "drivers/ethdev/file_descriptor.h"
#include "lib/base/nanos.h"

namespace spraynic::ethdev {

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
