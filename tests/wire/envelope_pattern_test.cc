// Header prediction, against the parser that it stands in for.
#include "lib/wire/envelope_pattern.h"

#include <gtest/gtest.h>

#include <tuple>
#include <vector>

#include "lib/wire/envelope_writer.h"
#include "tests/support/status.h"

namespace spraynic {
namespace {

using FrameBytes = std::vector<uint8_t>;

FrameBytes FrameOn(const EnvelopeWriter& writer, const Path& path) {
  constexpr uint32_t kBodySize = 12;
  TxFrame frame{};
  std::memset(writer.Start(frame, path, TrafficClass(4, ecn::kCapable), kBodySize), 0, kBodySize);
  FrameBytes bytes(frame.size());
  frame.WriteTo(bytes.data());
  return bytes;
}

auto FieldsOf(const Envelope& e) {
  return std::tuple(e.source.bytes, e.destination.bytes, e.outer != nullptr, e.routing != nullptr,
                    e.ip, e.udp_payload.data(), e.udp_payload.size(), e.entropy, e.destination_port,
                    e.udp_length, e.traffic_class, e.ip_only, e.cut_short);
}

// Whether `frame` fits the pattern of `model`. If so, that must make of it what the parser does.
bool FitsAndAgrees(const FrameBytes& model, const FrameBytes& frame) {
  Envelope predicted, parsed;
  EXPECT_EQ(ParseEnvelope(model, predicted), ParseResult::kOk);
  const EnvelopePattern pattern(model, predicted);
  if (!pattern.Fits(frame)) return false;
  pattern.Apply(frame, predicted);
  EXPECT_EQ(ParseEnvelope(frame, parsed), ParseResult::kOk);
  EXPECT_EQ(FieldsOf(predicted), FieldsOf(parsed));
  return true;
}

class EveryEnvelope : public ::testing::TestWithParam<std::tuple<EvMode, bool, uint8_t>> {
 protected:
  static IpAddress Address(const char* v4, const char* v6) {
    return testing::Must(IpAddress::Parse(std::get<bool>(GetParam()) ? v4 : v6));
  }

  const EnvelopeWriter writer_{{.source = Address("192.0.2.1", "2001:db8::1"),
                                .destination = Address("192.0.2.2", "2001:db8::2"),
                                .mode = std::get<EvMode>(GetParam()),
                                .udp_port = 4791,
                                .trailer = TrailerKind::kCrc32c,
                                .protocol = std::get<uint8_t>(GetParam())}};
  const FrameBytes model_ = FrameOn(writer_, {.entropy = 0x1234c001});
};

TEST_P(EveryEnvelope, FitsOnAnyPath) {
  EXPECT_TRUE(FitsAndAgrees(
      model_, FrameOn(writer_, {.entropy = 0xedcb3ffe, .usids = {1, 2}, .segment = {3, 4}})));
}

TEST_P(EveryEnvelope, FitsWithABitChangedOnlyIfThatMeansNothingOrAnotherPath) {
  for (size_t bit = 0; bit < 8 * model_.size() && !HasFailure(); ++bit) {
    SCOPED_TRACE(::testing::Message() << "byte " << bit / 8 << ", bit " << bit % 8);
    FrameBytes changed = model_;
    changed[bit / 8] ^= 1 << bit % 8;
    const bool fits = FitsAndAgrees(model_, changed);
    EXPECT_TRUE(fits || bit / 8 < writer_.size()) << "the body is no part of the pattern";
  }
  EXPECT_FALSE(FitsAndAgrees(model_, {model_.begin(), model_.end() - 1}));
}

INSTANTIATE_TEST_SUITE_P(
    Patterns, EveryEnvelope,
    ::testing::Combine(::testing::Values(EvMode::kUdpPort, EvMode::kSrv6, EvMode::kSrv6Srh),
                       ::testing::Bool(), ::testing::Values(protocol::kUdp, protocol::kUet)));

}  // namespace
}  // namespace spraynic
