// Seeds for property tests.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>

namespace spraynic::testing {

// Runs `property(seed)` for `count` seeds and stops at the first that fails, which the failure
// names. SPRAYNIC_SEED is the first seed, and the only one unless SPRAYNIC_SEEDS replaces `count`.
// SPRAYNIC_SEED_DIVISOR divides `count`.
template <typename Property>
void ForEachSeed(uint64_t count, Property property) {
  const auto number = [](const char* name, uint64_t otherwise) {
    const char* text = std::getenv(name);
    return text == nullptr ? otherwise : std::strtoull(text, nullptr, 10);
  };
  const uint64_t share = (count - 1) / number("SPRAYNIC_SEED_DIVISOR", 1) + 1;
  const uint64_t first = number("SPRAYNIC_SEED", 1);
  const bool replays = std::getenv("SPRAYNIC_SEED") != nullptr;
  const uint64_t end = first + number("SPRAYNIC_SEEDS", replays ? 1 : share);
  for (uint64_t seed = first; seed < end; ++seed) {
    SCOPED_TRACE(::testing::Message() << "replay with SPRAYNIC_SEED=" << seed);
    property(seed);
    if (::testing::Test::HasFailure()) return;
  }
}

}  // namespace spraynic::testing
