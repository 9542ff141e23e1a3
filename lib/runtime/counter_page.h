// A device's counters, in a file under UserDirectory() that `spraynic stat` reads while it runs.
// Its answers to `spraynic top` follow them. Readers take no lock, so none can hold a device up.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "drivers/driver.h"
#include "drivers/local/doorbell.h"
#include "drivers/local/owned_file.h"
#include "lib/base/counters.h"
#include "lib/runtime/inspection.h"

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
  int queue = 0;
  std::string page_name;  // Unique, which a process id is not.
  Nanos taken_at = 0;
  std::string program;
  std::string description;
  std::vector<std::string> addresses;
  std::array<uint64_t, kCounterCount> counters{};
  std::vector<PlaneTraffic> planes;
  // Only from InspectAll. If the device did not answer in time, an earlier answer, or nothing.
  std::optional<Inspection> inspection;
};

class CounterPage {
 public:
  // These three also remove the pages of processes that have died.
  static absl::StatusOr<std::unique_ptr<CounterPage>> Create(const DriverInfo& link, int queue = 0);
  // In order of process id.
  static absl::StatusOr<std::vector<CounterSnapshot>> ReadAll();
  // Also asks each device, or those of one process, for an Inspection, and waits up to `patience`.
  static absl::StatusOr<std::vector<CounterSnapshot>> InspectAll(std::optional<pid_t> pid,
                                                                 Nanos patience);

  Counters& counters() const;
  CounterSnapshot Snapshot() const;

  // A watcher rings it, again and again until it has its answer.
  Doorbell& doorbell() const;
  absl::Status Publish(const Inspection& inspection);

  // Hides the page from readers. Its counters stay usable. Does nothing in a forked child.
  void Withdraw() const { owned_->Withdraw(); }

 private:
  CounterPage(std::unique_ptr<OwnedFile> owned, Mapping mapping);

  const std::unique_ptr<OwnedFile> owned_;
  const Mapping mapping_;
};

}  // namespace spraynic
