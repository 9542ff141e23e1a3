// What must hold on every kind of topology, and the figures published for each.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "lib/fabric/settings.h"
#include "tests/fabric/rig.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

FabricConfig ConfigOf(const std::string& spec, Forwarding forwarding = Forwarding::kEcmp) {
  return {.topology = Must(ParseTopologySpec(spec)), .link_gbps = 0, .forwarding = forwarding};
}

const char* const kClosSpecs[] = {"multiplane:planes=3,radix=6",
                                  "leaf-spine:leaves=3,hosts-per-leaf=6,oversubscription=3:1",
                                  "leaf-spine:leaves=1,planes=2,uplink-speed=4",
                                  "fat-tree:k=2",
                                  "fat-tree:k=6",
                                  "rail-optimised:hosts=48,radix=8,rails=2",
                                  "rail-optimised:hosts=16,radix=8,rails=4",
                                  "rail-only:hosts=36,radix=12,rails=2",
                                  "hpn:segments=2,servers=4,rails=2"};

// A few hundred pairs of hosts at most, with a port and a slot for each.
template <typename Visit>
void ForSomeFrames(const Topology& topology, Visit visit) {
  Random random(1);
  for (int i = 0; i < 600; ++i) {
    const FrameSpec spec{.from = random.Below(topology.host_count()),
                         .to = random.Below(topology.host_count()),
                         .plane = random.Below(topology.port_count()),
                         .choice = random.Below(ev_layout::kSlotCount)};
    SCOPED_TRACE(::testing::Message() << spec.from << " to " << spec.to << " from port "
                                      << spec.plane << " in slot " << spec.choice);
    visit(spec);
    if (::testing::Test::HasFailure()) return;
  }
}

class EveryTopology : public ::testing::TestWithParam<const char*> {
 protected:
  FabricRig rig_{ConfigOf(GetParam())};
  const Topology& topology_ = rig_.topology;
};

TEST_P(EveryTopology, HasOneChannelEachWayOnEachLink) {
  std::set<uint32_t> queues;
  const auto check = [&](LinkEnd from, const Channel& channel) {
    EXPECT_TRUE(queues.insert(channel.queue()).second);
    const ChannelInfo info = topology_.DescribeChannel(channel.queue());
    EXPECT_EQ(info.from, from);
    EXPECT_EQ(info.to, (LinkEnd{channel.node, channel.to_host}));
    EXPECT_EQ(info.kind.speed, channel.speed);
    EXPECT_EQ(info.host_port, channel.host_port);
  };
  for (uint32_t host = 0; host < topology_.host_count(); ++host) {
    for (uint32_t port = 0; port < topology_.port_count(); ++port) {
      check({host, true}, topology_.Uplink(host, port));
      EXPECT_THAT(topology_.HostsUnder(topology_.SwitchOf(host, port)), ::testing::Contains(host));
    }
  }
  for (uint32_t index = 0; index < topology_.switches().size(); ++index) {
    for (const PortGroup& group : topology_.switches()[index].groups) {
      for (uint32_t port = 0; port < group.port_count; ++port) {
        check({index}, group.ChannelOf(port));
      }
    }
  }
  EXPECT_EQ(queues.size(), topology_.channel_count());
}

TEST_P(EveryTopology, NamesEachPartSwitchAndHostOnce) {
  for (Part part = 0; part < topology_.part_count(); ++part) {
    ASSERT_EQ(Must(topology_.FindPart(topology_.PartName(part))), part);
  }
  std::set<uint32_t> usids, hosts;
  for (const Switch& each : topology_.switches()) {
    for (uint32_t lane = 0; lane < each.usid_count; ++lane) {
      EXPECT_TRUE(usids.insert(each.usid + lane).second);
    }
  }
  for (uint32_t turn = 0; turn < topology_.host_count(); ++turn) {
    hosts.insert(topology_.SpreadHost(turn));
  }
  EXPECT_EQ(hosts.size(), topology_.host_count());
  EXPECT_EQ(*hosts.rbegin(), topology_.host_count() - 1);
  const std::string spec = ToString(ConfigOf(GetParam()).topology);
  EXPECT_EQ(Topology(ConfigOf(spec)).link_count(), topology_.link_count());
}

TEST_P(EveryTopology, DeliversFromAnyPortInEveryMode) {
  FabricRig structured(ConfigOf(GetParam(), Forwarding::kStructured));
  ForSomeFrames(topology_, [&](FrameSpec spec) {
    for (const EvMode mode : kEvModes) {
      spec.mode = mode;
      Names path = (mode == EvMode::kStructured ? structured : rig_).Walk(spec);
      if (topology_.Connects(spec.from, spec.to)) {
        EXPECT_EQ(path.back(), "host:" + std::to_string(spec.to));
      } else {
        EXPECT_EQ(path.size(), 1);
      }
      std::ranges::sort(path);
      EXPECT_EQ(std::ranges::adjacent_find(path), path.end()) << "a loop";
    }
  });
  for (const EvMode mode : kEvModes) {
    EXPECT_EQ(rig_.Walk({.to = topology_.host_count(), .mode = mode}).size(), 1);
  }
}

TEST_P(EveryTopology, RepliesOnThePathInReverse) {
  ForSomeFrames(topology_, [&](const FrameSpec& spec) {
    if (!topology_.Connects(spec.from, spec.to)) return;
    Names there = rig_.Walk(spec);
    Names back = rig_.Walk(
        {.from = spec.to, .to = spec.from, .plane = rig_.arrival_port, .choice = spec.choice});
    there.pop_back();
    back.pop_back();
    std::ranges::reverse(back);
    EXPECT_EQ(there, back);
    EXPECT_EQ(rig_.arrival_port, spec.plane);
  });
}

TEST_P(EveryTopology, KnowsTheRoundTripOfItsLongestPath) {
  FabricConfig config = ConfigOf(GetParam());
  config.link_gbps = 100;
  FabricRig rig(config);
  Random random(2);
  Ticks now = 0;
  for (int pairs = 0; pairs < 10; ++pairs) {
    const uint32_t from = random.Below(topology_.host_count());
    const uint32_t to = random.Below(topology_.host_count());
    if (!topology_.Connects(from, to)) continue;
    Ticks longest = 0;
    for (uint32_t ev = 0; ev < 64 * topology_.port_count(); ++ev) {
      const FrameSpec spec{.from = from, .to = to, .plane = ev / 64, .choice = ev % 64};
      Ticks both_ways = 0;
      for (const uint32_t size : {kMaxFrameSize, 154U}) {
        TxFrame frame = rig.Frame(spec);
        FrameView view{frame.header.data(), frame.header_size, size};
        now += ToTicks(kMillisecond);
        Hop hop = rig.forwarder.Enter(rig.topology.Uplink(from, spec.plane), view, now);
        for (both_ways += hop.delay; hop.place == Hop::kSwitch; both_ways += hop.delay) {
          hop = rig.forwarder.Forward(hop.node, view, now);
        }
      }
      longest = std::max(longest, both_ways);
    }
    const Nanos base_rtt = rig.topology.RouteBetween(from, to).base_rtt;
    EXPECT_NEAR(base_rtt, CeilToNanos(longest), 2) << from << " to " << to;
    EXPECT_LE(base_rtt, rig.topology.MaxBaseRtt());
  }
}

INSTANTIATE_TEST_SUITE_P(Clos, EveryTopology, ::testing::ValuesIn(kClosSpecs));

TEST(Clos, AStructuredEvTakesTheSamePathAsItsSourceRoute) {
  for (const char* text : kClosSpecs) {
    FabricRig rig(ConfigOf(text, Forwarding::kStructured));
    ForSomeFrames(rig.topology, [&](FrameSpec spec) {
      const Names by_usids = rig.Walk(spec);
      spec.mode = EvMode::kStructured;
      EXPECT_EQ(rig.Walk(spec), by_usids) << text;
    });
  }
}

// If both tiers hashed alike, each aggregation switch would use only one of its cores.
TEST(FatTree, SourceRoutesAndEcmpUseEveryCoreEvenly) {
  FabricRig rig(ConfigOf("fat-tree:k=8"));
  EXPECT_EQ(rig.topology.RouteBetween(0, 127).choices, 16);
  for (const EvMode mode : {EvMode::kSrv6, EvMode::kUdpPort}) {
    std::map<std::string, int> uses;
    for (uint32_t slot = 0; slot < 2048; ++slot) {
      ++uses[rig.Walk({.to = 127, .choice = slot, .mode = mode})[2]];
    }
    EXPECT_EQ(uses.size(), 16);
    for (const auto& [core, count] : uses) EXPECT_NEAR(count, 128, 40) << core;
  }
}

TEST(RailOnly, UsesEachParallelLinkAndKeepsToTheRail) {
  for (const EvMode mode : {EvMode::kSrv6, EvMode::kUdpPort}) {
    FabricRig rig(ConfigOf("rail-only:hosts=32,radix=16,rails=2"));
    EXPECT_FALSE(rig.topology.Connects(0, 17));
    EXPECT_FALSE(rig.topology.FindPart("link:leaf:0.1-spine:0.0").ok());
    rig.state.SetUp(Must(rig.topology.FindPart("link:leaf:0.1-spine:0.0/5")), false);
    for (uint32_t slot = 0; slot < 2048; ++slot) rig.Walk({.to = 16, .choice = slot, .mode = mode});
    EXPECT_NEAR(rig.counters[FabricCounter::kDropDown], 256, 50);
  }
}

}  // namespace
}  // namespace spraynic::testing
