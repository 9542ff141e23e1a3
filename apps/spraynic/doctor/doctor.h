// spraynic doctor: what this machine can run, and the remedy for what it cannot.
#pragma once

#include "absl/status/status.h"

namespace spraynic::doctor {

// Prints its findings. An error only if programs cannot run on the local fabric.
absl::Status Run();

}  // namespace spraynic::doctor
