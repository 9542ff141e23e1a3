// The one device of a process, set up from its environment. It has one or more queues, each a NIC
// in itself with its own QP numbers, memory keys, counters and lock.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/runtime/counter_page.h"
#include "lib/runtime/device.h"
#include "lib/runtime/inspector.h"
#include "lib/runtime/options.h"

namespace spraynic {

namespace control {
class Subscriber;
}

// One queue of the device.
class ProcessDevice {
 public:
  struct Releaser {
    void operator()(ProcessDevice* device) const;
  };
  using Handle = std::unique_ptr<ProcessDevice, Releaser>;

  // The first handle opens the device and the last closes it. A process may exit while it is open.
  // Each handle is to the queue that has the fewest, so what is made through one handle must not be
  // used with what is made through another.
  static absl::StatusOr<Handle> Acquire();

  // The queues of a further device, for a process that plays several hosts and does not fork.
  static absl::StatusOr<std::vector<std::unique_ptr<ProcessDevice>>> Open(DeviceOptions options,
                                                                          Device::Helper helper);
  ~ProcessDevice();

  // True in a forked child, for the device of its parent. Its rings are still the parent's, so
  // nothing else may be called. The child acquires a device of its own.
  bool inherited() const { return inherited_; }

  Device& device() { return device_; }
  const CounterPage& page() const { return *page_; }
  const DeviceOptions& options() const { return options_; }
  // Guarded by the device, apart from its store.
  control::Subscriber& subscriber() { return *subscriber_; }

 private:
  ProcessDevice(std::unique_ptr<Driver> driver, std::unique_ptr<CounterPage> page,
                std::unique_ptr<control::Subscriber> subscriber, const DeviceOptions& options,
                int queue, Device::Helper helper);

  static absl::Status OpenQueues();
  static void AfterForkInChild();
  // Runs after the program's own exit handlers, which may still use the device.
  [[gnu::destructor]] static void AtExit();
  void Report();

  bool inherited_ = false;
  int handles_ = 0;
  std::unique_ptr<control::Subscriber> subscriber_;
  const DeviceOptions options_;
  std::string stats_file_;
  std::unique_ptr<CounterPage> page_;
  Device device_;
  Inspector inspector_{device_, *page_};
};

}  // namespace spraynic
