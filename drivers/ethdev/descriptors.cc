#include "drivers/ethdev/descriptors.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iterator>

#include "absl/strings/numbers.h"

namespace spraynic::ethdev {
namespace {

bool IsPacketSocket(int fd) {
  int domain = 0;
  socklen_t size = sizeof domain;
  return getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 &&
         (domain == AF_PACKET || domain == AF_XDP);
}

// Tells a socket from a later one with the same number. 0 if it is closed.
ino_t IdentityOf(int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 ? status.st_ino : 0;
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

TapTrigger HideFromProgram(int fd) {
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  const int flags = fcntl(fd, F_GETFL);
  if ((flags & O_ASYNC) == 0) return nullptr;
  fcntl(fd, F_SETFL, flags & ~O_ASYNC);
  struct sigaction action{};
  sigaction(fcntl(fd, F_GETSIG), nullptr, &action);
  return action.sa_handler;
}

void CloseIfLeftOpen(const std::vector<int>& sockets, const std::function<void()>& step) {
  std::vector<ino_t> before(sockets.size());
  std::ranges::transform(sockets, before.begin(), IdentityOf);
  step();
  for (size_t i = 0; i < sockets.size(); ++i) {
    if (before[i] != 0 && IdentityOf(sockets[i]) == before[i]) close(sockets[i]);
  }
}

std::vector<int> DescriptorsSince(const std::set<int>& earlier) {
  std::vector<int> added;
  std::ranges::set_difference(PacketDescriptors(), earlier, std::back_inserter(added));
  return added;
}

}  // namespace spraynic::ethdev
