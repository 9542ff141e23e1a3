// The memory that one NIC uses in a turn. A large fabric's NICs do not fit in any cache, and
// finding that out one miss at a time would be most of a run. So each is fetched just before its
// turn.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "lib/base/prefetch.h"
#include "lib/nic/nic.h"

namespace spraynic::sim {

// It is only a hint: what it names may have been freed since.
class WorkingSet {
 public:
  void Fetch() const {
    for (uint32_t i = 0; i < count_; ++i) Prefetch(starts_[i], sizes_[i]);
  }
  // Looks again after each turn at first, and then ever more rarely.
  void AfterTurn(Nic& nic) {
    if (std::has_single_bit(++turns_)) Survey(nic);
  }

 private:
  static constexpr size_t kCapacity = 12;

  void Survey(Nic& nic);
  template <typename Object>
  void Add(const Object* object) {
    if (object == nullptr || count_ == kCapacity) return;
    starts_[count_] = object;
    sizes_[count_++] = sizeof *object;
  }

  std::array<const void*, kCapacity> starts_;
  std::array<uint16_t, kCapacity> sizes_;
  uint32_t count_ = 0;
  uint32_t turns_ = 0;
};

}  // namespace spraynic::sim
