// Topologies, their names and addresses, and the text that describes them.
#include "lib/fabric/topology.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <set>
#include <string>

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
      {"multiplane:radix", "whole number"},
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

TEST(SpecFile, ErrorsGiveTheLine) {
  EXPECT_THAT(ErrorOf(ParseFile("version = 2").status()), HasSubstr("f.toml:1: version must be 1"));
  EXPECT_THAT(ErrorOf(ParseFile("\nlos = 1").status()), HasSubstr("f.toml:2: there is no setting"));
  EXPECT_THAT(ErrorOf(ParseFile("loss = [1]").status()), HasSubstr("f.toml:1: loss must be"));
  EXPECT_THAT(ErrorOf(ParseFile("\n\nloss =").status()), HasSubstr("f.toml:3: "));
}

}  // namespace
}  // namespace spraynic::testing
