#include "lib/provider/wakeup.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <chrono>

#include "lib/base/clock.h"
#include "lib/provider/object.h"
#include "lib/runtime/waking.h"

namespace spraynic::provider {

Nanos DeadlineAfter(int timeout) {
  return timeout < 0 ? kNever : MonotonicNow() + timeout * kMillisecond;
}

Wakeup::~Wakeup() {
  if (fd_ >= 0) close(fd_);
}

int Wakeup::Open(const char* call) {
  if (kind_ == FI_WAIT_NONE || kind_ == FI_WAIT_YIELD) return 0;
  if (kind_ != FI_WAIT_UNSPEC && kind_ != FI_WAIT_FD) {
    return Refuse(call, FI_ENOSYS, "that wait object is not offered; use FI_WAIT_FD");
  }
  fd_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  return fd_ < 0 ? -errno : 0;
}

int Wakeup::Control(int command, void* argument) const {
  if (command == FI_GETWAITOBJ) {
    *static_cast<fi_wait_obj*>(argument) = fd_ >= 0 ? FI_WAIT_FD : kind_;
    return 0;
  }
  if (command != FI_GETWAIT) return -FI_ENOSYS;
  if (fd_ < 0) return -FI_ENODATA;
  *static_cast<int*>(argument) = fd_;
  return 0;
}

void Wakeup::Wait(uint64_t ticket, Nanos deadline) {
  std::unique_lock lock(mutex_);
  const auto noticed = [&] { return notices_ != ticket; };
  if (deadline == kNever) return notified_.wait(lock, noticed);
  notified_.wait_for(lock, std::chrono::nanoseconds(deadline - MonotonicNow()), noticed);
}

void Wakeup::ArmDescriptor() {
  armed_ = true;
  eventfd_t count = 0;
  if (fd_ >= 0) eventfd_read(fd_, &count);
}

void Wakeup::Deliver() {
  armed_ = false;
  Waking::Note();
  {
    const std::lock_guard lock(mutex_);
    ++notices_;
  }
  notified_.notify_all();
  if (fd_ >= 0) eventfd_write(fd_, 1);
}

}  // namespace spraynic::provider
