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

// Places the end of a message. Programs poll on its last byte or word, and memcpy stores in any
// order, so the widest aligned word at the end goes in one store, after everything else.
inline void PlaceMessageEnd(uint8_t* target, Bytes data) {
  using placement_internal::PlaceEndingWith;
  PlaceEndingWith<uint64_t>(target, data) || PlaceEndingWith<uint32_t>(target, data) ||
      PlaceEndingWith<uint16_t>(target, data) || PlaceEndingWith<uint8_t>(target, data);
}

}  // namespace spraynic
