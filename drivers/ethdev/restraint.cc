#include "drivers/ethdev/restraint.h"

#include <linux/if_packet.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <cstddef>
#include <future>

#include "drivers/ethdev/classic_bpf.h"

namespace spraynic::ethdev {
namespace {

ClassicBpf SkipHarmfulCalls() {
  constexpr uint32_t kSkip = SECCOMP_RET_ERRNO;  // With an errno of 0.
  ClassicBpf code;
  const auto load_argument = [&](size_t index) {
    code.Load(BPF_W, offsetof(seccomp_data, args) + index * sizeof(uint64_t));
  };
  code.Load(BPF_W, offsetof(seccomp_data, nr));
  code.When(SYS_ioctl, [&] {
    load_argument(1);
    code.ReturnWhen(SIOCSIFFLAGS, kSkip);
    code.ReturnWhen(SIOCSIFHWADDR, kSkip);
    code.Return(SECCOMP_RET_ALLOW);
  });
  code.When(SYS_setsockopt, [&] {
    load_argument(1);
    code.When(SOL_PACKET, [&] {
      load_argument(2);
      code.ReturnWhen(PACKET_FANOUT, kSkip);
      code.Return(SECCOMP_RET_ALLOW);
    });
    code.Return(SECCOMP_RET_ALLOW);
  });
  code.Return(SECCOMP_RET_ALLOW);
  return code;
}

}  // namespace

int RunRestrained(const std::function<int()>& step) {
  const auto restrained = [&] {
    ClassicBpf code = SkipHarmfulCalls();
    const sock_fprog filter = code.program();
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
    return step();
  };
  return std::async(std::launch::async, restrained).get();
}

void JoinInFanout(const std::vector<int>& sockets) {
  if (sockets.size() < 2) return;
  int group = (PACKET_FANOUT_CBPF | PACKET_FANOUT_FLAG_UNIQUEID) << 16;
  for (const int socket : sockets) {
    socklen_t size = sizeof group;
    setsockopt(socket, SOL_PACKET, PACKET_FANOUT, &group, size);
    getsockopt(socket, SOL_PACKET, PACKET_FANOUT, &group, &size);
  }
}

}  // namespace spraynic::ethdev
