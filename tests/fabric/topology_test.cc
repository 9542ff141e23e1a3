// Topologies, their names and addresses, and the text that describes them.
#include "lib/fabric/topology.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <set>
#include <string>

#include "absl/strings/str_cat.h"
#include "lib/fabric/settings.h"
#include "tests/support/process.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

using ::testing::HasSubstr;

std::string ErrorOf(const absl::Status& status) { return std::string(status.message()); }

TEST(Topology, HasThePublishedCounts) {
  const Topology topology({.topology = {.planes = 8, .radix = 512}});
  EXPECT_EQ(topology.host_count(), 131'072);
  EXPECT_EQ(topology.switches().size(), 6'144);
  EXPECT_EQ(topology.link_count(), 2'097'152);
  EXPECT_EQ(topology.RouteBetween(0, 131'071).choices * topology.plane_count(), 2'048);
  EXPECT_EQ(topology.RouteBetween(0, 255).choices, 1);
}

TEST(Topology, SpreadsSuccessiveHostsOverLeaves) {
  const Topology topology({});
  std::set<uint32_t> hosts;
  for (uint32_t turn = 0; turn < topology.host_count(); ++turn) {
    hosts.insert(topology.SpreadHost(turn));
    EXPECT_NE(topology.SpreadHost(turn) / 8, topology.SpreadHost((turn + 1) % 128) / 8);
  }
  EXPECT_EQ(hosts.size(), 128);
  EXPECT_EQ(*hosts.rbegin(), 127);
}

TEST(Topology, EveryPartHasANameThatFindsIt) {
  const Topology topology({.topology = {.planes = 3, .radix = 6}});
  for (Part part = 0; part < topology.part_count(); ++part) {
    EXPECT_EQ(Must(topology.FindPart(topology.PartName(part))), part);
  }
  EXPECT_EQ(topology.PartName(Must(topology.FindPart(" LINK:Spine:2.1-leaf:2.5\r\n"))),
            "link:leaf:2.5-spine:2.1");
}

TEST(Topology, RefusesPartsThatItLacks) {
  const Topology topology({});
  for (const char* name :
       {"", "plane", "plane:8", "plane:-1", "leaf:0.16", "spine:0.8", "spine:1", "host:3",
        "link:", "link:leaf:0.0", "link:leaf:0.0-spine:1.0", "link:leaf:0.0-leaf:0.1",
        "link:host:0-spine:0.0", "link:host:128-leaf:0.0", "leaf:0.99999999999"}) {
    EXPECT_FALSE(topology.FindPart(name).ok()) << name;
  }
  EXPECT_THAT(ErrorOf(topology.FindPart("link:host:9-leaf:2.0").status()),
              HasSubstr("link:host:9-leaf:2.1"));
}

TEST(Addresses, MapToHostsAndBack) {
  EXPECT_EQ(HostIpv4(0).ToString(), "10.200.0.1");
  EXPECT_EQ(HostIpv6(131'071).ToString(), "fd53:5052:4159::2:0");
  for (const uint32_t host : {0, 255, 131'071}) {
    EXPECT_EQ(HostOf(HostIpv4(host)), host);
    EXPECT_EQ(HostOf(HostIpv6(host)), host);
  }
  for (const char* other : {"10.200.0.0", "10.199.255.255", "127.0.0.1", "::1",
                            "fd53:5052:4159::", "fd53:5052:4159::1:0:1"}) {
    EXPECT_EQ(HostOf(Must(IpAddress::Parse(other))), kNoHost) << other;
  }
}

TEST(Spec, TakesDefaultsAndUntidyText) {
  EXPECT_EQ(ToString(Must(ParseFabricSpec("multiplane")).topology), "multiplane:planes=8,radix=16");
  EXPECT_EQ(ToString(Must(ParseFabricSpec(" MultiPlane : Radix = 4 , planes=2,\r\n")).topology),
            "multiplane:planes=2,radix=4");
}

TEST(Spec, SaysWhatIsWrong) {
  const std::map<std::string, std::string> cases = {
      {"hypercube:k=16", "'hypercube'; there are: multiplane"},
      {"", "there are: multiplane"},
      {"multiplane:planes=0", "from 1 to 8"},
      {"multiplane:planes=9", "from 1 to 8"},
      {"multiplane:radix=7", "even"},
      {"multiplane:radix=514", "to 512"},
      {"multiplane:radix", "key=value"},
      {"multiplane:radix=big", "whole number"},
      {"fat-tree:k=5", "k must be an even number"},
      {"fat-tree:k=128", "addresses for only 262142"},
      {"leaf-spine:oversubscription=3", "hosts-per-leaf (8) must be"},
      {"leaf-spine:spines=2,oversubscription=2", "hosts-per-leaf (8) must be"},
      {"rail-optimised:hosts=100", "hosts (100) must be a multiple of rails x radix/2 (64)"},
      {"rail-optimised:hosts=96,rails=4", "a pod has 64"},
      {"rail-only:hosts=2048", "choose a larger radix"},
      {"zcube:partial=on", "partial needs k=3"},
      {"zcube:n=256,k=6", "choose a smaller n or k"},
      {"zcube:hosts-per-server=7", "hosts-per-server must divide"},
      {"torus:x=64,y=64,z=1", "diameter"},
      {"torus:z=0", "z must be from 1 to 64"},
      {"dragonfly:a=128,h=128", "switches"},
      {"boardfly:groups=37", "groups must be from 1 to 36"},
      {"graph", "needs file="},
      {"graph:file=/no/such.toml", "cannot read /no/such.toml"},
      {"/no/such.graph", "cannot read /no/such.graph"},
      {"multiplane:k=4", "no key 'k'"},
      {"missing.toml", "cannot read missing.toml"}};
  for (const auto& [spec, message] : cases) {
    EXPECT_THAT(ErrorOf(ParseFabricSpec(spec).status()), HasSubstr(message));
  }
}

TEST(Settings, KeepToTheirLimits) {
  FabricConfig config;
  ASSERT_OK(ApplySetting("Loss", " 5% ", config));
  EXPECT_DOUBLE_EQ(config.impairments.loss, 0.05);
  for (const char* value : {"1.5", "-0.1", "nan", "inf", "", "some", "101%"}) {
    EXPECT_THAT(ErrorOf(ApplySetting("loss", value, config)), HasSubstr("loss must be a fraction"));
  }
  EXPECT_FALSE(ApplySetting("link-gbps", "1e-9", config).ok());
  EXPECT_FALSE(ApplySetting("trimming", "maybe", config).ok());
  EXPECT_FALSE(CheckConfig({.hop_delay = -1}).ok());
  EXPECT_FALSE(CheckConfig({.ecn_min = 0.9}).ok());
}

absl::StatusOr<FabricConfig> ParseFile(const std::string& text) {
  const TemporaryDirectory directory;
  std::ofstream(directory.path() / "f.toml") << text;
  return ParseFabricSpec((directory.path() / "f.toml").string(), {.link_gbps = 25});
}

TEST(SpecFile, SetsWhatItNamesAndNoMore) {
  const FabricConfig config = Must(ParseFile(
      "\xef\xbb\xbfversion = 1\r\n\r\ntopology = 'multiplane:planes=2'\r\nhop_us = 0.5\r\n"
      "queue-kib = 64\r\nloss = 0.01\r\ntrimming = false\r\nforwarding = 'Structured'\r\n"));
  EXPECT_EQ(config.topology.planes, 2);
  EXPECT_EQ(config.link_gbps, 25);
  EXPECT_EQ(config.hop_delay, 500);
  EXPECT_EQ(config.queue_bytes, 65'536);
  EXPECT_EQ(config.impairments.loss, 0.01);
  EXPECT_FALSE(config.trimming);
  EXPECT_EQ(config.forwarding, Forwarding::kStructured);
}

// By way of a TOML file beside it.
absl::StatusOr<FabricConfig> ParseGraph(const std::string& text) {
  const TemporaryDirectory directory;
  std::ofstream(directory.path() / "g") << text;
  std::ofstream(directory.path() / "f.toml") << "topology = 'graph:file=g'";
  return ParseFabricSpec((directory.path() / "f.toml").string());
}

TEST(GraphFile, TakesUntidyText) {
  const Topology topology(Must(
      ParseGraph("\xef\xbb\xbf# A lab\r\n\r\n Version\t1\r\nSWITCH Leaf-0 leaf-1 top # three\r\n"
                 "hosts\u00a02 leaf-0\rhosts 2 LEAF-1\r\nhost_speed 2\r\nhosts-per-server 2\r\n"
                 "link top leaf-0 4\r\nlink leaf-1 top")));
  EXPECT_EQ(topology.host_count(), 4);
  EXPECT_EQ(topology.hosts_per_server(), 2);
  EXPECT_EQ(topology.host_gbps(), 200);
  const Channel up = Must(topology.FindEntrance("Switch:Top-switch:leaf-0"));
  EXPECT_EQ(topology.ChannelName(up.queue()), "switch:leaf-0>switch:top");
  EXPECT_EQ(up.speed, 4);
  EXPECT_EQ(topology.switches()[up.node].tier, 1);
}

TEST(GraphFile, IsNamedByItsPathAlone) {
  const TemporaryDirectory directory;
  const std::string path = directory.path() / "lab,2.graph";
  std::ofstream(path) << "version 1\nswitch a\nhosts 3 a\n";
  const TopologySpec spec = Must(ParseFabricSpec(path)).topology;
  EXPECT_EQ(Must(CountHosts(spec)), 3);
  EXPECT_EQ(spec.detours, 50);
}

TEST(GraphFile, ErrorsGiveTheLine) {
  const std::string start = "version 1\nswitch a b\nhosts 1 a\n";
  std::string chain = "version 1\nswitch s0\nhosts 1 s0\n";
  for (int i = 1; i < 62; ++i) {
    absl::StrAppend(&chain, "switch s", i, "\nhosts 1 s", i, "\nlink s", i, " s", i - 1, "\n");
  }
  const std::map<std::string, std::string> cases = {
      {"", "/g has no hosts"},
      {"\nswitch a", "/g:2: a graph starts with"},
      {"version 2", "/g:1: version must be 1"},
      {start, "/g:2: no path leads from b to any host"},
      {start + "hosts 1 b", "/g:4: no path leads from b to a"},
      {start + "hosts 1 a b", "/g:4: all hosts must have as many ports as those of line 3"},
      {start + "hosts 0 a", "/g:4: the count must be"},
      {start + "hosts 2047 a", "/g:4: a can have at most 2047"},
      {start + "switch A", "/g:4: line 2 has switch a already"},
      {start + "switch <c>", "/g:4: '<c>' cannot name a switch"},
      {start + "link a c", "/g:4: no earlier `switch` line has 'c'"},
      {start + "link a a", "/g:4: a link cannot join a to itself"},
      {start + "link a b 400", "/g:4: the speed must be"},
      {start + "link a b\nlink b a", "/g:5: line 4 joins these switches already"},
      {start + "hosts-per-server 2", "/g:4: hosts-per-server must divide"},
      {start + "cable a b", "/g:4: a line starts with"},
      {chain, "more than 60 links apart"}};
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(ErrorOf(ParseGraph(text).status()), HasSubstr(message));
  }
}

TEST(SpecFile, ErrorsGiveTheLine) {
  EXPECT_THAT(ErrorOf(ParseFile("version = 2").status()), HasSubstr("f.toml:1: version must be 1"));
  EXPECT_THAT(ErrorOf(ParseFile("\nlos = 1").status()), HasSubstr("f.toml:2: there is no setting"));
  EXPECT_THAT(ErrorOf(ParseFile("loss = [1]").status()), HasSubstr("f.toml:1: loss must be"));
  EXPECT_THAT(ErrorOf(ParseFile("\n\nloss =").status()), HasSubstr("f.toml:3: "));
}

}  // namespace
}  // namespace spraynic::testing
