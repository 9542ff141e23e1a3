// The NIC as a responder, at the wire.
#include <algorithm>

#include "lib/base/random.h"
#include "tests/mrc/bench.h"
#include "tests/support/seeds.h"

namespace spraynic::testing {
namespace {

using F = Frame;

class Responder : public Bench {
 protected:
  // The request draws this NAK and nothing else, ends the QP and changes no byte.
  void ExpectRefused(const Frame& request, int syndrome) {
    const Frames answers = Feed(request);
    EXPECT_THAT(Column(answers, &F::syndrome), ElementsAre(syndrome));
    EXPECT_THAT(Column(answers, &F::psn), ElementsAre(request.psn));
    EXPECT_TRUE(Failed());
    EXPECT_THAT(events, ElementsAre(syndrome == 0x61   ? IBV_EVENT_QP_REQ_ERR
                                    : syndrome == 0x62 ? IBV_EVENT_QP_ACCESS_ERR
                                                       : IBV_EVENT_QP_FATAL));
    EXPECT_TRUE(memory == std::vector<uint8_t>(kRegionSize));
    Restart();
  }

  Frame Trimmed(int n, int dscp = kDscp.trimmed) {
    return Write(n).With(&F::dscp, dscp).With(&F::trim_to, 28);
  }

  // Three messages of `packets` each, a few of which are odd, repeated or out of order.
  Frames UnrulyWrites(Random& random, int packets) const {
    Frames frames;
    for (int n = 0; n < 3 * packets; ++n) {
      const int at = n % packets;
      Frame frame = Write(n, at == 0 ? kFirst : at == packets - 1 ? kLast : kMiddle, packets);
      frame.source_port = 0xc000 + n;
      for (const auto flag : {&F::ar, &F::rtx, &F::ts}) frame.*flag = random.Chance(0.03);
      if (random.Chance(0.03)) frame.ecn = 3;
      if (random.Chance(0.03)) frame.va += 3 * packets * kMtu;
      if (random.Chance(0.003)) frame.rkey ^= 1;
      if (random.Chance(0.003)) frame.dmalen = kMtu;
      frames.push_back(frame);
      if (random.Chance(0.03)) frames.push_back(frames[random.Below(frames.size())]);
      if (n > 9 && random.Chance(0.05)) std::swap(frames.back(), frames.end()[-2 - n % 8]);
    }
    return frames;
  }

  void RestartWithRoomFor(int packets) {
    settings.nic.reorder_memory = packets * (ReorderPool::kHeaderSize + kMaxPathMtu);
    Restart();
  }
};

TEST_F(Responder, PlacesEveryWriteOpcodeAndAcknowledgesEachMessage) {
  PostReceives(2);
  Frame tail = Write(4, kLastImm).With(&F::dmalen, kMtu + 5);
  tail.payload.resize(5);
  Frames answers;
  for (const Frame& frame :
       {Write(0, kFirst, 3), Write(1, kMiddle, 3), Write(2, kLast, 3),
        Write(3, kFirst).With(&F::dmalen, kMtu + 5), tail, Write(5), Write(6, kOnlyImm)}) {
    std::ranges::copy(Of(Feed(frame), kAck), std::back_inserter(answers));
  }
  EXPECT_THAT(Placed(8), ElementsAre(1, 2, 3, 4, 5, 6, 7, 0));
  EXPECT_EQ(std::ranges::count(memory, 5), 5);
  EXPECT_THAT(Column(answers, &F::psn), ElementsAre(Seq(2), Seq(4), Seq(5), Seq(6)));
  EXPECT_THAT(Column(answers, &F::msn), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(Column(answers, &F::syndrome), Each(0x1f));
  EXPECT_THAT(Column(answers, &F::dscp), Each(kDscp.control));
  EXPECT_EQ(Completions().at(0).byte_len, kMtu + 5U);
}

TEST_F(Responder, FillsInEverySackField) {
  settings.ipv6 = true;
  settings.nic.wire.control_pkey = 0x8123;
  Restart();
  FeedBurst({Write(0), Write(2), Write(5)});
  const Frame sack = One(Feed(Write(3).With(&F::ecn, 3).With(&F::rtx, 1).With(&F::port, 2)), kSack);
  EXPECT_EQ(
      (Values{sack.qpn, sack.psn, sack.pkey, sack.rtx, sack.ar, sack.ts, sack.dscp, sack.port}),
      (Values{kPeerQpn, Seq(0), 0x8123, 1, 0, 0, kDscp.control, 2}));
  EXPECT_EQ((Values{sack.m, sack.pr, sack.ack_offset, sack.entropy, sack.spdcid, sack.dpdcid}),
            (Values{1, 0, 3, 0xbcde1234, 0x3456, qpn() & 0xffff}));
  EXPECT_EQ((Values{sack.cack, sack.cc_type, sack.mpr, sack.sack_offset, sack.bitmap, sack.ooo}),
            (Values{Seq(0), 0, 8, 0, 0b101101, 3}));
  EXPECT_EQ((Values{sack.penalty, sack.rcvd_bytes}), (Values{0, (4 * kNominalSize + 255) / 256}));
}

TEST_F(Responder, BitmapGoesBackForPacketsThatNoSackHasShown) {
  Feed(Write(500).WithAr());
  for (int i = 0; i < 8; ++i) Feed(FromPeer(kProbe));
  FeedBurst({Write(267), Write(298), Write(299)});
  const Frame sack = One(Feed(Write(274).WithAr()), kSack);
  EXPECT_EQ((Values{sack.cack, sack.sack_offset, sack.bitmap, sack.ack_offset}),
            (Values{Seq(-1), 268, 0x180000081, 275}));
}

TEST_F(Responder, SacksOnThresholdArMarkAndRetransmission) {
  config.sack_threshold = 2048;
  Restart();
  int n = 0;
  const auto sacks = [&](int64_t F::* field = &F::ar, int value = 0) {
    Frame tiny = Write(n++).With(field, value).With(&F::dmalen, 1);
    tiny.payload.resize(1);
    return std::ssize(Of(Feed(tiny), kSack));
  };
  EXPECT_EQ((Values{sacks(), sacks(), sacks(), sacks()}), (Values{0, 0, 1, 0}));
  EXPECT_EQ((Values{sacks(&F::ar, 1), sacks(&F::ecn, 3), sacks(&F::rtx, 1), sacks(&F::ecn, 2)}),
            (Values{1, 1, 1, 0}));
}

TEST_F(Responder, SacksAgainWhenThePacketsThatAnArOvertookArrive) {
  EXPECT_EQ(One(Feed(Write(2, kMiddle, 9).WithAr()), kSack).cack, Seq(-1));
  FeedBurst({Write(4, kMiddle, 9), Write(1, kMiddle, 9)});
  const Frames answers = Feed(Write(0, kFirst, 9));
  EXPECT_EQ(One(answers, kSack).cack, Seq(2));
  EXPECT_EQ(One(answers, kAck).psn, Seq(2));
}

TEST_F(Responder, HonoursAnArOnAnEarlyDuplicate) {
  FeedBurst({Write(1, kMiddle, 9), Write(1, kMiddle, 9).WithAr()});
  EXPECT_EQ(One(Feed(Write(0, kFirst, 9)), kSack).cack, Seq(1));
}

TEST_F(Responder, AcceptsItsWholeWindowAndSilentlyDropsTheRest) {
  const auto numbered = [&](int n) { return Write(0).WithAr().With(&F::psn, Seq(n)); };
  EXPECT_EQ(One(Feed(numbered(1023)), kSack).ooo, 1);
  EXPECT_THAT(Feed(numbered(1024)), IsEmpty());
  EXPECT_THAT(Feed(numbered(-(1 << 23))), IsEmpty());
  EXPECT_EQ(Count(Counter::kDropOutOfWindow), 2);
  EXPECT_EQ(One(Feed(numbered(1 - (1 << 23))), kAck).psn, Seq(-1));
  EXPECT_THAT(Placed(1), Each(0));
  Feed(numbered(0));
  EXPECT_EQ(One(Feed(numbered(1024)), kSack).ooo, 2);
}

TEST_F(Responder, NacksOutOfWindowOnRequest) {
  config.nack_out_of_window = true;
  Restart();
  const Frame nack = One(Feed(Write(1024)), kNack);
  EXPECT_EQ((Values{nack.reason, nack.nack_psn, nack.udp_length}), (Values{0x0b, Seq(1024), 44}));
}

TEST_F(Responder, AcknowledgesDuplicatesButNeverPlacesOrCountsThem) {
  config.rc_ordering = false;
  Restart();
  PostReceives(2);
  const Frame before = One(FeedBurst({Write(0, kOnlyImm), Write(2).WithAr()}), kSack);
  std::ranges::fill(memory, 0);
  for (const Frame& duplicate : {Write(0, kOnlyImm), Write(2)}) {
    const Frames answers = Feed(duplicate);
    EXPECT_EQ(One(answers, kAck).psn, Seq(0));
    EXPECT_EQ(One(answers, kSack).rcvd_bytes, before.rcvd_bytes);
  }
  EXPECT_THAT(Placed(3), Each(0));
  EXPECT_THAT(Completions(), SizeIs(1));
}

TEST_F(Responder, UnderRcOrderingHoldsBackLastPacketsAndLaterMessages) {
  FeedBurst({Write(0, kFirst, 4), Write(2, kMiddle, 4), Write(3, kLast, 4), Write(4, kFirst, 3),
             Write(5, kMiddle, 3)});
  EXPECT_THAT(Placed(6), ElementsAre(1, 0, 3, 0, 0, 0));
  Feed(Write(1, kMiddle, 4));
  EXPECT_THAT(Placed(6), ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST_F(Responder, WithoutRcOrderingPlacesOnArrival) {
  config.rc_ordering = false;
  Restart();
  EXPECT_THAT(Of(FeedBurst({Write(3), Write(2, kLast, 2), Write(1, kFirst, 2)}), kAck), IsEmpty());
  EXPECT_THAT(Placed(4), ElementsAre(0, 2, 3, 4));
  EXPECT_EQ(One(Feed(Write(0)), kAck).msn, 3);
}

// A middle packet's SE bit means nothing, but frames that differ in it are each parsed in full.
TEST_F(Responder, TakesARunOfMiddlePacketsAsItTakesEachAlone) {
  const auto receive = [&](uint64_t seed, bool alike) {
    constexpr int kPackets = 40;
    Random random(seed);
    config.rc_ordering = random.Chance(0.5);
    config.sack_threshold = 4 * kMtu;
    Restart();
    Frames frames = UnrulyWrites(random, kPackets);
    for (size_t i = 0; i < frames.size(); ++i) frames[i].se = !alike && i % 2 == 0;

    std::vector<std::vector<uint8_t>> seen;
    for (auto next = frames.begin(); next != frames.end();) {
      const auto end = next + std::min<ptrdiff_t>(frames.end() - next, 1 + random.Below(20));
      for (const Frame& answer : FeedBurst({next, end})) seen.push_back(Encode(answer));
      seen.emplace_back(memory.begin(), memory.begin() + 6 * kPackets * kMtu);
      next = end;
    }
    return std::pair(seen, Values{Count(Counter::kRxDataPackets), Count(Counter::kRxPayloadBytes),
                                  Count(Counter::kRxOutOfOrder), Count(Counter::kRxDuplicates)});
  };
  ForEachSeed(30, [&](uint64_t seed) {
    const auto in_runs = receive(seed, true), alone = receive(seed, false);
    EXPECT_TRUE(in_runs.first == alone.first) << "the answers or the memory differ";
    EXPECT_EQ(in_runs.second, alone.second);
  });
}

TEST_F(Responder, CompletesImmediatesInOrderAfterAllEarlierData) {
  for (const bool rc_ordering : {true, false}) {
    config.rc_ordering = rc_ordering;
    Restart();
    PostReceives(2);
    FeedBurst({Write(3, kOnlyImm), Write(2, kLastImm, 2), Write(1, kFirst, 2)});
    EXPECT_THAT(Completions(), IsEmpty());
    Feed(Write(0));
    Values immediates;
    for (const ibv_wc& done : Completions()) immediates.push_back(be32toh(done.imm_data));
    EXPECT_THAT(immediates, ElementsAre(102, 103));
    EXPECT_THAT(Placed(4), ElementsAre(1, 2, 3, 4));
  }
}

TEST_F(Responder, NaksTheImmediateThatOverflowsItsStash) {
  config.local.max_immediates = 2;
  Restart();
  PostReceives(4);
  FeedBurst({Write(1, kOnlyImm), Write(2, kOnlyImm), Write(3, kOnlyImm)});
  const Frame nak = One(Feed(Write(0)), kAck);
  EXPECT_EQ((Values{nak.syndrome, nak.psn}), (Values{0x61, Seq(3)}));
  EXPECT_THAT(Statuses(), ElementsAre(IBV_WC_SUCCESS, IBV_WC_SUCCESS, IBV_WC_WR_FLUSH_ERR,
                                      IBV_WC_WR_FLUSH_ERR));
}

TEST_F(Responder, NaksAnImmediateWithNoReceive) { ExpectRefused(Write(0, kOnlyImm), 0x63); }

TEST_F(Responder, NaksEachLengthError) {
  for (const auto& [opcode, payload, dmalen] :
       std::vector<std::array<int64_t, 3>>{{kOnly, 8, 9},
                                           {kOnly, 9, 8},
                                           {kOnly, kMtu + 4, kMtu + 4},
                                           {kFirst, kMtu - 4, 3 * kMtu},
                                           {kFirst, kMtu, kMtu},
                                           {kMiddle, kMtu + 4, 3 * kMtu},
                                           {kLast, 0, 2 * kMtu},
                                           {kLast, kMtu + 4, kMtu + 4},
                                           {kLast, 8, kMtu + 9},
                                           {kFirst, kMtu, 0x80000001}}) {
    Frame request = Write(0, opcode).With(&F::dmalen, dmalen);
    request.payload.resize(payload, 1);
    ExpectRefused(request, 0x61);
  }
}

TEST_F(Responder, NaksKeyRangeAndRightsErrorsAndChangesNoByte) {
  ExpectRefused(Write(0).With(&F::rkey, rkey + 99), 0x62);
  ExpectRefused(Write(0).With(&F::rkey, Register(IBV_ACCESS_LOCAL_WRITE)), 0x62);
  ExpectRefused(
      Write(0).With(&F::rkey, Register(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, 9)), 0x62);
  for (const int64_t va : {kRegion - 1, kRegion + kRegionSize - kMtu + 1, int64_t{-8}}) {
    ExpectRefused(Write(0).With(&F::va, va), 0x62);
  }
  settings.qp_access = 0;
  ExpectRefused(Write(0, kFirst, kRegionSize / kMtu + 1), 0x62);
  ExpectRefused(Write(0), 0x62);
}

TEST_F(Responder, ChecksEachPacketsOwnRange) {
  const auto at_end = [&](int n, int64_t opcode, int mtus_left) {
    return Write(n, opcode, 2).With(&F::va, kRegion + kRegionSize - mtus_left * kMtu);
  };
  EXPECT_EQ(One(FeedBurst({at_end(0, kFirst, 2), at_end(1, kLast, 1)}), kAck).syndrome, 0x1f);
  EXPECT_EQ(One(FeedBurst({at_end(2, kFirst, 2), at_end(3, kLast, 0)}), kAck).syndrome, 0x62);
}

TEST_F(Responder, NaksUndefinedOpcodes) {
  for (const int opcode : {0xc0, 0xc4, 0xcc, 0xd3, 0xdf}) ExpectRefused(Write(0, opcode), 0x61);
}

TEST_F(Responder, SacksAnEarlyBadRequestThenNaksItInTurnAndAgain) {
  EXPECT_EQ(One(Feed(Write(1).With(&F::rkey, 1).WithAr()), kSack).bitmap, 0b101);
  EXPECT_EQ(One(FeedBurst({Write(2), Write(0)}), kAck).psn, Seq(1));
  EXPECT_EQ(One(Feed(Write(3)), kAck).syndrome, 0x62);
  EXPECT_THAT(Placed(4), ElementsAre(1, 0, 0, 0));
}

TEST_F(Responder, NacksTrimmedPackets) {
  const Frame nack = One(
      Feed(Trimmed(3).With(&F::rtx, 1).With(&F::ts, 1).With(&F::ftype, 1).With(&F::timestamp, 77)),
      kNack);
  EXPECT_EQ((Values{nack.reason, nack.psn, nack.nack_psn, nack.rtx, nack.timestamp, nack.entropy}),
            (Values{1, Seq(3), Seq(3), 1, 77, 0x1234}));
  EXPECT_EQ((Values{nack.udp_length, nack.dscp, nack.qpn, nack.spdcid, nack.dpdcid}),
            (Values{kMtu + 48, kDscp.control, kPeerQpn, 0x3456, qpn() & 0xffff}));
  EXPECT_EQ(One(Feed(Trimmed(0, kDscp.trimmed_last_hop)), kNack).reason, 2);
}

TEST_F(Responder, ATrimmedPacketChangesNothingEvenIfItLooksWhole) {
  for (const bool trim_nacks : {true, false}) {
    config.local.trim_nacks = trim_nacks;
    Restart();
    EXPECT_THAT(FeedBurst({Trimmed(0).With(&F::trim_to, 0), Trimmed(200)}),
                SizeIs(trim_nacks ? 2 : 0));
    const Frame sack = One(Feed(FromPeer(kProbe)), kSack);
    EXPECT_EQ((Values{sack.cack, sack.sack_offset, sack.bitmap, sack.ooo, sack.rcvd_bytes}),
              (Values{Seq(-1), 0, 1, 0, 0}));
    EXPECT_THAT(Placed(1), Each(0));
  }
}

TEST_F(Responder, NacksEachShortageByNameAndAcceptsTheRetry) {
  RestartWithRoomFor(1);
  Feed(Write(1));
  Frame empty = Write(3).With(&F::dmalen, 0);
  empty.payload.clear();
  EXPECT_THAT(Column(FeedBurst({Write(128), Write(2), empty}), &F::reason),
              ElementsAre(6, 7, 0x0a));
  EXPECT_EQ(Count(Counter::kDropNoBuffer), 3);
  EXPECT_EQ(One(FeedBurst({Write(0), Write(2), empty}), kAck).psn, Seq(3));
}

TEST_F(Responder, NacksAFaultOfItsOwnAsUnexpected) {
  settings.completions = 1;
  Restart();
  PostReceives(2);
  EXPECT_EQ(One(FeedBurst({Write(0, kOnlyImm), Write(1, kOnlyImm)}), kNack).reason, 0x19);
  EXPECT_TRUE(Failed());
  const Frame nack = One(Feed(FromPeer(kProbe).With(&F::psn, 0x555)), kNack);
  EXPECT_EQ((Values{nack.psn, nack.nack_psn}), (Values{0, 0})) << "a probe's PSN is not reflected";
}

TEST_F(Responder, AnswersAProbeWhateverItsPsn) {
  FeedBurst({Write(0), Write(2)});
  for (const int64_t psn : {Seq(1), int64_t{0x555555}}) {
    const Frame sack =
        One(Feed(FromPeer(kProbe).With(&F::psn, psn).With(&F::probe_id, 0xfffe).With(&F::ecn, 3)),
            kSack);
    EXPECT_EQ((Values{sack.pr, sack.ack_offset & 0xffff, sack.psn, sack.cack, sack.bitmap, sack.m,
                      sack.entropy}),
              (Values{1, 0xfffe, 0, Seq(0), 0b101, 1, 0x1234}));
  }
}

TEST_F(Responder, AdvertisesAnMprOnlyIfBothEndsAreDynamic) {
  for (const int ends : {0, 1, 2, 3}) {
    config.local.dynamic_mpr = (ends & 1) != 0;
    config.peer.dynamic_mpr = (ends & 2) != 0;
    RestartWithRoomFor(1);
    EXPECT_EQ(One(Feed(Write(0).WithAr()), kSack).mpr, ends == 3 ? 8 : 0);
    EXPECT_EQ(One(Feed(Write(2).WithAr()), kSack).mpr, ends == 3 ? 1 : 0);
  }
}

TEST_F(Responder, AsksForAPenaltyAsMemoryFillsUnlessTheQpOptsOut) {
  const auto penalty = [&](int n) { return One(Feed(Write(n).WithAr()), kSack).penalty; };
  RestartWithRoomFor(4);
  EXPECT_EQ((Values{penalty(1), penalty(2), penalty(3), penalty(4)}), (Values{0, 0, 63, 127}));
  const Frame relief = One(Feed(Write(0).WithAr()), kSack);
  EXPECT_EQ((Values{relief.penalty, relief.restore}), (Values{0, 1}));
  config.flow_control = false;
  AddQp(kPeerQpn);
  EXPECT_THAT((Values{penalty(1), penalty(2), penalty(3), penalty(4)}), Each(0));
}

TEST_F(Responder, ReturnsTimestampsAndServiceTimeInEveryKindOfAnswer) {
  for (const auto& [supported, stamped, tsr, expected] :
       std::vector<std::array<int, 4>>{{0, 1, 0, 0xfffe},
                                       {0, 1, 1, 0xfffe},
                                       {0, 0, 0, 0},
                                       {1, 1, 0, 8},
                                       {1, 1, 1, 0xfffe},
                                       {1, 0, 0, 10}}) {
    config.local.service_time = supported != 0;
    Restart();
    for (Frame request : {Write(1).WithAr().With(&F::ts, stamped), Trimmed(2).With(&F::ts, stamped),
                          FromPeer(kProbe), FromPeer(kEndpointRequest).With(&F::op, 1)}) {
      request = request.With(&F::ftype, stamped).With(&F::tsr, tsr).With(&F::timestamp, 0xfffe);
      EXPECT_THAT(Column(Feed(request, 1280), &F::timestamp), ElementsAre(expected));
    }
  }
}

}  // namespace
}  // namespace spraynic::testing
