#include "lib/fabric/forwarder.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "lib/fabric/impairer.h"
#include "lib/fabric/settings.h"
#include "tests/fabric/rig.h"
#include "tests/support/seeds.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

using ::testing::ElementsAre;

void SetAddress(uint8_t* at, const char* text) { StoreRaw(at, Must(IpAddress::Parse(text))); }
uint8_t* OuterOf(TxFrame& frame) { return FrameView::Of(frame).ip(); }

// From the self-tests of Linux, VPP and SONiC.
TEST(NextCsid, MatchesPublishedVectors) {
  const std::map<const char*, const char*> vectors = {
      {"fcbb:0:400:300:200:d46::", "fcbb:0:300:200:d46::"},
      {"fcbb:0:300:200:d46::", "fcbb:0:200:d46::"},
      {"1111:2222:aaaa:bbbb:cccc:dddd:eeee:ffff", "1111:2222:bbbb:cccc:dddd:eeee:ffff:0"},
      {"fcbb:bbbb:1:2::", "fcbb:bbbb:2::"}};
  TxFrame frame = FabricRig().Frame({.mode = EvMode::kSrv6Srh});
  const FrameView view = FrameView::Of(frame);
  uint8_t* routing = view.ip() + ipv6::kSize;
  for (const auto& [in, out] : vectors) {
    SetAddress(view.ip() + ipv6::kDestination, in);
    EXPECT_TRUE(UsidAddress(view).Shift());
    EXPECT_EQ(DestinationOf(view).ToString(), out);
  }

  SetAddress(view.ip() + ipv6::kDestination, "fcbb:0:300::");
  SetAddress(routing + srh::kSegments, "fcff:2::d46");
  EXPECT_FALSE(UsidAddress(view).Shift());
  EXPECT_EQ(NextSegment(view), SegmentStep::kAdvanced);
  EXPECT_EQ(DestinationOf(view).ToString(), "fcff:2::d46");
  EXPECT_EQ(routing[srh::kSegmentsLeft], 0);
  EXPECT_EQ(NextSegment(view), SegmentStep::kLast);
}

TEST(Forwarder, ShiftsOneUsidAndSpendsOneHopAtEachSwitch) {
  FabricRig rig({.topology = {.radix = 512}, .link_gbps = 0});
  const FrameSpec spec{.from = 3 * 256, .to = 65 * 256 + 18, .plane = 2, .choice = 7};
  TxFrame frame = rig.Frame(spec);
  FrameView view = FrameView::Of(frame);
  Hop hop = rig.forwarder.Enter(rig.topology.Uplink(spec.from, spec.plane), view, 0);
  Names addresses = {DestinationOf(view).ToString()};
  while (hop.place == Hop::kSwitch) {
    hop = rig.forwarder.Forward(hop.node, view, 0);
    addresses.push_back(DestinationOf(view).ToString());
  }
  EXPECT_THAT(addresses,
              ElementsAre("fcbb:bb00:5003:9007:5041:d012::", "fcbb:bb00:9007:5041:d012::",
                          "fcbb:bb00:5041:d012::", "fcbb:bb00:d012::"));
  EXPECT_EQ(hop.node, spec.to);
  EXPECT_EQ(view.ip()[ipv6::kHopLimit], 61);
}

TEST(Forwarder, EveryModeTakesTheChosenPathBetweenAnyHosts) {
  FabricRig rig({.topology = {.planes = 3, .radix = 6},
                 .link_gbps = 0,
                 .forwarding = Forwarding::kStructured});
  for (const EvMode mode : kEvModes) {
    for (uint32_t n = 0; n < 18 * 18 * 3; ++n) {
      const FrameSpec spec{.from = n % 18,
                           .to = n / 18 % 18,
                           .plane = 2,
                           .choice = n / 324,
                           .mode = mode,
                           .ipv4 = n % 5 < 2};
      Names path = {"leaf:2." + std::to_string(spec.from / 3)};
      if (spec.from / 3 != spec.to / 3) {
        path.push_back("spine:2." + std::to_string(spec.choice));
        path.push_back("leaf:2." + std::to_string(spec.to / 3));
      }
      path.push_back("host:" + std::to_string(spec.to));
      ASSERT_EQ(rig.Walk(spec), path);
    }
  }
  EXPECT_EQ(rig.Walk({.choice = 2'000, .mode = EvMode::kStructured})[1], "spine:0.2");
}

TEST(Forwarder, EcmpKeepsAFlowTogetherAndSpreadsPortsEvenly) {
  for (const bool ipv4 : {false, true}) {
    FabricRig rig;
    std::map<std::string, int> uses;
    for (uint32_t slot = 0; slot < 2048; ++slot) {
      const Names path = rig.Walk({.choice = slot, .mode = EvMode::kUdpPort, .ipv4 = ipv4});
      ASSERT_EQ(rig.Walk({.choice = slot,
                          .psn = 9,
                          .payload_size = 1,
                          .mode = EvMode::kUdpPort,
                          .ipv4 = ipv4}),
                path);
      ++uses[path[1]];
    }
    EXPECT_EQ(uses.size(), 8);
    for (const auto& [spine, count] : uses) EXPECT_NEAR(count, 256, 64) << spine;
  }
}

TEST(Forwarder, ASourceRouteMayEndAtASpine) {
  FabricRig rig;
  TxFrame frame = rig.Frame({.ipv4 = true});
  SetAddress(OuterOf(frame) + ipv6::kDestination, "fcbb:bb00:4000:8005::");
  EXPECT_THAT(rig.Walk(frame, {}), ElementsAre("leaf:0.0", "spine:0.5", "leaf:0.1", "host:8"));
}

TEST(Forwarder, CountsWhatItCannotRoute) {
  FabricRig rig;
  for (const EvMode mode : kEvModes)
    EXPECT_THAT(rig.Walk({.to = 128, .mode = mode}), ElementsAre("leaf:0.0"));
  EXPECT_THAT(rig.Walk(rig.Frame({.plane = 1}), {.plane = 0}), ElementsAre("leaf:0.0"));
  EXPECT_EQ(rig.counters[FabricCounter::kDropNoRoute], 5);

  TxFrame v6 = rig.Frame({});
  TxFrame v4 = rig.Frame({.mode = EvMode::kUdpPort, .ipv4 = true});
  OuterOf(v6)[ipv6::kHopLimit] = OuterOf(v4)[ipv4::kTtl] = 3;
  EXPECT_EQ(rig.Walk(v6, {}).back(), "leaf:0.1");
  EXPECT_EQ(rig.Walk(v4, {}).back(), "leaf:0.1");
  EXPECT_EQ(rig.counters[FabricCounter::kDropHopLimit], 2);

  Store16(&v6.header[ethernet::kType], 0x0806);
  EXPECT_THAT(rig.Walk(v6, {}), ElementsAre());
  EXPECT_EQ(rig.counters[FabricCounter::kDropMalformed], 1);
}

TEST(Forwarder, ADeadPartDropsOnlyWhatCrossesIt) {
  FabricRig rig;
  const FrameSpec spec{.plane = 2, .choice = 7};
  for (const char* name :
       {"plane:2", "link:host:0-leaf:2.0", "leaf:2.0", "link:leaf:2.0-spine:2.7", "spine:2.7",
        "link:leaf:2.1-spine:2.7", "leaf:2.1", "link:host:8-leaf:2.1"}) {
    SCOPED_TRACE(name);
    const Part part = Must(rig.topology.FindPart(name));
    rig.state.SetUp(part, false);
    EXPECT_LT(rig.Walk(spec).size(), 4);
    EXPECT_EQ(rig.Walk({.plane = 3, .choice = 7}).size(), 4);
    rig.state.SetUp(part, true);
    EXPECT_EQ(rig.Walk(spec).size(), 4);
  }
  EXPECT_EQ(rig.counters[FabricCounter::kDropDown], 8);
  EXPECT_TRUE(rig.state.all_up());
}

constexpr uint32_t kFullSize = 4238;  // With IPv6 inside SRv6.
constexpr Ticks kFullTime = 21'699;   // 339.04 ns at 100 Gb/s.

TEST(Queue, DataWaitsItsTurnAndControlGoesFirst) {
  FabricRig rig({.hop_delay = 0});
  EXPECT_EQ(rig.ThroughLeaf({}).hop.delay, kFullTime);
  EXPECT_EQ(rig.ThroughLeaf({}).hop.delay, 2 * kFullTime);
  EXPECT_EQ(rig.ThroughLeaf({.choice = 1}).hop.delay, kFullTime);
  EXPECT_EQ(rig.ThroughLeaf({.dscp = kDscp.control}).hop.delay, kFullTime);
  EXPECT_EQ(rig.ThroughLeaf({}).hop.delay, 4 * kFullTime);
  EXPECT_EQ(rig.ThroughLeaf({}, 100 * kFullTime).hop.delay, kFullTime);
}

TEST(Degrade, SlowsTheLinksOfAPartInBothDirectionsAndNoOthers) {
  for (const char* name : {"link:leaf:0.0-spine:0.0", "spine:0.0"}) {
    FabricRig rig({.hop_delay = 0});
    const Part part = Must(rig.topology.FindPart(name));
    rig.state.Degrade(part, {.rate = 0.25});
    EXPECT_NEAR(rig.ThroughLeaf({}).hop.delay, 4 * kFullTime, 2);
    EXPECT_EQ(rig.ThroughLeaf({.choice = 1}).hop.delay, kFullTime);
    const Channel down = Must(rig.topology.FindEntrance("leaf:0.0-spine:0.0"));
    const uint32_t spine = rig.topology.DescribeChannel(down.queue()).from.index;
    EXPECT_NEAR(rig.forwarder.SendingTime(spine, down, kFullSize), 4 * kFullTime, 2);
    EXPECT_THAT(rig.state.PartsDegraded(), ElementsAre(part));
    rig.state.Degrade(part, {});
    EXPECT_TRUE(rig.state.healthy());
    EXPECT_EQ(rig.ThroughLeaf({}, 100 * kFullTime).hop.delay, kFullTime);
  }
}

TEST(Degrade, LosesFramesOnEachLinkOfAPart) {
  const std::map<const char*, int> lost_of_4000 = {{"link:host:0-leaf:0.0", 400},
                                                   {"link:host:8-leaf:0.1", 400},
                                                   {"spine:0.0", 760},
                                                   {"plane:0", 1376},
                                                   {"spine:0.1", 0}};
  for (const auto& [name, expected] : lost_of_4000) {
    FabricRig rig;
    rig.state.Degrade(Must(rig.topology.FindPart(name)), {.loss = 0.1});
    int lost = 0;
    for (int i = 0; i < 4000; ++i) lost += rig.Walk({}).size() < 4 ? 1 : 0;
    EXPECT_NEAR(lost, expected, 0.15 * expected) << name;
    EXPECT_EQ(rig.counters[FabricCounter::kDropLossyLink], lost);
  }
}

void Fill(FabricRig& rig, FrameSpec spec) {
  spec.dscp = kDscp.no_trim;
  int admitted = 0;
  while (admitted < 100 && rig.ThroughLeaf(spec).hop.place != Hop::kDropped) ++admitted;
  EXPECT_EQ(admitted, 10);
}

TEST(Queue, WhenFullTrimsWhatItMayAndDropsTheRest) {
  FabricRig rig({.queue_bytes = 10 * kFullSize});
  Fill(rig, {});
  for (const uint8_t dscp : {kDscp.trimmable, kDscp.retransmit}) {
    const FabricRig::Passed passed = rig.ThroughLeaf({.dscp = dscp});
    EXPECT_EQ(passed.size, 122);
    EXPECT_EQ(passed.traffic_class, TrafficClass(kDscp.trimmed, ecn::kCapable));
    EXPECT_LT(passed.hop.delay, ToTicks(kMicrosecond) + kFullTime);
  }
  const FabricRig::Passed control = rig.ThroughLeaf({.dscp = kDscp.control});
  EXPECT_EQ(control.size, kFullSize);
  EXPECT_EQ(control.traffic_class, TrafficClass(kDscp.control, ecn::kCapable));

  Fill(rig, {.to = 1});
  EXPECT_EQ(DscpOf(rig.ThroughLeaf({.to = 1}).traffic_class), kDscp.trimmed_last_hop);
  EXPECT_EQ(rig.counters[FabricCounter::kTrimmed], 2);
  EXPECT_EQ(rig.counters[FabricCounter::kTrimmedLastHop], 1);
  EXPECT_EQ(rig.counters[FabricCounter::kDropQueueFull], 2);
}

TEST(Queue, TrimmedFramesGetAQuarterOfTheLinkWhileDataWaits) {
  FabricRig rig({.queue_bytes = 10 * kFullSize});
  // Either class alone would fill the link.
  int data = 0, trimmed = 0;
  for (int i = 0; i < 2000; ++i) {
    const auto passes = [&](uint8_t dscp) {
      return rig.ThroughLeaf({.dscp = dscp}, i * kFullTime).hop.place != Hop::kDropped;
    };
    const bool trimmed_passed = passes(kDscp.trimmed), data_passed = passes(kDscp.no_trim);
    if (i < 1000) continue;
    trimmed += trimmed_passed;
    data += data_passed;
  }
  EXPECT_NEAR(trimmed, 250, 2);
  EXPECT_NEAR(data, 750, 2);
}

TEST(Queue, TrimmedFramesGetTheWholeLinkWhenNoDataWaits) {
  FabricRig rig({.hop_delay = 0});
  for (int i = 1; i <= 3; ++i) {
    EXPECT_EQ(rig.ThroughLeaf({.dscp = kDscp.trimmed}).hop.delay, i * kFullTime);
  }
}

TEST(Queue, HoldsAsManyBytesOnASlowOrFastLink) {
  FabricRig slow({.queue_bytes = 10 * kFullSize - 100});
  slow.state.Degrade(Must(slow.topology.FindPart("spine:0.0")), {.rate = 0.1});
  Fill(slow, {});
  FabricRig fast({.topology = Must(ParseTopologySpec("leaf-spine:uplink-speed=4")),
                  .queue_bytes = 10 * kFullSize - 100});
  Fill(fast, {});
}

TEST(Queue, TrimmingCanBeOffAndThePriorityQueueCanFill) {
  FabricRig rig({.queue_bytes = 10 * kFullSize, .trimming = false});
  Fill(rig, {});
  EXPECT_EQ(rig.ThroughLeaf({}).hop.place, Hop::kDropped);
  for (int i = 0; i < 11; ++i)
    EXPECT_EQ(rig.ThroughLeaf({.dscp = kDscp.control}).hop.place == Hop::kDropped, i == 10);
}

// The share of frames marked while `depth` of a queue's 10 frames are ahead of each.
double MarkedShare(int depth, const FrameSpec& spec, bool ecn_last_hop = false) {
  FabricRig rig({.queue_bytes = 10 * kFullSize, .ecn_last_hop = ecn_last_hop});
  for (int i = 0; i < depth; ++i) rig.ThroughLeaf(spec);
  int marked = 0;
  for (int i = 0; i < 2000; ++i) {
    marked += (rig.ThroughLeaf(spec, i * kFullTime).traffic_class & ecn::kMask) == ecn::kCongested;
  }
  return marked / 2000.0;
}

TEST(Queue, MarksMoreAsItFills) {
  EXPECT_EQ(MarkedShare(1, {}), 0);
  EXPECT_NEAR(MarkedShare(3, {}), 1.0 / 6, 0.04);
  EXPECT_NEAR(MarkedShare(5, {}), 0.5, 0.04);
  EXPECT_EQ(MarkedShare(9, {}), 1);
  EXPECT_EQ(MarkedShare(9, {.ecn = ecn::kNotCapable}), 0);
  EXPECT_EQ(MarkedShare(9, {.to = 1}), 0);
  EXPECT_EQ(MarkedShare(9, {.to = 1}, /*ecn_last_hop=*/true), 1);
}

TEST(Trim, KeepsTheTimestampAndTheUdpLength) {
  const std::map<uint32_t, FrameSpec> sizes = {{62, {.mode = EvMode::kUdpPort, .ipv4 = true}},
                                               {82, {.mode = EvMode::kUdpPort}},
                                               {102, {.ipv4 = true}},
                                               {122, {}},
                                               {146, {.mode = EvMode::kSrv6Srh}}};
  for (const auto& [size, spec] : sizes) {
    TxFrame frame = FabricRig().Frame(spec);
    FrameView view = FrameView::Of(frame);
    ASSERT_TRUE(Trim(view, kDscp.trimmed));
    EXPECT_EQ(view.size, size);
    mrc::Packet packet;
    ASSERT_EQ(mrc::ParsePacket({view.bytes, view.size}, kDefaultUdpPort, kDscp, packet),
              ParseResult::kOk);
    EXPECT_TRUE(packet.trimmed);
    EXPECT_FALSE(packet.envelope.cut_short);
    EXPECT_EQ(packet.envelope.udp_length, 48 + 4096);
    EXPECT_EQ(packet.WriteTimestamp().ticks, 0x1234);
  }
}

// The headers get a buffer of their exact size, so that a sanitizer sees any stray access.
TEST(Forwarder, DeliversOrCountsAnyDamagedFrame) {
  ForEachSeed(10, [](uint64_t seed) {
    Random random(seed);
    FabricRig rig({.queue_bytes = 1 << 20, .decapsulate = true});
    uint64_t ended = 0;
    for (int i = 0; i < 2000; ++i) {
      const TxFrame frame =
          rig.Frame({.mode = kEvModes[random.Below(4)], .ipv4 = random.Chance(0.5)});
      const uint32_t size =
          random.Chance(0.5) ? frame.header_size : 1 + random.Below(frame.header_size);
      std::vector<uint8_t> header(frame.header.begin(), frame.header.begin() + size);
      for (int edits = random.Below(4); edits > 0; --edits)
        header[random.Below(size)] = random.Next();
      FrameView view{header.data(), size, frame.size()};
      const Names path = rig.Walk(view, {});
      ended += !path.empty() && path.back().starts_with("host");
    }
    for (const FabricCounter drop :
         {FabricCounter::kDropNoRoute, FabricCounter::kDropHopLimit, FabricCounter::kDropMalformed,
          FabricCounter::kDropQueueFull}) {
      ended += rig.counters[drop];
    }
    EXPECT_EQ(ended, 2000);
  });
}

TEST(Impairer, StrikesRunsOfFramesAsOftenAsSingleOnes) {
  constexpr int kFrames = 200'000;
  const Impairments impairments{.loss = 0.02, .reorder = 0.1, .duplicate = 0.2, .corrupt = 0.05};
  ForEachSeed(5, [&](uint64_t seed) {
    for (const size_t longest_run : {0, 1, 3, 32}) {
      FabricCounters counters;
      Impairer impairer(kDscp, counters, seed);
      int frames = 0, twice_struck = 0;
      while (frames < kFrames) {
        const size_t spared = impairer.Spare(impairments, longest_run);
        frames += spared;
        if (longest_run != 0 && spared == longest_run) continue;
        FrameView view{};
        const Fate fate = longest_run != 0 ? impairer.Strike(impairments, view)
                                           : impairer.Decide(impairments, view);
        twice_struck += fate.duplicated && fate.corrupted ? 1 : 0;
        ++frames;
      }
      const auto expect_share = [&](double count, double share) {
        EXPECT_NEAR(count, share * frames, 6 * std::sqrt(share * frames)) << longest_run;
      };
      const double kept = 1 - impairments.loss;
      expect_share(counters[FabricCounter::kInjectedLoss], impairments.loss);
      expect_share(counters[FabricCounter::kInjectedReorder], kept * impairments.reorder);
      expect_share(counters[FabricCounter::kInjectedDuplicate], kept * impairments.duplicate);
      expect_share(counters[FabricCounter::kInjectedCorrupt], kept * impairments.corrupt);
      expect_share(twice_struck, kept * impairments.duplicate * impairments.corrupt);
    }
  });
}

}  // namespace
}  // namespace spraynic::testing
