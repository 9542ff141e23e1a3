// Copying into memory that another thread may be watching.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>

#include "lib/base/bytes.h"

namespace spraynic {
namespace placement_internal {

template <typename Word>
bool PlaceEndingWith(uint8_t* target, Bytes data) {
  if (data.size() < sizeof(Word)) return false;
  const size_t body = data.size() - sizeof(Word);
  if (reinterpret_cast<uintptr_t>(target + body) % sizeof(Word) != 0) return false;
  std::memcpy(target, data.data(), body);
  std::atomic_ref(*reinterpret_cast<Word*>(target + body))
      .store(LoadRaw<Word>(data.data() + body), std::memory_order_release);
  return true;
}

}  // namespace placement_internal

// Programs poll on the last byte or word of a message, and memcpy stores in any order. So at the
// end of a message the widest aligned word goes in one store, after everything else.
inline void Place(uint8_t* target, Bytes data, bool ends_message) {
  using placement_internal::PlaceEndingWith;
  if (!ends_message) {
    std::memcpy(target, data.data(), data.size());
    return;
  }
  PlaceEndingWith<uint64_t>(target, data) || PlaceEndingWith<uint32_t>(target, data) ||
      PlaceEndingWith<uint16_t>(target, data) || PlaceEndingWith<uint8_t>(target, data);
}

}  // namespace spraynic
