// Asks for memory that is about to be read.
#pragma once

#include <cstddef>

namespace spraynic {

// It is only a hint, so the range need not be all of one object, or mapped.
inline void Prefetch(const void* start, size_t size) {
  for (size_t offset = 0; offset < size; offset += 64) {
    __builtin_prefetch(static_cast<const char*>(start) + offset);
  }
}

}  // namespace spraynic
