// The files by which the kernel would announce spray0, kept in the user's directory.
#pragma once

#include <filesystem>

#include "absl/status/statusor.h"

namespace spraynic::sysfs {

// The absolute path for kRootVariable. The tree is made on first use and never changes, so any
// number of programs share it and none has to remove it.
absl::StatusOr<std::filesystem::path> ProvideTree();

}  // namespace spraynic::sysfs
