// Wakes whoever waits for a queue or a counter.
#pragma once

#include <rdma/fi_eq.h>

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>

#include "lib/base/file_descriptor.h"
#include "lib/base/nanos.h"

namespace spraynic::provider {

// When a call with this timeout, in milliseconds, gives up.
Nanos DeadlineAfter(int timeout);

// Arm, ArmDescriptor and Notify need the lock of the object that is waited for. While nobody waits,
// Notify costs nothing.
class Wakeup {
 public:
  explicit Wakeup(fi_wait_obj kind) : kind_(kind) {}
  Wakeup(const Wakeup&) = delete;
  Wakeup& operator=(const Wakeup&) = delete;

  // These two give what the libfabric call returns.
  int Open(const char* call);
  int Control(int command, void* argument) const;

  // Gives the ticket for a Wait that the next Notify ends.
  uint64_t Arm() {
    armed_ = true;
    return notices_;
  }
  void Wait(uint64_t ticket, Nanos deadline);
  // For fi_trywait: the descriptor is not readable until the next Notify.
  void ArmDescriptor();

  void Notify() {
    if (armed_) Deliver();
  }

 private:
  // Ringing may be put off until after its owner is closed.
  struct Bell {
    FileDescriptor descriptor;
    std::condition_variable notified;
  };

  int fd() const { return bell_->descriptor.get(); }
  void Deliver();

  const fi_wait_obj kind_;
  const std::shared_ptr<Bell> bell_ = std::make_shared<Bell>();
  bool armed_ = true;
  std::mutex mutex_;
  uint64_t notices_ = 0;  // Changed under both locks.
};

}  // namespace spraynic::provider
