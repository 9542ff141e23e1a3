#include "drivers/ethdev/descriptors.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <future>
#include <memory>

#include "absl/strings/numbers.h"
#include "drivers/ethdev/eal.h"

namespace spraynic::ethdev {
namespace {

bool IsPacketSocket(int fd) {
  int domain = 0;
  socklen_t size = sizeof domain;
  return getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 &&
         (domain == AF_PACKET || domain == AF_XDP);
}

pid_t StartSignalTaker() {
  auto id = std::make_shared<std::promise<pid_t>>();
  StartServiceThread("spraynic-tap", [id] {
    id->set_value(gettid());
    sigset_t blocked;
    sigfillset(&blocked);
    // The PMD takes the first real-time signal that has no handler, counting from SIGRTMIN + 1.
    for (int signal = SIGRTMIN + 1; signal < SIGRTMAX; ++signal) sigdelset(&blocked, signal);
    while (true) sigsuspend(&blocked);
  });
  return id->get_future().get();
}

}  // namespace

std::set<int> PacketDescriptors() {
  namespace fs = std::filesystem;
  std::set<int> found;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc/self/fd", ignored)) {
    int fd = -1;
    if (absl::SimpleAtoi(entry.path().filename().native(), &fd) &&
        (IsPacketSocket(fd) || fs::read_symlink(entry, ignored) == "/dev/net/tun")) {
      found.insert(fd);
    }
  }
  return found;
}

void HideFromProgram(int fd) {
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  if ((fcntl(fd, F_GETFL) & O_ASYNC) == 0) return;
  static const pid_t taker = StartSignalTaker();
  const f_owner_ex owner{.type = F_OWNER_TID, .pid = taker};
  fcntl(fd, F_SETOWN_EX, &owner);
}

}  // namespace spraynic::ethdev
