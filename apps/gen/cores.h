// The cores that EAL arguments name.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace spraynic::gen {

// From `-l LIST` or `-c MASK`, in order; empty if there is neither. Refuses a core that this
// process may not use.
absl::StatusOr<std::vector<int>> EalCores(std::span<const std::string> eal_arguments);

// Binds one thread, or with 0 the caller, to `core`.
absl::Status Pin(pid_t thread, int core);

}  // namespace spraynic::gen
