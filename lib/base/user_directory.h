// Where one user's fabrics and counter pages live.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"

namespace spraynic {

// SPRAYNIC_DIR if set, and otherwise /dev/shm/spraynic-UID. Made on first use. Refused unless it
// belongs to this user and is closed to all others.
absl::StatusOr<std::filesystem::path> UserDirectory();

}  // namespace spraynic
