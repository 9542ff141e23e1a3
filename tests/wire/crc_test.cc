// The routines for short inputs, against the library's for any.
#include <gtest/gtest.h>

#include <array>

#include "lib/base/random.h"
#include "lib/wire/crc32c.h"
#include "lib/wire/icrc.h"
#include "tests/support/seeds.h"

namespace spraynic {
namespace {

// Calls `check` with random bytes of each size from `least` on, at every offset in a cache line.
template <typename Check>
void ForEachSizeAndOffset(size_t least, Check check) {
  testing::ForEachSeed(2, [&](uint64_t seed) {
    Random random(seed);
    alignas(64) std::array<uint8_t, 384> bytes;
    for (uint8_t& byte : bytes) byte = random.Next();
    for (size_t size = least; size <= 320; ++size) {
      for (size_t offset = 0; offset < 64; ++offset) check(std::span(bytes).subspan(offset, size));
    }
  });
}

TEST(Icrc, IsTheSameOnEveryProcessor) {
  for (const auto& [version, least] : {std::pair(0x45, 40), std::pair(0x60, 60)}) {
    ForEachSizeAndOffset(least, [first_byte = version](std::span<uint8_t> packet) {
      const uint8_t former = std::exchange(packet[0], first_byte);
      ASSERT_EQ(Icrc(packet), PortableIcrc(packet)) << packet.size();
      ASSERT_EQ(NarrowIcrc(packet), PortableIcrc(packet)) << packet.size();
      packet[0] = former;
    });
  }
}

TEST(Crc32c, IsTheSameOnEveryProcessor) {
  ForEachSizeAndOffset(1, [](std::span<uint8_t> bytes) {
    ASSERT_EQ(ExtendCrc32c(kCrc32cStart, bytes),
              crc32_iscsi(bytes.data(), bytes.size(), kCrc32cStart))
        << bytes.size();
  });
}

}  // namespace
}  // namespace spraynic
