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
    shape.payload_size = 1 + random.Below(kMaxPathMtu - Ring::kLine);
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
  // The share of so many copies that are streamed, if a KiB of each kind takes that long.
  double Streamed(int copies, Nanos cached, Nanos streaming) {
    int streamed = 0;
    for (int i = 0; i < copies; ++i) {
      const uint32_t kibs = 16 << random_.Below(4);
      choice_.Copy(
          kibs << 10, [&] { return now_; },
          [&](Stores stores) {
            streamed += stores == Stores::kStreaming ? 1 : 0;
            now_ += kibs * (stores == Stores::kStreaming ? streaming : cached);
          });
    }
    return static_cast<double>(streamed) / copies;
  }

  StoreChoice choice_;
  Random random_{1};
  Nanos now_ = 0;
};

TEST_F(Choosing, FollowsTheQuickerKindAsTheCoresMove) {
  for (int move = 0; move < 3; ++move) {
    EXPECT_GT(Streamed(50'000, 60, 35), 0.96);
    EXPECT_LT(Streamed(50'000, 25, 45), 0.04);
  }
}

TEST_F(Choosing, KeepsToTheCachesUnlessStreamingWinsClearly) {
  EXPECT_LT(Streamed(50'000, 50, 46), 0.01);
}

TEST_F(Choosing, IsNotMovedByOneCopyThatWasInterrupted) {
  Streamed(1000, 25, 45);
  while (Streamed(1, kMillisecond, 45) == 0) {
  }
  EXPECT_LT(Streamed(1000, 25, 45), 0.01);
}

}  // namespace
}  // namespace spraynic::testing
