// A device's counters, in a file under UserDirectory() that `spraynic stat` reads while it runs.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "drivers/driver.h"
#include "drivers/local/shared_file.h"
#include "lib/base/counters.h"

namespace spraynic {

struct PlaneTraffic {
  uint64_t tx_frames = 0;
  uint64_t tx_bytes = 0;
  uint64_t rx_frames = 0;
  uint64_t rx_bytes = 0;
};

// One device at one moment.
struct CounterSnapshot {
  pid_t pid = 0;
  std::string program;
  std::string description;
  std::vector<std::string> addresses;
  std::array<uint64_t, kCounterCount> counters{};
  std::vector<PlaneTraffic> planes;
};

class CounterPage {
 public:
  // Both also remove the pages of processes that have died.
  static absl::StatusOr<std::unique_ptr<CounterPage>> Create(const DriverInfo& link);
  // In order of process id.
  static absl::StatusOr<std::vector<CounterSnapshot>> ReadAll();

  ~CounterPage() { Withdraw(); }

  Counters& counters() const;
  CounterSnapshot Snapshot() const;

  // Hides the page from readers. Its counters stay usable. Does nothing in a forked child.
  void Withdraw() const;

 private:
  CounterPage(std::filesystem::path path, SharedFile file, Mapping mapping);

  const std::filesystem::path path_;
  const SharedFile file_;  // Holds the lock which shows that the process lives.
  const Mapping mapping_;
  const pid_t owner_;
};

}  // namespace spraynic
