// Streaming stores into a ring, and the choice of when to use them.
#include "drivers/local/streaming.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <vector>

#include "drivers/local/ring.h"
#include "drivers/local/store_choice.h"
#include "lib/base/random.h"
#include "tests/support/seeds.h"

namespace spraynic::testing {
namespace {

TEST(Streaming, WritesTheSameFramesAndNothingOutsideTheirRecords) {
  struct alignas(Ring::kLine) Place {
    std::array<uint8_t, Ring::kMaxRecord + 2 * Ring::kLine> bytes;
  };
  ForEachSeed(300, [](uint64_t seed) {
    Random random(seed);
    const auto any_byte = [&] { return static_cast<uint8_t>(random.Next()); };
    std::vector<uint8_t> source(2 * kMaxPathMtu);
    std::ranges::generate(source, any_byte);
    TxFrame shape{};
    shape.header_size = 1 + random.Below(TxFrame::kMaxHeaderSize);
    shape.payload_size = random.Chance(0.2) ? kMaxPathMtu : 1 + random.Below(kMaxPathMtu);
    shape.trailer = random.Chance(0.5) ? TrailerKind::kIcrc : TrailerKind::kCrc32c;
    const uint32_t padding = -shape.header_size % Ring::kLine;

    Place untouched;
    untouched.bytes.fill(0xee);
    std::vector<TxFrame> frames(3, shape);
    std::vector<Place> streamed(frames.size(), untouched), expected = streamed;
    std::vector<uint32_t> header_crcs;
    std::vector<uint8_t*> streamed_outs, expected_outs;
    for (size_t i = 0; i < frames.size(); ++i) {
      std::ranges::generate(frames[i].header, any_byte);
      frames[i].payload = &source[random.Below(kMaxPathMtu)];
      header_crcs.push_back(random.Next());
      std::fill_n(&expected[i].bytes[Ring::kLine], Ring::EndOf(padding, shape.size()), 0);
      streamed_outs.push_back(&streamed[i].bytes[Ring::kLine + padding]);
      expected_outs.push_back(&expected[i].bytes[Ring::kLine + padding]);
    }
    StreamAll(frames, header_crcs.data(), streamed_outs.data());
    EndStreaming();
    TxFrame::WriteAll(frames, header_crcs.data(), expected_outs.data());
    EXPECT_TRUE(std::ranges::equal(streamed, expected, {}, &Place::bytes, &Place::bytes));
  });
}

class Choosing : public ::testing::Test {
 protected:
  // Whether a copy is streamed, if a KiB of each kind takes that long.
  bool Streams(uint32_t kibs, Nanos cached, Nanos streaming) {
    bool streamed = false;
    choice_.Copy(
        kibs << 10, [&] { return now_; },
        [&](Stores stores) {
          streamed = stores == Stores::kStreaming;
          now_ += kibs * (streamed ? streaming : cached);
        });
    return streamed;
  }

  double ShareStreamed(int copies, Nanos cached, Nanos streaming) {
    double streamed = 0;
    for (int i = 0; i < copies; ++i) {
      if (Streams(16 << random_.Below(4), cached, streaming)) ++streamed;
    }
    return streamed / copies;
  }

  StoreChoice choice_;
  Random random_{1};
  Nanos now_ = 0;
};

TEST_F(Choosing, FollowsTheQuickerKindAsTheCoresMove) {
  for (int move = 0; move < 3; ++move) {
    EXPECT_GT(ShareStreamed(100'000, 60, 35), 0.96);
    EXPECT_LT(ShareStreamed(100'000, 25, 45), 0.04);
  }
}

TEST_F(Choosing, KeepsToTheCachesUnlessStreamingWinsClearly) {
  EXPECT_LT(ShareStreamed(50'000, 50, 46), 0.01);
}

TEST_F(Choosing, IsNotMovedByOneCopyThatWasInterrupted) {
  // Up to the first streamed copy of a trial, and then its second.
  for (int left = 100; !Streams(64, kMillisecond, 45); --left) ASSERT_GT(left, 0);
  EXPECT_TRUE(Streams(64, 25, 45));
  for (int i = 0; i < 4; ++i) EXPECT_FALSE(Streams(64, 25, 45));
}

TEST_F(Choosing, IsNotMisledBySourcesThatAreColdInACycle) {
  constexpr int kCopies = 100'000;
  for (const int cycle : {2, 3, 4, 8}) {
    for (int cold = 0; cold < cycle; ++cold) {
      choice_ = {};
      int streamed = 0;
      for (int i = 0; i < kCopies; ++i) {
        const Nanos reading = i % cycle == cold ? 40 : 0;
        if (Streams(128, 25 + reading, 45 + reading)) ++streamed;
      }
      EXPECT_LT(streamed, kCopies / 20) << cold << " of " << cycle;
    }
  }
}

}  // namespace
}  // namespace spraynic::testing
