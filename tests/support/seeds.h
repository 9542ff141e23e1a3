// Seeds for property tests.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>

namespace spraynic::testing {

// Runs `property(seed)` for seeds 1 to `count` and stops at the first that fails, which the failure
// names. SPRAYNIC_SEED replays one seed; SPRAYNIC_SEEDS replaces `count`, and SPRAYNIC_SEED_DIVISOR
// divides it.
template <typename Property>
void ForEachSeed(uint64_t count, Property property) {
  const auto number = [](const char* name, uint64_t otherwise) {
    const char* text = std::getenv(name);
    return text == nullptr ? otherwise : std::strtoull(text, nullptr, 10);
  };
  const uint64_t share = (count - 1) / number("SPRAYNIC_SEED_DIVISOR", 1) + 1;
  const uint64_t last = number("SPRAYNIC_SEED", number("SPRAYNIC_SEEDS", share));
  for (uint64_t seed = number("SPRAYNIC_SEED", 1); seed <= last; ++seed) {
    SCOPED_TRACE(::testing::Message() << "replay with SPRAYNIC_SEED=" << seed);
    property(seed);
    if (::testing::Test::HasFailure()) return;
  }
}

}  // namespace spraynic::testing
