#include "drivers/ethdev/sleeper.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>

#include "lib/base/clock.h"

namespace spraynic::ethdev {
namespace {

// A socket reports that its interface went down until the error is read, and a deleted tap
// reports it for ever. Either way the descriptor is left out of the rest of this sleep.
bool DropIfFailed(pollfd& watched) {
  if ((watched.revents & ~POLLIN) == 0) return false;
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(watched.fd, SOL_SOCKET, SO_ERROR, &error, &size);
  watched.fd = -1;
  return true;
}

}  // namespace

Sleeper::Sleeper(const std::vector<int>& descriptors)
    : interrupts_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)),
      watched_{{.fd = interrupts_.get(), .events = POLLIN}} {
  for (const int fd : descriptors) watched_.push_back({.fd = fd, .events = POLLIN});
}

void Sleeper::SleepUntil(Nanos until) const {
  std::vector<pollfd> watched = watched_;
  int ready = 0;
  do {
    const Nanos left = std::max<Nanos>(until - MonotonicNow(), 0);
    const timespec timeout{.tv_sec = left / kSecond, .tv_nsec = left % kSecond};
    ready = ppoll(watched.data(), watched.size(), &timeout, nullptr);
  } while (ready > 0 && std::count_if(watched.begin(), watched.end(), DropIfFailed) == ready);
  if (eventfd_t count = 0; watched[0].revents != 0) eventfd_read(interrupts_.get(), &count);
}

void Sleeper::Interrupt() const { eventfd_write(interrupts_.get(), 1); }

}  // namespace spraynic::ethdev
