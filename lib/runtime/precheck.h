// Finds out cheaply, before a program starts, what would keep its device from opening.
#pragma once

#include "absl/status/status.h"
#include "lib/runtime/options.h"

namespace spraynic {

// Does not start DPDK, so a port that passes may still fail to open.
absl::Status Precheck(const DeviceOptions& options);

}  // namespace spraynic
