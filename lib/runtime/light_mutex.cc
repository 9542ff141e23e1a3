#include "lib/runtime/light_mutex.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

#include "lib/base/nanos.h"

namespace spraynic {

// The thread that gets the lock leaves it marked as wanted, for any others that are still asleep.
void LightMutex::Wait() {
  static constexpr timespec kLongestSleep{.tv_nsec = 200 * kMicrosecond};
  const int error = errno;
  for (wanted_ = true; !try_lock(); wanted_ = true) {
    syscall(SYS_futex, &locked_, FUTEX_WAIT_PRIVATE, 1, &kLongestSleep);
  }
  errno = error;
}

void LightMutex::Wake() {
  if (wanted_.exchange(false)) syscall(SYS_futex, &locked_, FUTEX_WAKE_PRIVATE, 1);
}

}  // namespace spraynic
