// Counters as `spraynic stat --json` and --stats give them.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "lib/runtime/counter_page.h"

namespace spraynic {

// One object on one line, with every counter.
std::string ToJson(const CounterSnapshot& snapshot);

// Creates the file if need be. Text that several processes append is not interleaved.
absl::Status AppendToFile(const std::string& path, absl::string_view text);

}  // namespace spraynic
