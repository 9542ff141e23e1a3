// What must hold on every kind of topology, and the figures published for each.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "lib/fabric/drawing/drawing.h"
#include "lib/fabric/settings.h"
#include "lib/fabric/summary.h"
#include "lib/fabric/topologies/graph_file.h"
#include "tests/fabric/rig.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

// Links of unequal speed, and hosts with two ports that are not in planes.
constexpr char kGraphText[] = R"(version 1
  switch a b c d top
  hosts 2 a b
  hosts 3 b c
  hosts 1 d a
  hosts 1 a b
  link a top 2
  link top b 2
  link c top 2
  link c d 2)";

FabricConfig ConfigOf(const std::string& spec, Forwarding forwarding = Forwarding::kEcmp) {
  if (spec == "graph:file=lab") {
    const GraphFile* graph = Must(GraphFile::Parse("lab", kGraphText));
    return {.topology = {.kind = TopologySpec::kGraph, .detours = 50, .graph = graph},
            .link_gbps = 0,
            .forwarding = forwarding};
  }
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
    // Between the groups of a small Boardfly, a detour goes the long way round.
    if (config.topology.kind == TopologySpec::kBoardfly) continue;
    EXPECT_LE(base_rtt, rig.topology.MaxBaseRtt());
  }
}

// One search from each host, which shares nothing with the summary's. `dead` is a switch.
double MeanPath(const Topology& topology, uint32_t dead = UINT32_MAX) {
  const uint32_t hosts = topology.host_count();
  const auto number = [hosts](LinkEnd end) { return end.is_host ? end.index : hosts + end.index; };
  std::vector<std::vector<uint32_t>> next(hosts + topology.switches().size());
  for (uint32_t queue = 0; queue < topology.channel_count(); ++queue) {
    const ChannelInfo info = topology.DescribeChannel(queue);
    if (info.to != LinkEnd{dead}) next[number(info.from)].push_back(number(info.to));
  }
  const uint32_t inside_chips = topology.hosts().in_switches ? 2 : 0;
  double links = 0, pairs = 0;
  for (uint32_t source = 0; source < hosts; ++source) {
    std::vector<uint32_t> distance(next.size()), queue = {source};
    for (size_t done = 0; done < queue.size(); ++done) {
      for (const uint32_t node : next[queue[done]]) {
        if (node == source || distance[node] != 0) continue;
        distance[node] = distance[queue[done]] + 1;
        if (node >= hosts) {
          queue.push_back(node);
        } else {
          links += distance[node] - inside_chips;
          ++pairs;
        }
      }
    }
  }
  return pairs == 0 ? 0 : links / pairs;
}

TEST_P(EveryTopology, HasTheMeanPathThatAPlainSearchFinds) {
  EXPECT_NEAR(TopologySummary::Of(topology_).mean_path, MeanPath(topology_), 1e-9);
}

TEST_P(EveryTopology, IsDrawnWithItsSwitchesAndLinks) {
  const std::string last =
      topology_.EndName({static_cast<uint32_t>(topology_.switches().size() - 1)});
  EXPECT_THAT(DrawAsText(topology_),
              ::testing::HasSubstr("[" + last.substr(last.find(':') + 1) + "]"));
  const std::string svg = DrawAsSvg(topology_);
  EXPECT_THAT(svg, ::testing::HasSubstr("<title>" + last + "</title>"));
  const bool shows_hosts = svg.find("<title>host:") != std::string::npos;
  size_t pairs = 0;
  for (const Cabling::Bundle& bundle : topology_.bundles()) {
    if (shows_hosts || bundle.kind.tier != 0) pairs += bundle.link_count() / bundle.kind.lanes;
  }
  EXPECT_EQ(std::ranges::count(svg, 'M'), pairs);
}

INSTANTIATE_TEST_SUITE_P(Clos, EveryTopology, ::testing::ValuesIn(kClosSpecs));
INSTANTIATE_TEST_SUITE_P(Others, EveryTopology,
                         ::testing::Values("zcube:n=4", "zcube:n=3,k=3", "zcube:n=2,k=4,detours=0",
                                           "zcube:n=4,k=3,partial=on", "torus:x=6,y=5,z=4",
                                           "torus:x=8,y=2,z=1", "torus:x=1,y=1,z=1",
                                           "torus:x=1,y=1,z=5", "dragonfly",
                                           "dragonfly:p=1,a=1,h=1", "boardfly:groups=4",
                                           "graph:file=lab"));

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

// There are 4,096 paths between these two pods, and an EV has 2,048 slots.
TEST(RailOptimised, UsesEveryCoreThoughOnePairOfHostsCannot) {
  FabricRig rig(ConfigOf("rail-optimised:hosts=8192,radix=128", Forwarding::kStructured));
  std::map<std::string, int> uses;
  Random random(4);
  for (uint32_t host = 0; host < 4096; ++host) {
    FrameSpec spec{.from = host, .to = host + 4096, .choice = random.Below(ev_layout::kSlotCount)};
    const Names path = rig.Walk(spec);
    ++uses[path[2]];
    const Names back = rig.Walk({.from = spec.to, .to = host, .choice = spec.choice});
    ASSERT_EQ(back[2], path[2]);
    spec.mode = EvMode::kStructured;
    ASSERT_EQ(rig.Walk(spec), path);
  }
  EXPECT_EQ(uses.size(), 64);
  for (const auto& [core, count] : uses) EXPECT_NEAR(count, 64, 32) << core;
}

struct Published {
  const char* spec;
  uint32_t hosts, switches, links, diameter;
  double mean_path = 0;
};

// Mean paths are from Yan et al., SIGCOMM 2025.
TEST(Topologies, HaveThePublishedFigures) {
  const Published all[] = {
      {"multiplane:planes=8,radix=512", 131'072, 6'144, 2'097'152, 3},
      {"fat-tree:k=4", 16, 20, 48, 5},
      {"fat-tree:k=64", 65'536, 5'120, 196'608, 5},
      {"rail-optimised:hosts=1024,radix=32", 1'024, 160, 3'072, 5, 5.47214},
      {"rail-optimised:hosts=4096,radix=64", 4'096, 320, 12'288, 5, 5.48523},
      {"rail-optimized:hosts=16384,radix=128", 16'384, 640, 49'152, 5, 5.49240},
      {"rail-only:hosts=16384,radix=128", 16'384, 384, 32'768, 3},
      {"hpn:segments=16,servers=128", 16'384, 384, 49'152, 3, 3.98450},
      {"hpn:segments=15,servers=128,aggs=60", 15'360, 360, 30'720 + 14'400, 3},
      {"zcube:n=4,k=2", 16, 8, 48, 2, 2.6},
      {"zcube:n=32,k=2", 1'024, 64, 3'072, 2, 2.93939},
      {"zcube:n=64,k=2", 4'096, 128, 12'288, 2, 2.96923},
      {"zcube:n=128,k=2", 16'384, 256, 49'152, 2, 2.98450},
      {"zcube:n=16,k=3", 4'096, 768, 20'480, 3, 3.80975},
      {"zcube:n=16,k=3,partial=on", 4'096, 640, 16'384, 4, 4.75092},
      {"torus:x=4,y=4,z=4", 64, 64, 192, 6},
      {"torus:x=8,y=8,z=16", 1'024, 1'024, 3'072, 16},
      {"dragonfly:p=8,a=16,h=8", 16'512, 2'064, 31'992 + 8'256, 4},
      {"boardfly", 1'152, 1'152, 3'366, 7}};
  for (const Published& each : all) {
    SCOPED_TRACE(each.spec);
    const Topology topology(ConfigOf(each.spec));
    const TopologySummary summary = TopologySummary::Of(topology);
    EXPECT_EQ(topology.host_count(), each.hosts);
    EXPECT_EQ(topology.switches().size(), each.switches);
    EXPECT_EQ(summary.links, each.links);
    EXPECT_EQ(summary.diameter, each.diameter);
    EXPECT_NEAR(each.mean_path == 0 ? 0 : summary.mean_path, each.mean_path, 0.000005);
    EXPECT_EQ(summary.connected, !std::string(each.spec).starts_with("rail-only"));
    EXPECT_FALSE(summary.sampled);
  }
  EXPECT_EQ(Topology(ConfigOf("fat-tree:k=128")).link_count(), 1'572'864);
  EXPECT_EQ(Must(CountHosts(ConfigOf("zcube:n=84,k=3,partial=on").topology)), 592'704);
  EXPECT_NEAR(MeanPath(Topology(ConfigOf("zcube:n=32")), /*dead=*/0), 2.94129, 0.000005);
}

TEST(Topologies, HaveThePublishedOpticsAndRadix) {
  const auto of = [](const char* spec) { return TopologySummary::Of(Topology(ConfigOf(spec))); };
  EXPECT_EQ(of("dragonfly:p=8,a=16,h=8").optics, 2 * 8'256);
  EXPECT_EQ(Topology(ConfigOf("dragonfly:p=8,a=16,h=8")).Radix(), 31);
  EXPECT_EQ(of("torus").optics, 96);
  EXPECT_EQ(of("boardfly").optics, 2 * 630);
  EXPECT_EQ(of("boardfly").radix, 6);
  EXPECT_EQ(Topology(ConfigOf("zcube:n=16,k=3")).Radix(), 48);
}

// The paths of 200 EVs from each port, by their number of switches.
std::map<size_t, std::multiset<Names>> PathsOf(const char* spec, uint32_t to) {
  FabricRig rig(ConfigOf(spec));
  std::map<size_t, std::multiset<Names>> paths;
  for (uint32_t ev = 0; ev < 200 * rig.topology.port_count(); ++ev) {
    const Names path = rig.Walk({.to = to, .plane = ev / 200, .choice = 77 + ev % 200});
    paths[path.size() - 1].insert(path);
  }
  return paths;
}

size_t Distinct(const std::multiset<Names>& paths) {
  return std::set<Names>(paths.begin(), paths.end()).size();
}

TEST(Detours, AddToZcubesTwoShortestPathsInTheShareThatIsAsked) {
  auto paths = PathsOf("zcube:n=8,detours=25%", 63);
  EXPECT_EQ(paths.size(), 2);
  EXPECT_EQ(Distinct(paths[2]), 2);
  EXPECT_EQ(Distinct(paths[3]), 16);
  EXPECT_EQ(paths[3].size(), 100);
  EXPECT_EQ(PathsOf("zcube:n=8,detours=0", 63).size(), 1);
}

TEST(Detours, GoRoundTheOneLinkBetweenTorusNeighbours) {
  auto paths = PathsOf("torus", 1);
  EXPECT_EQ(paths[2].size(), 100);
  EXPECT_EQ(Distinct(paths[4]), 4);
  EXPECT_EQ(Distinct(PathsOf("torus", 21)[4]), 6);
}

TEST(Detours, LeaveADragonflyGroupByOtherLinks) {
  FabricRig rig(ConfigOf("dragonfly:p=1,a=8,h=4"));
  rig.state.SetUp(Must(rig.topology.FindPart("link:router:0.0-router:1.7")), false);
  int arrived = 0;
  for (uint32_t slot = 0; slot < 100; ++slot) {
    arrived += rig.Walk({.from = 1, .to = 8, .choice = slot}).back() == "host:8" ? 1 : 0;
  }
  EXPECT_GE(arrived, 50);
  EXPECT_LT(arrived, 100);
}

// The switches and links between the first and last switch that all routes of two hosts use.
std::set<std::string> ChokePoints(FabricRig& rig, uint32_t from, uint32_t to) {
  constexpr int kSlots = 128;
  std::map<std::string, int> uses;
  for (uint32_t slot = 0; slot < kSlots; ++slot) {
    const Names path = rig.Walk({.from = from, .to = to, .choice = slot});
    EXPECT_EQ(path.back(), "host:" + std::to_string(to));
    for (size_t i = 1; i + 1 < path.size(); ++i) {
      ++uses[path[i - 1] + "-" + path[i]];
      if (i + 2 < path.size()) ++uses[path[i]];
    }
  }
  std::set<std::string> shared;
  for (const auto& [part, count] : uses) {
    if (count == kSlots) shared.insert(part);
  }
  return shared;
}

TEST(Detours, LeaveNoSwitchOrLinkThatAllRoutesNeed) {
  for (const char* spec : {"boardfly:groups=3", "boardfly", "dragonfly", "dragonfly:p=1,a=2,h=1",
                           "torus:x=1,y=9,z=1", "torus:x=5,y=2,z=1", "torus"}) {
    FabricRig rig(ConfigOf(spec));
    Random random(3);
    for (int pairs = 0; pairs < 150; ++pairs) {
      const uint32_t from = random.Below(rig.topology.host_count());
      const uint32_t to = random.Below(rig.topology.host_count());
      ASSERT_THAT(ChokePoints(rig, from, to), ::testing::IsEmpty())
          << spec << " from " << from << " to " << to;
    }
  }
}

TEST(Detours, GoRoundWhatCanBeAvoidedWhenSomethingCannot) {
  const GraphFile* graph = Must(GraphFile::Parse("spur", R"(version 1
    switch spur a b c d e
    hosts 1 spur
    hosts 1 b
    link spur a
    link a b
    link b c
    link c d
    link d e
    link e a)"));
  FabricRig rig(
      {.topology = {.kind = TopologySpec::kGraph, .detours = 50, .graph = graph}, .link_gbps = 0});
  EXPECT_THAT(ChokePoints(rig, 0, 1), ::testing::ElementsAre("switch:a", "switch:spur-switch:a"));
}

TEST(Boardfly, ReachesItsFarthestChipsThroughWaypoints) {
  FabricRig rig(ConfigOf("boardfly"));
  size_t longest = 0;
  ForSomeFrames(rig.topology, [&](const FrameSpec& spec) {
    const Names path = rig.Walk(spec);
    EXPECT_EQ(path.back(), "host:" + std::to_string(spec.to));
    longest = std::max(longest, path.size() - 2);
  });
  EXPECT_THAT(longest, ::testing::AllOf(::testing::Ge(7), ::testing::Le(9)));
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
