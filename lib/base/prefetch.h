// Asks for memory that is about to be used.
#pragma once

#include <cstddef>
#include <cstdint>

namespace spraynic {

// It is only a hint, so the range need not be all of one object, or mapped. GCC takes a loop of
// __builtin_prefetch to have no effect, and drops the call.
inline void Prefetch(const void* start, size_t size) {
  for (size_t offset = 0; offset < size; offset += 64) {
    asm volatile("prefetcht0 (%0)" : : "r"(static_cast<const char*>(start) + offset));
  }
}

// Starts to take a line from any other core that has it. Unless the whole build is for processors
// that have this instruction, __builtin_prefetch only shares the line. Of the others, those that
// have SSE4.2 all ignore it.
inline void PrefetchToWrite(const uint8_t* line) {
  if (__builtin_cpu_supports("sse4.2")) asm("prefetchw %0" : : "m"(*line));
}

}  // namespace spraynic
