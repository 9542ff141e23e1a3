// spraynic stat: the counters of this user's running devices.
#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "absl/status/statusor.h"

namespace spraynic {

struct CounterSnapshot;

struct StatOptions {
  std::optional<pid_t> pid;
  bool json = false;
  bool prometheus = false;
  bool all = false;
};

absl::Status Stat(const StatOptions& options);

// All, or those of one process, which must have one.
absl::StatusOr<std::vector<CounterSnapshot>> ReadDevices(std::optional<pid_t> pid);

}  // namespace spraynic
