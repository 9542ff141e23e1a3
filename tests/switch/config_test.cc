// A switch's file and options, and what its ports make of the frames on their wires.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "apps/switch/link_layer.h"
#include "tests/support/status.h"
#include "tests/switch/layout_of.h"
#include "tests/switch/packets.h"

namespace spraynic::testing {
namespace {

using standalone::Layout;
using standalone::LinkLayer;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using Verdict = LinkLayer::Verdict;
using Addressing = LinkLayer::Addressing;

const std::string kPort = "[[port]]\ndevice = 'a'\n";
const std::string kSid = kPort + "[[sid]]\nprefix = 'fcbb:bb00:1::/48'\n";
const std::string kRoute = kPort + "[[route]]\nprefix = '10.0.0.0/8'\n";

TEST(SwitchFile, ErrorsGiveTheLineAndTheRemedy) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "no ports; give --port"},
      {"future = {a = 1}\nversion = 2", "s.toml:2: version must be 1"},
      {"\n[[port]\n", "s.toml:2: "},
      {"[port]\ndevice = 'a'",
       "s.toml:1: port must be a number, a string or a boolean; a section starts with [[port]]"},
      {"\nalfa = 1", "s.toml:2: there is no setting 'alfa'; there are: topology"},
      {"eal = ['-l', '0,1']", "s.toml:1: eal must be one string"},
      {"[[port]]\ndevice = ['a', 'b']", "s.toml:2: a [[port]] has one device"},
      {"[[port]]\ndevice = 'a@1'\nhost = 2", "s.toml:3: the device already names host 1"},
      {"loss = 2", "s.toml:1: loss must be a fraction"},
      {"ecn-min = 0.9\n" + kPort, "s.toml:1: ecn-min (0.9) must not be above"},
      {"profile = '25.6T'",
       "s.toml:1: profile: there is no profile '25.6T'; there are: 102.4T:128x800G"},
      {"scale = 10\n" + kPort, "s.toml:1: scale needs a profile"},
      {"profile = '64x1.6T'\ntopology = 'multiplane:radix=128'\n" + kPort,
       "s.toml:1: profile 102.4T:64x1.6T has too few ports"},
      {"share = 'x'\n" + kPort, "s.toml:1: share needs an address"},
      {"share = 'x'\naddress = '10.0.0.1/24'\ntopology = 'multiplane'\n" + kPort,
       "one port for each plane"},
      {"[[ports]]\ndevice = 'a'", "s.toml:1: there is no [[ports]]"},
      {"[[port]]\nname = 'a'", "s.toml:1: a [[port]] needs a key such as device"},
      {kPort + "loss = 0.1", "s.toml:3: a [[port]] has no key 'loss'"},
      {kPort + "name = '1'", "s.toml:3: name: '1' cannot name a port"},
      {kPort + "address = '10.0.0.1/33'", "s.toml:3: address: a prefix length is from 0 to 32"},
      {kPort + "address = 'ff02::1/64'", "s.toml:3: address: ff02::1 is not the address of one"},
      {kPort + "peer-mac = '02:00'", "s.toml:3: peer-mac: '02:00' is not a MAC"},
      {kPort + kPort, "s.toml:3: port 'a': port 0 has that name or device too"},
      {kPort + "host = 128", "s.toml:1: port 'a': there is no host 128; choose from 0 to 127"},
      {kPort + "link = 'leaf:0.0-leaf:0.1'", "s.toml:1: port 'a': no link joins"},
      {kPort + "host = 1\n[[port]]\ndevice = 'b'\nhost = 1",
       "s.toml:4: port 'b': other ports have every link"},
      {"subnet = '10.0.0.0/30'\n" + kPort + "host = 5",
       "s.toml:2: port 'a': host 5 has no address in 10.0.0.0/30"},
      {"[[port]]\ndevice = 'fabric:x'\n[[route]]\nprefix = '::/0'\nport = 0",
       "s.toml:1: port 'fabric:x': it needs the address"},
      {"topology = 'multiplane'\n" + kRoute + "port = 0",
       "s.toml:4: routes and SIDs are for one switch"},
      {kRoute, "s.toml:3: a [[route]] needs a port or a via"},
      {kRoute + "port = 'up'", "s.toml:3: there is no port 'up'; there are: 0"},
      {kRoute + "via = '10.9.9.9'", "s.toml:3: its via is on no port's subnet"},
      {kRoute + "port = [0, 0]\nvia = '10.9.9.9'", "s.toml:6: give one via for each port"},
      {kRoute + "port = 0\n[[route]]\nprefix = '10.0.0.0/8'\nport = 0",
       "s.toml:6: 10.0.0.0/8 already has a route"},
      {kPort + "[[route]]\nprefix = '10.0.0.1/8'",
       "s.toml:4: prefix: '10.0.0.1/8' has bits set past its length; write 10.0.0.0/8"},
      {kSid + "behavior = 'uX'", "s.toml:5: behavior: 'uX' is none of uN, uA"},
      {kSid + "behavior = 'uA'", "s.toml:5: uA needs a port or via"},
      {kSid + "behavior = 'uN'\nblock-bits = 17", "s.toml:6: block-bits must be a multiple of 8"},
      {kSid + "behavior = 'uN'\nblock-bits = 0", "s.toml:6: block-bits: '0' is not"},
      {kSid + "behavior = 'uN'\nblock-bits = 48", "s.toml:4: the prefix must be the 48 bits"},
      {kSid + "behavior = 'End'\nflavor = 'replace-csid'\nblock-bits = 40", "16 or 32 bits"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(std::string(LayoutOf(text).status().message()), HasSubstr(message)) << text;
  }
}

TEST(SwitchFile, IsReadAsUsersSaveItAndOptionsWin) {
  const Layout layout = Must(
      LayoutOf("\xef\xbb\xbfVersion = 1\r\nPFC = ' ON '\r\nBuffer_KiB = 64\r\nloss = '5%'\r\n\r\n"
               "[[Port]]\r\nDevice = ' a '\r\nName = 'Up'\r\n"
               "[[SID]]\r\nPrefix = ' FCBB:BB00:1:: / 48 '\r\nBehavior = 'UA'\r\nPort = 'UP'\r\n",
               {{"loss", "0.5"}}));
  EXPECT_TRUE(layout.config.buffer.pfc);
  EXPECT_EQ(layout.config.buffer.bytes, 65536);
  EXPECT_EQ(layout.config.fabric.impairments.loss, 0.5);
  EXPECT_EQ(layout.ports[0].config.device, "a");
  EXPECT_EQ(layout.routes->Find(Ip("fcbb:bb00:1:2::"))->action, RouteEntry::kNextCsid);
}

TEST(SwitchFile, ADeviceMayNameItsHostAsInTheOption) {
  const Layout layout = Must(LayoutOf("[[port]]\ndevice = 'memif:/p@3'"));
  EXPECT_EQ(layout.ports[0].config.device, "memif:/p");
  EXPECT_EQ(layout.ports[0].config.host, 3);
}

TEST(SwitchFile, AProfileScalesItsRateAndBufferAlike) {
  const std::vector<std::pair<std::string, double>> rates = {
      {"102.4T", 8},   {"64x1.6T", 16}, {"102.4t:256x400g", 4},
      {"512x200G", 2}, {"51.2T", 8},    {"51.2T:256x200G", 2}};
  for (const auto& [profile, gbps] : rates) {
    EXPECT_EQ(Must(LayoutOf(kPort, {{"profile", profile}})).config.fabric.link_gbps, gbps);
  }
  const Layout whole = Must(LayoutOf("profile = '102.4T'\nscale = 1\n" + kPort));
  EXPECT_EQ(whole.config.fabric.link_gbps, 800);
  EXPECT_NEAR(whole.config.buffer.bytes, 264.6e6, 0.1e6);
  const Layout given = Must(LayoutOf("link-gbps = 3\nprofile = '102.4T'\n" + kPort));
  EXPECT_EQ(given.config.fabric.link_gbps, 3);
  EXPECT_NEAR(given.config.buffer.bytes, 2.646e6, 0.001e6);
}

TEST(SwitchFile, PortsTakeTheFirstFreeLinksAndAFabricTheRest) {
  const Layout layout = Must(LayoutOf("topology = 'multiplane:planes=2,radix=4'", {},
                                      {"fabric:x", "a", "b@0", "c@5", "d", "memif:/p@q@5"}));
  std::vector<std::pair<uint32_t, uint32_t>> places;
  for (size_t i = 1; i < layout.ports.size(); ++i) {
    places.emplace_back(*layout.ports[i].config.host, *layout.ports[i].config.plane);
  }
  EXPECT_THAT(places, ElementsAre(Pair(0, 1), Pair(0, 0), Pair(5, 0), Pair(1, 0), Pair(5, 1)));
  EXPECT_EQ(layout.ports[5].config.device, "memif:/p@q");
  const auto hosts = layout.ports[0].wiring->hosts();
  EXPECT_THAT(std::vector(hosts.begin(), hosts.end()), ElementsAre(2, 4, 6, 3, 7));
}

class SwitchPort : public ::testing::Test {
 protected:
  bool AnswersFor(const char* wanted) {
    const IpAddress asker = Ip(Ip(wanted).is_v4() ? "10.0.1.1" : "fd00:1::1");
    EXPECT_EQ(port_.Screen(neighbor::Question({asker, kHostMac}, Ip(wanted)), 0),
              Verdict::kConsumed);
    return !port_.TakeOutput().empty();
  }
  Addressing Address(Via via, Nanos now) {
    return port_.Address({frame_.data(), 34, 34}, via, now);
  }
  MacAddress destination() const { return LoadRaw<MacAddress>(frame_.data()); }

  const Layout layout_ = Must(LayoutOf(kPort + R"(address = ['10.0.1.254/24', 'fd00:1::fe/64']
      [[port]]
      device = 'b'
      [[route]]
      prefix = '10.0.1.7'
      port = 1
      [[route]]
      prefix = '0.0.0.0/0'
      port = 1)"));
  LinkLayer port_{layout_, 0, kSwitchMac, /*private_cable=*/false};
  Buffer frame_ = Framed(Packet("10.0.1.1"));
};

TEST_F(SwitchPort, AnswersForItselfAndForHostsBeyondButNotForADefaultRoute) {
  for (const char* own : {"10.0.1.254", "fd00:1::fe", "10.0.1.7"})
    EXPECT_TRUE(AnswersFor(own)) << own;
  for (const char* other : {"10.0.1.8", "fd00:1::8", "192.0.2.1"})
    EXPECT_FALSE(AnswersFor(other)) << other;
}

TEST_F(SwitchPort, SaysThatItIsARouterAlsoAtItsLinkLocalAddress) {
  constexpr size_t kFlags = ethernet::kSize + ipv6::kSize + 4;
  for (const char* own : {"fd00:1::fe", "fe80::ff:fe00:2"}) {
    port_.Screen(neighbor::Question({Ip("fd00:1::1"), kHostMac}, Ip(own)), 0);
    EXPECT_EQ(port_.TakeOutput().at(0)[kFlags], 0xe0) << own;
  }
}

TEST_F(SwitchPort, LeavesOtherStationsFramesAlone) {
  EXPECT_EQ(port_.Screen(frame_, 0), Verdict::kSwitch);
  frame_[5] ^= 4;
  EXPECT_EQ(port_.Screen(frame_, 0), Verdict::kIgnored);
  StoreRaw(frame_.data(), neighbor::kBroadcastMac);
  EXPECT_EQ(port_.Screen(frame_, 0), Verdict::kIgnored);
}

TEST_F(SwitchPort, BroadcastsToAPeerUntilItIsHeard) {
  Address(via::kPeer, 0);
  EXPECT_EQ(destination(), neighbor::kBroadcastMac);
  port_.Screen(Framed(Packet("10.0.1.7")), 0);
  Address(via::kPeer, 0);
  EXPECT_EQ(destination(), kHostMac);
}

TEST_F(SwitchPort, AsksForANextHopAndGivesUpInTime) {
  EXPECT_EQ(Address(via::kDestination, kSecond), Addressing::kWait);
  EXPECT_EQ(neighbor::ReadMessage(port_.TakeOutput().at(0))->wanted, Ip("10.0.1.1"));
  EXPECT_EQ(Address(via::kDestination, 2 * kSecond), Addressing::kUnreachable);
  port_.Screen(neighbor::Answer({Ip("10.0.1.1"), kHostMac}, {Ip("10.0.1.254"), kSwitchMac}),
               2 * kSecond);
  EXPECT_EQ(Address(via::kDestination, 2 * kSecond), Addressing::kDone);
  EXPECT_EQ(destination(), kHostMac);
}

}  // namespace
}  // namespace spraynic::testing
