// Envelopes, paths, endpoint operations and dropped frames, at the wire.
#include <algorithm>
#include <set>

#include "absl/strings/str_format.h"
#include "tests/mrc/bench.h"

namespace spraynic::testing {
namespace {

using F = Frame;
using ::testing::Contains;
using ::testing::Not;

std::set<int64_t> PortsOf(const Frames& frames) {
  const Values ports = Column(frames, &F::port);
  return {ports.begin(), ports.end()};
}

class Envelopes : public Bench {
 protected:
  template <typename Check>
  void InEveryModeAndFamily(Check check) {
    for (int i = 0; i < 8; ++i) {
      SCOPED_TRACE(i);
      config.ev_mode = static_cast<EvMode>(i / 2);
      settings.ipv6 = i % 2 != 0;
      Restart();
      check(std::array{Wrap::kNone, Wrap::kNone, Wrap::kOuter, Wrap::kOuterAndSrh}[i / 2]);
    }
  }

  // The route has two uSIDs up to the spine, and one more for the way down.
  void ExpectPath(const Frame& frame, Wrap wrap) {
    EXPECT_EQ(frame.wrap, wrap);
    EXPECT_EQ(frame.source, FromPeer(kAck).destination);
    EXPECT_EQ(frame.destination, FromPeer(kAck).source);
    EXPECT_EQ(frame.source_port % 8, frame.port);
    if (wrap == Wrap::kNone) return;
    const int64_t plane = frame.port << 11;
    const std::string up = absl::StrFormat("fcbb:bb00:%x:%x:", 0x4003 | plane,
                                           0x8000 | plane | frame.source_port / 8 % 8);
    const std::string down = absl::StrFormat("%x::", 0xc012 | plane);
    EXPECT_EQ(frame.usids.ToString(), up + (wrap == Wrap::kOuter ? down : ":"));
    EXPECT_EQ(frame.segment.ToString(), wrap == Wrap::kOuter ? "::" : "fcbb:bb00:" + down);
    EXPECT_EQ(frame.segments_left, wrap == Wrap::kOuter ? 0 : 1);
  }
};

TEST_F(Envelopes, CarryADifferentEvInEachPacketOfALap) {
  config.ev_count = 64;
  InEveryModeAndFamily([&](Wrap wrap) {
    std::set<int64_t> source_ports;
    std::set<int64_t> flow_labels;
    for (const Frame& frame : Post(128 * kMtu)) {
      ExpectPath(frame, wrap);
      source_ports.insert(frame.source_port);
      flow_labels.insert(frame.flow_label);
    }
    EXPECT_THAT(source_ports, SizeIs(64));
    EXPECT_THAT(flow_labels, SizeIs(settings.ipv6 ? 64 : 1));
  });
}

TEST_F(Envelopes, AreAcceptedWrappedOrBareAndTheirEntropyIsEchoed) {
  InEveryModeAndFamily([&](Wrap own) {
    int n = 0;
    for (const Wrap wrap : {Wrap::kNone, Wrap::kOuter, Wrap::kOuterAndSrh}) {
      Frame request = Write(n++).With(&F::ecn, 3).With(&F::port, 3);
      request.wrap = wrap;
      const Frames answers =
          FeedBurst({request.With(&F::dscp, kDscp.trimmed).With(&F::trim_to, 28), request});
      for (const Frame& answer : answers) ExpectPath(answer, own);
      EXPECT_THAT(Column(Of(answers, kSack, kNack), &F::entropy),
                  ::testing::AllOf(SizeIs(2), Each(settings.ipv6 ? 0xbcde1234 : 0x1234)));
      EXPECT_EQ(One(answers, kSack).m, 1);
    }
    EXPECT_THAT(Placed(3), ElementsAre(1, 2, 3));
  });
}

TEST_F(Envelopes, UseTheConfiguredUdpPort) {
  EXPECT_EQ(Post(8).at(0).destination_port, 4791);
  settings.nic.wire.udp_port = 4971;
  Restart();
  EXPECT_EQ(Post(8).at(0).destination_port, 4971);
  EXPECT_THAT(Feed(Write(0).With(&F::destination_port, 4791)), IsEmpty());
  EXPECT_EQ(One(Feed(Write(0)), kAck).destination_port, 4971);
}

class Paths : public Bench {
 protected:
  Paths() {
    config.ev_count = 16;
    Restart();
  }

  // Whether several laps of new packets use the EV of `frame`.
  bool InUse(const Frame& frame) {
    return std::ranges::count(Writes(Post(48 * kMtu)), frame.ev(), &Frame::ev) != 0;
  }
};

TEST_F(Paths, AMarkSkipsTheEchoedEvOnceWhicheverPlaneItComesBackOn) {
  const Frame sent = Post(8).at(0);
  Wait(kRtt);
  Feed(SackFor(sent, -1).With(&F::m, 1).With(&F::port, sent.port ^ 1));
  EXPECT_EQ(StateOf(sent), EvState::kSkip);
  EXPECT_TRUE(InUse(sent));
  EXPECT_EQ(StateOf(sent), EvState::kGood);
}

TEST_F(Paths, AlwaysSkipRetiresAnEvUntilItsProbeIsAnswered) {
  for (const auto& [mark, state] : {std::pair(0, EvState::kGood), std::pair(1, EvState::kSkip),
                                    std::pair(2, EvState::kAssumedBad)}) {
    Restart();
    const Frame sent = Post(8).at(0);
    const Frame probe = One(Feed(SackFor(sent, -1).With(&F::m, 2).With(&F::ack_offset, 0)), kProbe);
    EXPECT_EQ(probe.ev(), sent.ev());
    EXPECT_FALSE(InUse(sent));
    Feed(SackFor(probe, -1).With(&F::m, mark));
    EXPECT_EQ(StateOf(sent), state);
    EXPECT_EQ(InUse(sent), mark != 2);
  }
}

TEST_F(Paths, ALossRetiresItsEvWhichIsThenProbedPeriodically) {
  const Frame lost = Post(8).at(0);
  Feed(SackFor(One(Wait(4 * kRtt), kProbe), -1));
  EXPECT_EQ(StateOf(lost), EvState::kAssumedBad);
  EXPECT_FALSE(InUse(lost));
  EXPECT_GE(std::ranges::count(Of(Wait(30 * kMillisecond), kProbe), lost.ev(), &Frame::ev), 3);
}

TEST_F(Paths, DeniedEvsAreNotUsed) {
  for (uint32_t index = 1; index < evs().size(); ++index) evs().Deny(evs().At(index));
  const Frames sent = Post(20 * kMtu);
  EXPECT_THAT(Column(sent, &F::source_port), Each(sent.at(0).source_port));
  evs().Allow(evs().At(1));
  EXPECT_THAT(PortsOf(Post(20 * kMtu)), ElementsAre(0, 1));
}

TEST_F(Paths, FullPortsArePassedOver) {
  free_ports = 0b0110;
  EXPECT_THAT(PortsOf(Post(20 * kMtu)), ElementsAre(1, 2));
}

using Endpoint = Bench;

TEST_F(Endpoint, AnswersBothOperationsFromAnyNodeWithTheirId) {
  for (const int op : {0, 1}) {
    Frame request = FromPeer(kEndpointRequest).With(&F::op, op).With(&F::psn, 0x77beef);
    request.source = IpAddress::FromV4(0xc0000209);
    const Frame answer = One(Feed(request), kEndpointResponse);
    EXPECT_EQ((Values{answer.qpn, answer.psn, answer.op, answer.dscp}),
              (Values{2, 0xbeef, op, kDscp.control}));
    EXPECT_EQ(answer.destination, request.source);
  }
}

TEST_F(Endpoint, MatchesEvProbesToAnswersInAnyOrderAndNeverResends) {
  const uint16_t unanswered = StartEvProbe({.plane = 1, .slot = 0});
  const uint16_t id = StartEvProbe({.plane = 2, .slot = 0});
  const Frames probes = Wait(1280);
  ASSERT_THAT(Column(probes, &F::psn), ElementsAre(unanswered, id));
  const Frame& probe = probes[1];
  EXPECT_EQ((Values{probe.opcode, probe.qpn, probe.op, probe.port, probe.ftype}),
            (Values{kEndpointRequest, 2, 1, 2, 1}));
  Feed(FromPeer(kEndpointResponse)
           .With(&F::op, 1)
           .With(&F::psn, id)
           .With(&F::timestamp, probe.timestamp + 3));
  EXPECT_EQ(EvProbeResult(id), 7 * 128);
  EXPECT_EQ(EvProbeResult(unanswered), std::nullopt);
  EXPECT_THAT(Wait(10 * kSecond), IsEmpty());
}

TEST_F(Endpoint, APortStatusSteersTrafficOffAPlaneUntilItExpires) {
  Feed(FromPeer(kEndpointRequest).With(&F::port_mask, 0b1011));
  Wait(900 * kMillisecond);
  EXPECT_THAT(PortsOf(Post(20 * kMtu)), ElementsAre(0, 1, 3));
  FeedBurst({Sack(19), Ack(19)});
  Wait(400 * kMillisecond);
  EXPECT_THAT(PortsOf(Post(20 * kMtu)), Contains(2));
}

TEST_F(Endpoint, AnnouncesItsOwnPortsWhileOneIsDown) {
  live_ports = 0b1101;
  for (const Nanos wait : {Nanos{0}, 250 * kMillisecond}) {
    const Frames updates = Wait(wait);
    EXPECT_THAT(PortsOf(updates), ElementsAre(0, 2, 3));
    for (const Frame& update : updates) {
      EXPECT_EQ((Values{update.opcode, update.qpn, update.op, update.port_mask, update.dscp}),
                (Values{kEndpointRequest, 2, 0, 0b1101, kDscp.control}));
    }
  }
  EXPECT_THAT(PortsOf(Post(20 * kMtu)), Not(Contains(1)));
  FeedBurst({Sack(19), Ack(19)});
  live_ports = 0b1111;
  EXPECT_THAT(Column(Wait(10 * kSecond), &F::port_mask), ElementsAre(15, 15, 15, 15));
}

class Drops : public Bench {
 protected:
  void Expect(Counter counter, const std::vector<uint8_t>& bytes) {
    const int64_t before = Count(counter);
    EXPECT_THAT(FeedBytes(bytes), IsEmpty());
    EXPECT_EQ(Count(counter), before + 1) << CounterName(counter);
    EXPECT_THAT(Placed(1), Each(0));
    EXPECT_FALSE(Failed());
  }
};

TEST_F(Drops, EachCauseHasItsCounter) {
  const Frame good = Write(0);
  Expect(Counter::kDropOtherProtocol, Encode(good.With(&F::destination_port, 53)));
  Expect(Counter::kDropWrongTransport, Encode(good.With(&F::opcode, 0x0a)));  // A RoCEv2 Write.
  Expect(Counter::kDropBadPkey, Encode(good.With(&F::pkey, 0x8001)));
  Expect(Counter::kDropUnknownQp, Encode(good.With(&F::qpn, qpn() + 1)));
  Expect(Counter::kDropUnknownQp, Encode(good.With(&F::qpn, 2)));
  Expect(Counter::kDropMalformed, Encode(good.With(&F::tver, 1)));
  Expect(Counter::kDropMalformed, Encode(good.With(&F::udp_length, 48)));
  Expect(Counter::kDropMalformed, Encode(FromPeer(kEndpointRequest).With(&F::op, 2)));
  const Frame sent = Post(8).at(0);
  Expect(Counter::kDropMalformed, Encode(Nack(sent, 0x03)));
  Expect(Counter::kDropMalformed, Encode(Ack(0, 0x60)));
  Frame stray = good;
  stray.source = IpAddress::FromV4(0xc0000209);
  Expect(Counter::kDropWrongPeer, Encode(stray));
  stray.destination = stray.source;
  Expect(Counter::kDropOtherAddress, Encode(stray));
}

TEST_F(Drops, AFrameCutAtAnyLengthIsMalformed) {
  Frame frame = Write(0).With(&F::dmalen, 8);
  frame.payload.resize(8);
  frame.wrap = Wrap::kOuterAndSrh;
  for (std::vector<uint8_t> bytes = Encode(frame); !bytes.empty();) {
    bytes.pop_back();
    Expect(Counter::kDropMalformed, bytes);
  }
}

TEST_F(Drops, TheIcrcCoversAllButWhatTheNetworkMayChange) {
  settings.ipv6 = true;
  Restart();
  std::vector<uint8_t> bytes = Encode(Write(0));
  // The source address and port, the rtx flag, the payload and the ICRC itself.
  for (const size_t at : {size_t{30}, size_t{54}, size_t{70}, size_t{500}, bytes.size() - 1}) {
    bytes[at] ^= 0x20;
    Expect(Counter::kDropBadIcrc, bytes);
    bytes[at] ^= 0x20;
  }
  // ECN, the flow label, the hop limit, the UDP checksum and the BTH's variant byte.
  for (const size_t at : {15, 17, 21, 60, 66}) bytes[at] ^= 0x20;
  EXPECT_EQ(One(FeedBytes(bytes), kAck).syndrome, 0x1f);
}

}  // namespace
}  // namespace spraynic::testing
