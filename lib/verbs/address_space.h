// What this process has mapped.
#pragma once

#include <cstddef>

namespace spraynic::verbs {

// Whether every byte of the range can be read and, if `write`, written. The cost does not grow
// with the length.
bool IsAccessible(const void* start, size_t length, bool write);

}  // namespace spraynic::verbs
