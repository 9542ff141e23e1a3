#include "drivers/local/doorbell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace spraynic {

void Doorbell::Wait(Nanos until) {
  const timespec deadline{.tv_sec = until / kSecond, .tv_nsec = until % kSecond};
  syscall(SYS_futex, &armed_, FUTEX_WAIT_BITSET, 1, until == kNever ? nullptr : &deadline, nullptr,
          FUTEX_BITSET_MATCH_ANY);
}

// The kernel does both in one step. A sender killed between two steps would leave a sleeper that no
// one else would wake.
void Doorbell::DisarmAndWake() {
  syscall(SYS_futex, &armed_, FUTEX_WAKE_OP, INT_MAX, nullptr, &armed_,
          FUTEX_OP(FUTEX_OP_SET, 0, FUTEX_OP_CMP_EQ, 0));
}

}  // namespace spraynic
