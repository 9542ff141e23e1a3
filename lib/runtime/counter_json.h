// Counters as `spraynic stat --json` and --stats give them.
#pragma once

#include <string>

#include "lib/runtime/counter_page.h"

namespace spraynic {

// One object on one line, with every counter.
std::string ToJson(const CounterSnapshot& snapshot);

// Replaces each byte that is not part of a UTF-8 character with U+FFFD.
std::string ToValidUtf8(const std::string& text);

}  // namespace spraynic
