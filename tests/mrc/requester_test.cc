// The NIC as a requester, at the wire.
#include <algorithm>

#include "tests/mrc/bench.h"
#include "tests/support/seeds.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

using F = Frame;
using Requester = Bench;

constexpr int kWindowPackets = 217;  // The first to take inflight past 1.5 × 100 Gb/s × kRtt.
constexpr std::array kRetriableReasons = {0x01, 0x02, 0x06, 0x07, 0x0a, 0x0b};

TEST_F(Requester, SegmentsAtTheMtuWithARethInEveryPacket) {
  const Frames sent = Post(2 * kMtu + 5);
  EXPECT_THAT(Column(sent, &F::opcode), ElementsAre(kFirst, kMiddle, kLast));
  EXPECT_THAT(Column(sent, &F::psn), ElementsAre(0xfffffe, 0xffffff, 0));
  EXPECT_THAT(Column(sent, &F::va), ElementsAre(kRegion, kRegion + kMtu, kRegion + 2 * kMtu));
  EXPECT_THAT(Column(sent, &F::udp_length), ElementsAre(44 + kMtu, 44 + kMtu, 44 + 8));
  std::vector<uint8_t> data;
  for (const Frame& frame : sent) {
    EXPECT_EQ((Values{frame.qpn, frame.rkey, frame.dmalen, frame.rtx, frame.ts, frame.tver}),
              (Values{kPeerQpn, 0x77, 2 * kMtu + 5, 0, 0, 0}));
    data.insert(data.end(), frame.payload.begin(), frame.payload.end());
  }
  EXPECT_TRUE(std::ranges::equal(data, std::span(source).first(2 * kMtu + 5)));
}

TEST_F(Requester, NumbersMessagesAndImmediatesInTheMeth) {
  Must(Enqueue(0));
  Must(Enqueue(kMtu + 1, IBV_WR_RDMA_WRITE_WITH_IMM, 42));
  Must(Enqueue(kMtu));
  const Frames sent = Post(0, 43);
  ASSERT_THAT(Column(sent, &F::opcode), ElementsAre(kOnly, kFirst, kLastImm, kOnly, kOnlyImm));
  EXPECT_THAT(Column(sent, &F::msn), ElementsAre(1, 2, 2, 3, 4));
  EXPECT_EQ((Values{sent[1].rqmsn, sent[2].rqmsn, sent[4].rqmsn}), (Values{1, 1, 2}));
  EXPECT_THAT(Column(sent, &F::immediate), ElementsAre(0, 0, 42, 0, 43));
}

// Runs of Writes that have one size are made as copies of one frame.
TEST_F(Requester, WritesSentTogetherAreThoseSentSingly) {
  ForEachSeed(30, [&](uint64_t seed) {
    config.timestamps = seed % 2 == 0;
    const auto send = [&](bool singly) {
      Restart();
      Random random(seed);
      std::vector<std::vector<uint8_t>> sent;
      uint32_t length = 8;
      for (int left = 60; left > 0; --left) {
        constexpr std::array<uint32_t, 7> kLengths = {0, 5, 8, 64, 65, kMtu, kMtu + 1};
        if (random.Chance(0.2)) length = kLengths[random.Next() % kLengths.size()];
        Must(Enqueue(length, left % 25 == 0 ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE));
        if (!singly && left != 1) continue;
        for (const Frame& frame : Wait(0)) {
          EXPECT_EQ(frame.ar,
                    singly ? frame.opcode != kFirst : frame.msn == 60 && frame.opcode != kFirst);
          sent.push_back(Encode(frame.WithAr()));
        }
      }
      return sent;
    };
    const auto together = send(false);
    EXPECT_GE(together.size(), 60U);
    EXPECT_EQ(together, send(true));
  });
}

TEST_F(Requester, RefusesOperationsThatMrcLacks) {
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_CMP_AND_SWP}) {
    EXPECT_EQ(Enqueue(8, opcode).code(), absl::StatusCode::kUnimplemented);
  }
  EXPECT_THAT(Post(8), SizeIs(1));
}

TEST_F(Requester, SetsArOnTheLastPacketBeforeItGoesIdle) {
  Must(Enqueue(2 * kMtu));
  EXPECT_THAT(Column(Post(2 * kMtu), &F::ar), ElementsAre(0, 0, 0, 1));
}

TEST_F(Requester, KeepsWithinThePeersLimitOnImmediates) {
  config.peer.max_immediates = 2;
  Restart();
  EXPECT_EQ(Post(8, 1).size() + Post(8, 2).size() + Post(8, 3).size(), 2U);
  EXPECT_THAT(Feed(Sack(1)), IsEmpty());
  EXPECT_EQ(One(Feed(Ack(0)), kOnlyImm).immediate, 3);
}

TEST_F(Requester, OnlyATransportAckCompletesAndInPostedOrder) {
  for (int i = 0; i < 3; ++i) Post(2 * kMtu);
  FeedBurst({Sack(5), Ack(0)});
  EXPECT_THAT(Completions(), IsEmpty());
  FeedBurst({Ack(4), Ack(1), Ack(5), Ack(5)});
  Values ids;
  for (const ibv_wc& done : Completions()) ids.push_back(done.wr_id);
  EXPECT_THAT(ids, ElementsAre(0, 1, 2));
  EXPECT_THAT(Wait(10 * kSecond), IsEmpty());
}

TEST_F(Requester, ANakFailsARequestThatWasSacked) {
  for (const auto& [syndrome, status] :
       {std::pair(0x61, IBV_WC_REM_INV_REQ_ERR), std::pair(0x62, IBV_WC_REM_ACCESS_ERR),
        std::pair(0x63, IBV_WC_REM_OP_ERR)}) {
    Restart();
    for (int i = 0; i < 3; ++i) Post(8);
    FeedBurst({Sack(2), Ack(1, syndrome)});
    EXPECT_THAT(Statuses(), ElementsAre(IBV_WC_SUCCESS, status, IBV_WC_WR_FLUSH_ERR));
    EXPECT_TRUE(Failed());
  }
}

TEST_F(Requester, DropsGhostAcknowledgements) {
  Post(8);
  Feed(Ack(0));
  Feed(Ack(0, 0x62));
  EXPECT_FALSE(Failed());
  Post(8);
  FeedBurst({Ack(2), Sack(2), Ack(2, 0x62), Ack(0, 0x62), Ack(-1000, 0x61)});
  EXPECT_EQ(Count(Counter::kDropGhostAck), 6);
  EXPECT_THAT(Statuses(), ElementsAre(IBV_WC_SUCCESS));
}

TEST_F(Requester, RepeatsTheLastPacketIfItsAckIsLost) {
  Post(2 * kMtu);
  Feed(Sack(1));
  const Frame again = One(Wait(4 * kRtt), kLast);
  EXPECT_EQ((Values{again.psn, again.rtx, again.ar}), (Values{Seq(1), 1, 1}));
  Feed(Ack(1));
  EXPECT_THAT(Statuses(), ElementsAre(IBV_WC_SUCCESS));
}

TEST_F(Requester, FailsARequestWithABadLocalKeyInItsTurn) {
  Post(8);
  lkey += 99;
  EXPECT_THAT(Post(8), IsEmpty());
  Feed(Ack(0));
  EXPECT_THAT(Statuses(), ElementsAre(IBV_WC_SUCCESS, IBV_WC_LOC_PROT_ERR));
}

TEST_F(Requester, ResendsOnAnotherEvAfterEachRetriableNack) {
  for (const int reason : kRetriableReasons) {
    Restart();
    const Frame first = Post(3 * kMtu).at(1);
    const Frame again = One(FeedBurst({Nack(first, reason), Nack(first, reason)}), kMiddle);
    EXPECT_EQ((Values{again.psn, again.va, again.rtx}), (Values{first.psn, first.va, 1}));
    EXPECT_EQ(again.payload, first.payload);
    EXPECT_NE(again.ev(), first.ev());
    EXPECT_EQ(StateOf(first), reason == 0x01 ? EvState::kSkip : EvState::kGood);
    EXPECT_EQ(congestion().inflight(), 3 * kNominalSize);
    EXPECT_THAT(Feed(Nack(first, reason)), IsEmpty()) << "that copy was replaced already";
  }
}

TEST_F(Requester, FailsAtOnceOnAnUnexpectedEventNack) {
  EXPECT_THAT(Feed(Nack(Post(8).at(0), 0x19)), IsEmpty());
  EXPECT_THAT(Statuses(), ElementsAre(IBV_WC_REM_OP_ERR));
  EXPECT_TRUE(Failed());
}

TEST_F(Requester, DoesNotResendWhatHasArrived) {
  const Frames sent = Post(3 * kMtu);
  EXPECT_THAT(FeedBurst({Nack(sent[1], 7), Sack(-1, 0b1101), Nack(sent[2], 7)}), IsEmpty());
  EXPECT_NEAR(congestion().inflight(), kNominalSize, 255);
}

TEST_F(Requester, NacksExhaustTheRetries) {
  config.retry = {.timeout = 20, .linear_retries = 2, .exponential_retries = 1};
  for (const int reason : kRetriableReasons) {
    Restart();
    Frame copy = Post(8).at(0);
    for (int retry = 0; retry < 3; ++retry) copy = One(Feed(Nack(copy, reason)), kOnly);
    EXPECT_THAT(Feed(Nack(copy, reason)), IsEmpty());
    EXPECT_THAT(Statuses(), ElementsAre(IBV_WC_RETRY_EXC_ERR));
  }
}

TEST_F(Requester, TimesOutLinearlyThenExponentiallyThenFails) {
  constexpr Nanos kBase = 1024 << 6;
  config.retry = {.timeout = 6, .linear_retries = 2, .exponential_retries = 2};
  AddQp(kPeerQpn);
  const Nanos start = Post(8).at(0).time;
  const Frames again = Writes(Wait(9 * kBase - 1));
  EXPECT_THAT(Column(again, &F::time),
              ElementsAre(start + kBase, start + 2 * kBase, start + 3 * kBase, start + 5 * kBase));
  EXPECT_THAT(Column(again, &F::rtx), Each(1));
  EXPECT_FALSE(Failed());
  Wait(1);
  EXPECT_THAT(Statuses(), ElementsAre(IBV_WC_RETRY_EXC_ERR));
  EXPECT_THAT(Wait(kSecond), IsEmpty());
}

TEST_F(Requester, ANackPutsTheTimerBackToItsBase) {
  constexpr Nanos kBase = 1024 << 6;
  config.retry = {.timeout = 6, .linear_retries = 0};
  Restart();
  Post(8);
  Feed(Nack(Writes(Wait(8 * kBase)).back(), 7));
  EXPECT_THAT(Writes(Wait(kBase - 1)), IsEmpty());
  EXPECT_THAT(Writes(Wait(1)), SizeIs(1));
}

TEST_F(Requester, GivesUpWhenAnRcQpWould) {
  settings.rc_timeout = 8;
  settings.rc_retry_count = 3;
  Restart();
  Post(8);
  EXPECT_THAT(Writes(Wait(4 * (4096 << 8) - 1)), SizeIs(3));
  EXPECT_FALSE(Failed());
  Wait(1);
  EXPECT_THAT(Statuses(), ElementsAre(IBV_WC_RETRY_EXC_ERR));
}

TEST_F(Requester, TakesAGapForReorderingAtFirstAndResendsOnceBySack) {
  const Frames early = Post(2 * kMtu);
  EXPECT_THAT(Writes(Feed(SackFor(early[1], -1, 0b101))), IsEmpty());
  Wait(2 * kRtt);
  EXPECT_EQ(One(Feed(SackFor(Post(kMtu).at(0), -1, 0b1101)), kFirst).rtx, 1);
  Wait(2 * kRtt);
  EXPECT_THAT(Writes(Feed(SackFor(One(Post(kMtu), kOnly), -1, 0b11101))), IsEmpty());
}

TEST_F(Requester, StopsTrustingGapsAfterANeedlessCopyOfAFinishedMessage) {
  int cack = -1;
  // These are short, since so many losses shrink the congestion window to one full packet.
  const auto overtake = [&] {
    Post(8);
    return Writes(Feed(SackFor(One(Post(8), kOnly), cack, 0b101)));
  };
  for (int loss = 0; loss < 32; ++loss, cack += 3) {
    ASSERT_THAT(overtake(), IsEmpty());
    Wait(2 * kRtt);
    const Frame again = One(Feed(SackFor(One(Post(8), kOnly), cack, 0b1101)), kOnly);
    FeedBurst({SackFor(again, cack + 3), Ack(cack + 3)});
  }
  const Frame needless = One(overtake(), kOnly);
  cack += 2;
  FeedBurst({Sack(cack), Ack(cack), SackFor(needless, cack)});
  EXPECT_THAT(overtake(), IsEmpty());
}

TEST_F(Requester, FindsALostTailByProbing) {
  const Frames sent = Post(2 * kMtu);
  Wait(kRtt);
  Feed(SackFor(sent.at(0), 0));
  const Frames probes = Wait(8 * kRtt);
  ASSERT_THAT(Column(probes, &F::opcode), ElementsAre(kProbe, kProbe, kProbe));
  const Frame& probe = probes[0];
  EXPECT_EQ(probe.ev(), sent[0].ev());
  EXPECT_EQ((Values{probe.qpn, probe.psn, probe.spdcid, probe.dpdcid, probe.dscp}),
            (Values{kPeerQpn, 0, qpn() & 0xffff, 0x3456, kDscp.trimmable}));
  EXPECT_NE(probe.probe_id, probes[1].probe_id);
  EXPECT_EQ(probes[1].probe_id, probes[2].probe_id);
  // Neither the answer's PSN nor its probe id, which is 1, may be taken to acknowledge packet 1.
  EXPECT_EQ(One(Feed(SackFor(probes[1], 0).With(&F::psn, Seq(1))), kLast).psn, Seq(1));
  EXPECT_EQ(One(Post(8), kOnly).psn, Seq(2));
}

// §7.5.2.2: the bitmap ends at packet 62, and only the count shows that packet 63 has arrived.
TEST_F(Requester, DoesNotResendTheHighestPacketWhichNoBitmapShows) {
  for (const bool arrived : {true, false}) {
    Restart();
    Post(64 * kMtu);
    Frame answer = SackFor(Wait(8 * kRtt).at(0), -1, ~uint64_t{0b100'0010});
    answer.ooo += arrived ? 1 : 0;
    Values lost = {Seq(0), Seq(5)};
    if (!arrived) lost.push_back(Seq(63));
    EXPECT_EQ(Column(Writes(Feed(answer)), &F::psn), lost);
  }
}

TEST_F(Requester, StopsAtThePeersPsnWindow) {
  config.peer.mpr = 1;
  Restart();
  const Frames sent = Post(200 * kMtu);
  ASSERT_THAT(sent, SizeIs(128));
  EXPECT_EQ(sent.back().ar, 1);
  EXPECT_THAT(Feed(Sack(-1, ~uint64_t{2})), IsEmpty());
  EXPECT_THAT(Feed(Sack(62)), SizeIs(63));
}

TEST_F(Requester, ASmallerMprHoldsBackNewPacketsAndRetransmissions) {
  const Frames sent = Post(200 * kMtu);
  Wait(kRtt);
  const auto small = [&](int cack) { return Sack(cack).With(&F::mpr, 1); };
  EXPECT_THAT(FeedBurst({small(0), Nack(sent[150], 6)}), IsEmpty());
  EXPECT_THAT(Post(2 * kMtu), IsEmpty());
  EXPECT_THAT(Feed(small(21)), IsEmpty());
  EXPECT_THAT(Column(Feed(small(22)), &F::psn), ElementsAre(Seq(150)));
  EXPECT_THAT(Column(Feed(small(72)), &F::psn), ElementsAre(Seq(200)));
  EXPECT_THAT(Column(Feed(Sack(73)), &F::psn), ElementsAre(Seq(201)));
  EXPECT_THAT(Post(50 * kMtu), SizeIs(50));
}

TEST_F(Requester, AdoptsAnMprFromASackThatItsTransportAckOvertook) {
  Post(200 * kMtu);
  FeedBurst({Ack(9), Sack(9).With(&F::mpr, 1)});
  EXPECT_THAT(Post(8), IsEmpty());
}

TEST_F(Requester, IgnoresAnMprThatIsStaleZeroOrNotNegotiated) {
  Post(150 * kMtu);
  Wait(kRtt);
  FeedBurst({Sack(0), Sack(0).With(&F::mpr, 1), Sack(1).With(&F::mpr, 0)});
  EXPECT_THAT(Post(8), SizeIs(1));
  EXPECT_EQ(Count(Counter::kRxMissingMpr), 1);

  config.peer.dynamic_mpr = false;
  Restart();
  Post(150 * kMtu);
  Wait(kRtt);
  FeedBurst({Sack(0).With(&F::mpr, 1), Sack(1).With(&F::mpr, 0)});
  EXPECT_THAT(Post(8), SizeIs(1));
  EXPECT_EQ(Count(Counter::kRxMissingMpr), 0);
}

TEST_F(Requester, CountsNominalBytesAndSendsOnlyBelowTheCongestionWindow) {
  const Frames sent = Post(300 * kMtu);
  ASSERT_THAT(sent, SizeIs(kWindowPackets));
  EXPECT_EQ(sent.back().ar, 1);
  EXPECT_EQ(congestion().inflight(), kWindowPackets * kNominalSize);
  EXPECT_THAT(Feed(Nack(sent[0], 2)), IsEmpty()) << "the window binds retransmissions too";
  Wait(kRtt);
  const Frames more = Feed(Sack(-1, 0b11101));
  EXPECT_THAT(Column(more, &F::rtx), ElementsAre(1, 0, 0));
}

TEST_F(Requester, TakesGrowthOfRcvdBytesAcrossItsWrapAndIgnoresOldValues) {
  int64_t expected = congestion().inflight();
  for (const auto& [reported, growth] : std::vector<std::array<int64_t, 2>>{{10, 10},
                                                                            {4, 0},
                                                                            {0x600000, 0x5ffff6},
                                                                            {0xc00000, 0x600000},
                                                                            {2, 0x400002},
                                                                            {0xffffff, 0}}) {
    Feed(Sack(-1).With(&F::rcvd_bytes, reported));
    EXPECT_EQ(congestion().inflight(), expected -= growth * 256);
  }
}

TEST_F(Requester, ObeysAWindowPenaltyAndRestores) {
  Post(100 * kMtu);
  Wait(kRtt);
  Feed(Sack(63).With(&F::penalty, 64));
  EXPECT_EQ(congestion().window(), 36 * kNominalSize - 32 * kNominalSize);
  EXPECT_THAT(Post(8), IsEmpty());
  EXPECT_THAT(Feed(Sack(63).With(&F::restore, 1)), SizeIs(1));
  EXPECT_EQ(congestion().window(), 240'000);
}

// The ceiling of the window follows the lowest round trip, and so shows what was measured.
TEST_F(Requester, TakesServiceTimeOffTheRoundTripOnlyIfThePeerReportsIt) {
  for (const bool reported : {true, false}) {
    config.peer.service_time = reported;
    Restart();
    const Frame sent = Post(8).at(0);
    Wait(kRtt);
    Feed(SackFor(sent, 0).With(&F::timestamp, kRtt / 2 / 128));
    EXPECT_EQ(congestion().max_window(), reported ? 120'000 : 240'000);
  }
}

TEST_F(Requester, StampsPacketsIn128NsTicksAndMeasuresFromTheEcho) {
  config.timestamps = true;
  Restart();
  const Frame sent = Post(8).at(0);
  EXPECT_EQ((Values{sent.ts, sent.ftype, sent.tsr, sent.timestamp}), (Values{1, 1, 0, now / 128}));
  Wait(kRtt);
  Feed(SackFor(sent, 0).With(&F::timestamp, sent.timestamp + kRtt / 4 / 128));
  EXPECT_EQ(congestion().max_window(), 180'000);
}

TEST_F(Requester, MarksDataByWhetherItMayBeTrimmed) {
  for (const bool trim_nacks : {true, false}) {
    config.peer.trim_nacks = trim_nacks;
    Restart();
    const Frame first = Post(8).at(0);
    const Frame again = One(Feed(Nack(first, 7)), kOnly);
    EXPECT_EQ((Values{first.dscp, first.ecn, again.dscp, again.ecn}),
              (Values{trim_nacks ? kDscp.trimmable : kDscp.no_trim, 2, kDscp.retransmit, 2}));
  }
}

TEST_F(Requester, ReadyQpsTakeTurnsAndABlockedOneDelaysNone) {
  Post(300 * kMtu);
  for (const int peer_qpn : {100, 101}) {
    AddQp(peer_qpn);
    Must(Enqueue(100 * kMtu));
  }
  const Values order = Column(Wait(0), &F::qpn);
  ASSERT_THAT(order, SizeIs(200));
  int lead = 0;
  for (const int64_t peer_qpn : order) EXPECT_LE(std::abs(lead += peer_qpn == 100 ? 1 : -1), 32);
}

TEST_F(Requester, KeepsItsStateWhileRequestsAreOutstandingAndAfterIdling) {
  Post(8);
  Feed(Ack(0));
  Wait(kSecond);
  const Frame sent = Post(8).at(0);
  Wait(50 * kMillisecond);
  EXPECT_EQ(One(Feed(Nack(sent, 7)), kOnly).psn, Seq(1));
}

}  // namespace
}  // namespace spraynic::testing
