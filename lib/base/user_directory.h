// Where one user's fabrics and counter pages live.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"

namespace spraynic {

// SPRAYNIC_DIR if set, and otherwise /dev/shm/spraynic-UID. Made on first use. Refused unless it
// belongs to this user and is closed to all others. The path is absolute.
absl::StatusOr<std::filesystem::path> UserDirectory();

// "cannot ACTION PATH", for a file in that directory, with the cause and any remedy. OK if the
// errno value is 0.
absl::Status FileError(int error, const char* action, const std::filesystem::path& path);

}  // namespace spraynic
