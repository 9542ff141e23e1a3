// Keeps a keyring in step with a key file and the clock.
#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "lib/tss/keys.h"

namespace spraynic::tss {

// A thread reads the file again ten times a second for as long as the keyring lives, so that a slow
// file system never holds up a packet. If the file turns bad, the last good one stays in force.
absl::StatusOr<std::shared_ptr<const Keyring>> WatchKeyFile(const std::string& path);

}  // namespace spraynic::tss
