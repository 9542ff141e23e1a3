// Copying into memory that another thread may be watching.
#pragma once

#include <atomic>
#include <cstdint>
#include <cstring>

#include "absl/functional/function_ref.h"
#include "lib/base/bytes.h"

namespace spraynic {

// memcpy, or for long copies a stand-in that does other work meanwhile.
struct Copier {
  using StandIn = absl::FunctionRef<void(uint8_t* target, Bytes data)>;
  static constexpr size_t kShortestLong = 256;  // The smallest path MTU.

  void operator()(uint8_t* target, Bytes data) const {
    if (data.size() >= kShortestLong && stand_in != nullptr) return (*stand_in)(target, data);
    std::memcpy(target, data.data(), data.size());
  }

  const StandIn* stand_in = nullptr;
};

namespace placement_internal {

template <typename Word>
bool PlaceEndingWith(uint8_t* target, Bytes data, Copier copy) {
  if (data.size() < sizeof(Word)) return false;
  const size_t body = data.size() - sizeof(Word);
  if (reinterpret_cast<uintptr_t>(target + body) % sizeof(Word) != 0) return false;
  copy(target, data.first(body));
  std::atomic_ref(*reinterpret_cast<Word*>(target + body))
      .store(LoadRaw<Word>(data.data() + body), std::memory_order_release);
  return true;
}

}  // namespace placement_internal

// Programs poll on the last byte or word of a message, and a copy stores in any order. So at the
// end of a message the widest aligned word goes in one store, after everything else.
inline void Place(uint8_t* target, Bytes data, bool ends_message, Copier copy = {}) {
  using placement_internal::PlaceEndingWith;
  if (!ends_message) return copy(target, data);
  PlaceEndingWith<uint64_t>(target, data, copy) || PlaceEndingWith<uint32_t>(target, data, copy) ||
      PlaceEndingWith<uint16_t>(target, data, copy) || PlaceEndingWith<uint8_t>(target, data, copy);
}

}  // namespace spraynic
