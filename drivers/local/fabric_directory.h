// Where each local fabric lies, and how its directory appears and goes in one step.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "drivers/local/file_locks.h"

namespace spraynic::fabric_directory {

inline constexpr char kStateFile[] = "state";

// The directory of the fabric with this name, whether or not it exists.
absl::StatusOr<std::filesystem::path> Of(absl::string_view typed_name);
bool Exists(const std::filesystem::path& directory);
absl::StatusOr<std::vector<std::string>> Names();

// Held to create, delete, join or change any fabric, and never while frames move. Taking it removes
// what a holder that was killed had half made or half removed.
absl::StatusOr<ExclusiveSection> Lock(const std::filesystem::path& directory);

// These two need the lock. `fill` is given an empty directory, which then replaces any other.
absl::Status Make(const std::filesystem::path& directory,
                  absl::FunctionRef<absl::Status(const std::filesystem::path&)> fill);
absl::Status Remove(const std::filesystem::path& directory);

}  // namespace spraynic::fabric_directory
