#include "lib/provider/wakeup.h"

#include <sys/eventfd.h>

#include <chrono>

#include "lib/base/clock.h"
#include "lib/provider/object.h"
#include "lib/runtime/waking.h"

namespace spraynic::provider {

Nanos DeadlineAfter(int timeout) {
  return timeout < 0 ? kNever : MonotonicNow() + timeout * kMillisecond;
}

int Wakeup::Open(const char* call) {
  if (kind_ == FI_WAIT_NONE || kind_ == FI_WAIT_YIELD) return 0;
  if (kind_ != FI_WAIT_UNSPEC && kind_ != FI_WAIT_FD) {
    return Refuse(call, FI_ENOSYS, "that wait object is not offered; use FI_WAIT_FD");
  }
  bell_->descriptor = FileDescriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  return fd() < 0 ? -errno : 0;
}

int Wakeup::Control(int command, void* argument) const {
  if (command == FI_GETWAITOBJ) {
    *static_cast<fi_wait_obj*>(argument) = fd() >= 0 ? FI_WAIT_FD : kind_;
    return 0;
  }
  if (command != FI_GETWAIT) return -FI_ENOSYS;
  if (fd() < 0) return -FI_ENODATA;
  *static_cast<int*>(argument) = fd();
  return 0;
}

void Wakeup::Wait(uint64_t ticket, Nanos deadline) {
  std::unique_lock lock(mutex_);
  const auto noticed = [&] { return notices_ != ticket; };
  if (deadline == kNever) return bell_->notified.wait(lock, noticed);
  bell_->notified.wait_for(lock, std::chrono::nanoseconds(deadline - MonotonicNow()), noticed);
}

void Wakeup::ArmDescriptor() {
  armed_ = true;
  eventfd_t count = 0;
  if (fd() >= 0) eventfd_read(fd(), &count);
}

void Wakeup::Deliver() {
  armed_ = false;
  {
    const std::lock_guard lock(mutex_);
    ++notices_;
  }
  Waking::Run([bell = bell_] {
    bell->notified.notify_all();
    if (bell->descriptor.get() >= 0) eventfd_write(bell->descriptor.get(), 1);
  });
}

}  // namespace spraynic::provider
