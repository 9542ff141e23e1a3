// Our CRC routines, against the library's.
#include <gtest/gtest.h>
#include <isa-l/crc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "lib/base/random.h"
#include "lib/wire/crc32c.h"
#include "lib/wire/crc_avx2.h"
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
  if (!HasAvx2Folding()) GTEST_SKIP() << "without VPCLMULQDQ, it is the library's own";
  ForEachSizeAndOffset(4, [](std::span<uint8_t> bytes) {
    const auto crc = LoadRaw<uint32_t>(bytes.data());
    const ptrdiff_t lead = static_cast<int32_t>(crc);
    ASSERT_EQ(PayloadCrc32(crc, bytes, lead), ~crc32_gzip_refl(~crc, bytes.data(), bytes.size()))
        << bytes.size();
    ASSERT_EQ(PayloadCrc32c(crc, bytes, lead), crc32_iscsi(bytes.data(), bytes.size(), crc))
        << bytes.size();
  });
}

template <typename Crc, typename Library>
void ExpectSameCrcAndExactCopies(Library library) {
  constexpr size_t kLine = 64;
  testing::ForEachSeed(2, [&](uint64_t seed) {
    Random random(seed);
    std::array<uint8_t, 2 * kMaxPathMtu> bytes;
    for (uint8_t& byte : bytes) byte = random.Next();
    for (size_t size = kCrcRound; size <= kMaxPathMtu; size += kCrcRound) {
      const std::span payload = std::span(bytes).subspan(random.Below(kLine), size);
      const uint32_t start = random.Next(), crc = library(start, payload);
      ASSERT_EQ(Crc::Extend(start, payload, ptrdiff_t{0}), crc) << size;
      for (const size_t lack : {0, 1, 8, 64}) {
        const bool streams = lack == 0 && random.Below(2) == 0;
        const size_t offset = streams ? kLine : random.Below(kLine);
        const Bytes source = Bytes(bytes).last(size - lack);
        alignas(kLine) std::array<uint8_t, kMaxPathMtu + 2 * kLine> target{}, expected{};
        std::ranges::copy(source, &expected[offset]);
        ASSERT_EQ(Crc::Extend(start, payload, {&target[offset], source, 0, streams}), crc) << size;
        ASSERT_EQ(target, expected) << size << " less " << lack;
      }
    }
  });
}

// A processor with AVX-512 can run these loops too, but would not choose them.
TEST(Avx2Crc, IsTheLibrarysAndCopiesExactlyWithEitherKindOfStore) {
  if (!HasAvx2Folding()) GTEST_SKIP() << "needs AVX2 and VPCLMULQDQ";
  ExpectSameCrcAndExactCopies<Avx2Crc<kCrc32Polynomial>>(
      [](uint32_t crc, Bytes bytes) { return ~crc32_gzip_refl(~crc, bytes.data(), bytes.size()); });
  ExpectSameCrcAndExactCopies<Avx2Crc<kCrc32cPolynomial>>(
      [](uint32_t crc, std::span<uint8_t> bytes) {
        return crc32_iscsi(bytes.data(), bytes.size(), crc);
      });
}

// Returns what `copy_and_check` says of `packet`, having tested its copy of `size` bytes.
template <typename CopyAndCheck>
bool CheckBesideCopy(CopyAndCheck copy_and_check, Bytes packet, size_t size, Random& random) {
  std::vector<uint8_t> source(size), target(size + 2 * kCrcVector);
  for (uint8_t& byte : source) byte = random.Next();
  const size_t offset = random.Below(kCrcVector);
  std::vector<uint8_t> expected = target;
  std::ranges::copy(source, &expected[offset]);
  const bool matches = copy_and_check({&target[offset], source}, packet);
  EXPECT_EQ(target, expected);
  return matches;
}

TEST(SideCopy, IsExactAtAnySizeAndOnlyARightCrcPassesBesideIt) {
  constexpr size_t kHeaders = 64;
  testing::ForEachSeed(2, [&](uint64_t seed) {
    Random random(seed);
    for (size_t size = 2 * kCrcVector; size <= kMaxPathMtu; size += 16) {
      std::vector<uint8_t> packet(kHeaders + size + kIcrcSize);
      for (uint8_t& byte : packet) byte = random.Next();
      packet[0] = size % 128 == 0 ? 0x45 : 0x60;
      const Bytes covered = Bytes(packet).first(kHeaders + size);
      uint8_t* trailer = &packet[covered.size()];
      const auto damage = [&] { packet[kHeaders + random.Below(size + kIcrcSize)] ^= 1; };
      const size_t copied = size - (random.Below(2) == 0 ? 0 : random.Below(kCrcRound));

      StoreIcrc(trailer, PortableIcrc(covered));
      EXPECT_TRUE(CheckBesideCopy(CopyAndCheckIcrc, packet, copied, random)) << size;
      damage();
      EXPECT_FALSE(CheckBesideCopy(CopyAndCheckIcrc, packet, copied, random)) << size;

      Store32(trailer, ~ExtendCrc32c(kCrc32cStart, {SourceAddressIn(packet.data()), trailer}));
      EXPECT_TRUE(CheckBesideCopy(CopyAndCheckCrc32c, packet, copied, random)) << size;
      damage();
      EXPECT_FALSE(CheckBesideCopy(CopyAndCheckCrc32c, packet, copied, random)) << size;
    }
  });
}

}  // namespace
}  // namespace spraynic
