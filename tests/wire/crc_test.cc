// Our CRC routines, against the library's.
#include <gtest/gtest.h>
#include <isa-l/crc.h>

#include <array>

#include "lib/base/random.h"
#include "lib/wire/crc32c.h"
#include "lib/wire/crc_folding.h"
#include "lib/wire/frame.h"
#include "lib/wire/icrc.h"
#include "lib/wire/payload_crc.h"
#include "tests/support/seeds.h"

namespace spraynic {
namespace {

// Calls `check` with random bytes of each size from `least` to the longest frame. Those as short as
// headers lie at every offset in a cache line, and the rest at a random one.
template <typename Check>
void ForEachSizeAndOffset(size_t least, Check check) {
  constexpr size_t kLine = 64, kLongestShort = 320;
  testing::ForEachSeed(2, [&](uint64_t seed) {
    Random random(seed);
    alignas(kLine) std::array<uint8_t, kMaxFrameSize + kLine> bytes;
    for (uint8_t& byte : bytes) byte = random.Next();
    for (size_t size = least; size <= kMaxFrameSize; ++size) {
      for (size_t left = size <= kLongestShort ? kLine : 1; left != 0; --left) {
        const size_t offset = size <= kLongestShort ? left - 1 : random.Below(kLine);
        check(std::span(bytes).subspan(offset, size));
      }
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

TEST(Icrc, OfSeveralPacketsIsThatOfEachWhateverTheirIpVersions) {
  constexpr size_t kStride = 256, kCount = 4;
  testing::ForEachSeed(2, [&](uint64_t seed) {
    Random random(seed);
    std::array<uint8_t, kCount * kStride> bytes;
    for (uint8_t& byte : bytes) byte = random.Next();
    for (size_t i = 0; i < kCount; ++i) bytes[i * kStride] = i % 2 == 0 ? 0x45 : 0x60;
    for (size_t size = 60; size <= kStride; ++size) {
      std::array<uint32_t, kCount> icrcs{};
      IcrcOfEach({bytes.data(), size}, kStride, icrcs);
      for (size_t i = 0; i < kCount; ++i) {
        ASSERT_EQ(icrcs[i], PortableIcrc({&bytes[i * kStride], size})) << size;
      }
    }
  });
}

TEST(Crc32c, IsTheSameOnEveryProcessor) {
  ForEachSizeAndOffset(1, [](std::span<uint8_t> bytes) {
    ASSERT_EQ(ExtendCrc32c(kCrc32cStart, bytes),
              crc32_iscsi(bytes.data(), bytes.size(), kCrc32cStart))
        << bytes.size();
  });
}

// The lead is only a hint, even one that points nowhere.
TEST(PayloadCrc, IsTheLibrarysFromAnyRegisterAndWithAnyLead) {
  if (!HasWideFolding()) GTEST_SKIP() << "without AVX-512 and GFNI, it is the library's own";
  ForEachSizeAndOffset(4, [](std::span<uint8_t> bytes) {
    const auto crc = LoadRaw<uint32_t>(bytes.data());
    const ptrdiff_t lead = static_cast<int32_t>(crc);
    ASSERT_EQ(PayloadCrc32(crc, bytes, lead), ~crc32_gzip_refl(~crc, bytes.data(), bytes.size()))
        << bytes.size();
    ASSERT_EQ(PayloadCrc32c(crc, bytes, lead), crc32_iscsi(bytes.data(), bytes.size(), crc))
        << bytes.size();
  });
}

}  // namespace
}  // namespace spraynic
