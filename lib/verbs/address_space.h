// What this process has mapped.
#pragma once

#include <cstddef>

namespace spraynic::verbs {

// Whether every byte of the range can be read and, if `write`, written. The cost does not grow
// with the length.
bool IsAccessible(const void* start, size_t length, bool write);

// Gives the range its pages, as an access would, but without the signal if it cannot.
bool Populate(const void* start, size_t length, bool write);

// IsAccessible for a range that is about to be used, and so may as well be populated. A longer one
// than this is not, since that would hold up the NIC.
inline constexpr size_t kLargestFaultIn = 4 << 20;
bool FaultIn(const void* start, size_t length, bool write);

// memcpy, but false rather than a signal if either range goes away.
bool CopyIfMapped(void* to, const void* from, size_t length);

}  // namespace spraynic::verbs
