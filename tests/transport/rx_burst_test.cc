// A CRC that is checked ahead, during a copy, must give the verdict that it would give in its turn.
#include "lib/transport/rx_burst.h"

#include <gtest/gtest.h>

#include <array>
#include <vector>

#include "lib/wire/envelope_writer.h"
#include "tests/support/status.h"

namespace spraynic {
namespace {

using FrameBytes = std::vector<uint8_t>;

class CheckingAhead : public ::testing::TestWithParam<TrailerKind> {
 protected:
  static constexpr size_t kIp = ethernet::kSize, kUdp = kIp + ipv6::kSize;

  FrameBytes FrameWith(TrailerKind trailer) const {
    constexpr uint32_t kHeaderSize = 28;
    const EnvelopeWriter writer({.source = testing::Must(IpAddress::Parse("2001:db8::1")),
                                 .destination = testing::Must(IpAddress::Parse("2001:db8::2")),
                                 .udp_port = 4791,
                                 .trailer = trailer});
    TxFrame frame;
    std::memset(writer.Start(frame, {.entropy = 0xc001}, 0, kHeaderSize, payload_), 0, kHeaderSize);
    FrameBytes bytes(frame.size());
    frame.WriteTo(bytes.data());
    return bytes;
  }

  // Ends the frame with the CRC of its bytes as they stand.
  static void Reseal(FrameBytes& frame) {
    uint8_t* trailer = &frame[frame.size() - 4];
    if (GetParam() == TrailerKind::kIcrc) return StoreIcrc(trailer, Icrc({&frame[kIp], trailer}));
    Store32(trailer, ~ExtendCrc32c(kCrc32cStart, {SourceAddressIn(&frame[kIp]), trailer}));
  }

  static bool Passes(RxBurst& burst, TrailerKind as) {
    EXPECT_EQ(burst.Advance(), ParseResult::kOk);
    return as == TrailerKind::kIcrc ? burst.IcrcMatches() : burst.CheckedBody().has_value();
  }

  // Whether `next` has a right trailer of the kind `as`, just after a sound frame has been placed.
  bool PassesAfterACopy(const FrameBytes& next, TrailerKind as = GetParam()) const {
    const std::array frames{RxFrame{.bytes = sound_}, RxFrame{.bytes = next}};
    Envelope envelope;
    RxBurst burst(frames, envelope, /*cached=*/true);
    EXPECT_TRUE(Passes(burst, GetParam()));
    FrameBytes placed(payload_.size());
    burst.Copy(placed.data(), envelope.udp_payload.last(placed.size() + 4).first(placed.size()));
    EXPECT_EQ(placed, payload_);
    return Passes(burst, as);
  }

  const FrameBytes payload_ = FrameBytes(kMaxPathMtu, 0x5a);
  const FrameBytes sound_ = FrameWith(GetParam());
};

TEST_P(CheckingAhead, PassesASoundFrameAndNoDamagedOne) {
  EXPECT_TRUE(PassesAfterACopy(sound_));
  for (const size_t at : {kIp + ipv6::kSource, kUdp + 20, sound_.size() / 2, sound_.size() - 1}) {
    FrameBytes damaged = sound_;
    damaged[at] ^= 1;
    EXPECT_FALSE(PassesAfterACopy(damaged)) << at;
  }
}

TEST_P(CheckingAhead, NeverTakesOneKindOfCrcForTheOther) {
  const auto other = GetParam() == TrailerKind::kIcrc ? TrailerKind::kCrc32c : TrailerKind::kIcrc;
  EXPECT_FALSE(PassesAfterACopy(sound_, other));
  EXPECT_FALSE(PassesAfterACopy(FrameWith(other)));
  EXPECT_TRUE(PassesAfterACopy(FrameWith(other), other));
}

// Its last bytes are then Ethernet's padding, though they would be a right trailer.
TEST_P(CheckingAhead, RefusesAPacketThatEndsBeforeItsFrame) {
  FrameBytes shorter = sound_;
  const uint16_t length = shorter.size() - kUdp - 8;
  Store16(&shorter[kIp + ipv6::kPayloadLength], length);
  Store16(&shorter[kUdp + udp::kLength], length);
  Reseal(shorter);
  EXPECT_FALSE(PassesAfterACopy(shorter));
}

TEST_P(CheckingAhead, LeavesOutAUdpChecksum) {
  FrameBytes summed = sound_;
  Store16(&summed[kUdp + udp::kChecksum], 0x1234);
  EXPECT_TRUE(PassesAfterACopy(summed));
  if (GetParam() != TrailerKind::kCrc32c) return;
  Reseal(summed);
  EXPECT_FALSE(PassesAfterACopy(summed));
}

INSTANTIATE_TEST_SUITE_P(Trailers, CheckingAhead,
                         ::testing::Values(TrailerKind::kIcrc, TrailerKind::kCrc32c));

}  // namespace
}  // namespace spraynic
