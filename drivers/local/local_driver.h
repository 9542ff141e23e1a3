// The driver of the local fabric. The sender's core walks each frame through every switch and
// leaves it in a shared-memory ring, where the receiver reads it in place.
#pragma once

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "drivers/driver.h"

namespace spraynic {

// The fabric named "default" appears on first use; any other must exist. With no `host` this takes
// the next free one, and successive ones are on different leaves. A `host` that is in use is
// shared. Times are those of MonotonicNow.
absl::StatusOr<std::unique_ptr<Driver>> AttachToLocalFabric(absl::string_view name,
                                                            std::optional<int> host = std::nullopt);

}  // namespace spraynic
