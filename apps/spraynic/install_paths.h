// Finds the parts that are installed in the private directory, wherever the tree has been moved.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"

namespace spraynic {

// The absolute path of the file `name`. In the build tree it is in `source_directory`, such as
// "apps/gen".
absl::StatusOr<std::filesystem::path> PrivateFile(const char* name, const char* source_directory);

}  // namespace spraynic
