// Answers `spraynic top` from inside a program.
#pragma once

#include <atomic>
#include <thread>

#include "lib/runtime/counter_page.h"
#include "lib/runtime/device.h"

namespace spraynic {

// Its thread sleeps until a watcher rings the page's doorbell. It then takes the device for a few
// QPs at a time, and leaves the answer in the page, so it never waits for the watcher.
class Inspector {
 public:
  Inspector(Device& device, CounterPage& page);
  Inspector(const Inspector&) = delete;
  Inspector& operator=(const Inspector&) = delete;
  ~Inspector();

 private:
  void Run();

  Device& device_;
  CounterPage& page_;
  std::atomic<bool> stopping_{false};
  std::thread thread_;
};

}  // namespace spraynic
