// Waiting for one descriptor.
#pragma once

#include <poll.h>

#include "lib/base/nanos.h"

namespace spraynic {

// True once `fd` has input or has ended. False after `timeout`, which may be kNever, or a signal.
inline bool WaitForInput(int fd, Nanos timeout) {
  pollfd watched{.fd = fd, .events = POLLIN};
  const timespec limit{.tv_sec = timeout / kSecond, .tv_nsec = timeout % kSecond};
  return ppoll(&watched, 1, timeout == kNever ? nullptr : &limit, nullptr) > 0;
}

}  // namespace spraynic
