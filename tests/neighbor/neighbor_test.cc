// The kernel checks these frames too, in tests/ethdev.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "absl/strings/escaping.h"
#include "lib/neighbor/neighbor_table.h"
#include "lib/neighbor/next_hops.h"
#include "tests/support/status.h"

namespace spraynic::neighbor {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using testing::Must;
using ::testing::Pointee;
using ::testing::SizeIs;

constexpr MacAddress kOwnMac = {2, 0, 0, 0, 0, 1}, kPeerMac = {2, 0, 0, 0, 0, 2},
                     kOtherMac = {2, 0, 0, 0, 0, 3};

IpAddress Ip(const std::string& text) { return Must(IpAddress::Parse(text)); }

Frame FromHex(const char* hex) {
  const std::string bytes = absl::HexStringToBytes(hex);
  return {bytes.begin(), bytes.end()};
}

// The frames are as scapy builds them, from host 2 to host 1.
struct Family {
  const char* prefix;
  const char* question;
  const char* answer;
  const char* ping;
  const char* ping_reply;
};

constexpr Family kFamilies[] = {
    {"10.0.0.",
     "ffffffffffff020000000002080600010800060400010200000000020a0000020000000000000a0000010000"
     "00000000000000000000000000000000",
     "020000000002020000000001080600010800060400020200000000010a0000010200000000020a0000020000"
     "00000000000000000000000000000000",
     "0200000000010200000000020800450000310001000009019dc90a0000020a000001080042fa00070001616e"
     "206f646420636f756e74206f66206279746573",
     "02000000000202000000000108004500003100010000400166c90a0000010a00000200004afa00070001616e"
     "206f646420636f756e74206f66206279746573"},
    {"fd00::",
     "3333ff00000102000000000286dd6000000000203afffd000000000000000000000000000002ff0200000000"
     "000000000001ff00000187007d9700000000fd0000000000000000000000000000010101020000000002",
     "02000000000202000000000186dd6000000000203afffd000000000000000000000000000001fd0000000000"
     "0000000000000000000288001c9c60000000fd0000000000000000000000000000010201020000000001",
     "02000000000102000000000286dd60000000001d3a09fd000000000000000000000000000002fd0000000000"
     "000000000000000000018000d09d00070001616e206f646420636f756e74206f66206279746573",
     "02000000000202000000000186dd60000000001d3a40fd000000000000000000000000000001fd0000000000"
     "000000000000000000028100cf9d00070001616e206f646420636f756e74206f66206279746573"},
};

class Neighbors : public ::testing::TestWithParam<Family> {
 protected:
  static IpAddress Host(int number) { return Ip(GetParam().prefix + std::to_string(number)); }

  static void Deliver(NeighborTable& from, NeighborTable& to, Nanos now = 0) {
    for (const Frame& frame : from.TakeOutput()) to.Receive(frame, now);
  }

  NeighborTable own_{{.mac = kOwnMac, .addresses = {Host(1)}}};
  NeighborTable peer_{{.mac = kPeerMac, .addresses = {Host(2)}}};
  const NeighborTable::Handle handle_ = own_.Track(Host(2));
};

INSTANTIATE_TEST_SUITE_P(, Neighbors, ::testing::ValuesIn(kFamilies),
                         [](const auto& test) { return test.index == 0 ? "Ipv4" : "Ipv6"; });

TEST_P(Neighbors, FramesAreTheStandardOnes) {
  EXPECT_EQ(peer_.Resolve(peer_.Track(Host(1)), 0), nullptr);
  EXPECT_THAT(peer_.TakeOutput(), ElementsAre(FromHex(GetParam().question)));
  own_.Receive(FromHex(GetParam().question), 0);
  own_.Receive(FromHex(GetParam().ping), 0);
  EXPECT_THAT(own_.TakeOutput(),
              ElementsAre(FromHex(GetParam().answer), FromHex(GetParam().ping_reply)));
}

TEST_P(Neighbors, AnAnswerServesUntilANewOneComes) {
  own_.Resolve(handle_, 0);
  Deliver(own_, peer_);
  Deliver(peer_, own_);
  EXPECT_THAT(own_.Resolve(handle_, 29 * kSecond), Pointee(kPeerMac));
  EXPECT_FALSE(own_.has_output());

  constexpr Nanos kLater = 31 * kSecond;
  EXPECT_THAT(own_.Resolve(handle_, kLater), Pointee(kPeerMac));
  NeighborTable successor({.mac = kOtherMac, .addresses = {Host(2)}});
  Deliver(own_, successor, kLater);
  Deliver(successor, own_, kLater);
  EXPECT_THAT(own_.Resolve(handle_, kLater), Pointee(kOtherMac));
}

TEST_P(Neighbors, OneThatStopsAnsweringIsForgottenUntilItIsBack) {
  for (const Nanos interval : {kMillisecond, 10 * kSecond}) {
    const Nanos start = 100 * interval;
    own_.Receive(Announcement({Host(2), kPeerMac}), start);
    Nanos now = start;
    while (own_.Resolve(handle_, now) != nullptr && now < start + 100 * kSecond) now += interval;
    // After 30 s of trust, it takes both three seconds and three questions.
    EXPECT_GE(now - start, 30 * kSecond + std::max(3 * kSecond, 3 * interval));
    EXPECT_LE(now - start, 30 * kSecond + std::max(4 * kSecond, 3 * interval));
    EXPECT_TRUE(own_.has_unknown());
    EXPECT_FALSE(own_.Awaited(handle_, now + NeighborTable::kPatience));
  }
}

TEST_P(Neighbors, ASilentOneIsAwaitedBrieflyAndAskedSeldom) {
  for (Nanos now = 0; now < 10 * kSecond; now += kMillisecond) {
    ASSERT_EQ(own_.Resolve(handle_, now), nullptr);
    ASSERT_EQ(own_.Awaited(handle_, now), now < NeighborTable::kPatience);
    own_.Doubt(handle_);
  }
  EXPECT_THAT(own_.TakeOutput(), SizeIs(15));
  own_.Resolve(handle_, 20 * kSecond);
  EXPECT_TRUE(own_.Awaited(handle_, 20 * kSecond));
}

TEST_P(Neighbors, AnAnnouncementBeatsAHintAndIsNotAnswered) {
  own_.Hint({Host(2), kOtherMac});
  EXPECT_THAT(own_.Resolve(handle_, 0), Pointee(kOtherMac));
  own_.Doubt(handle_);
  EXPECT_TRUE(own_.has_unknown());
  own_.TakeOutput();

  peer_.OnLinkUp();
  Deliver(peer_, own_);
  own_.Hint({Host(2), kOtherMac});
  EXPECT_THAT(own_.Resolve(handle_, 0), Pointee(kPeerMac));
  EXPECT_FALSE(own_.has_unknown());
  EXPECT_FALSE(own_.has_output());
}

TEST_P(Neighbors, ForgetsTheLaterOnesOnRequest) {
  own_.Hint({Host(2), kPeerMac});
  const NeighborTable::Handle later = own_.Track(Host(3));
  own_.Pin(kOtherMac);
  own_.ForgetFrom(later);
  EXPECT_FALSE(own_.has_unknown());
  EXPECT_THAT(own_.Resolve(own_.Track(Host(2)), 0), Pointee(kPeerMac));
  EXPECT_EQ(own_.Pin(kOtherMac), later);
  EXPECT_EQ(own_.Resolve(own_.Track(Host(3)), 0), nullptr);
}

TEST_P(Neighbors, AnswersOnlyForItsOwnOrAsAProxy) {
  const Frame question = FromHex(GetParam().question);
  const Frame ping = FromHex(GetParam().ping);
  const auto answers = [&](const NeighborTable::Config& config) {
    NeighborTable table(config);
    table.Receive(question, 0);
    table.Receive(ping, 0);
    EXPECT_EQ(table.size(), 0);
    return table.TakeOutput();
  };
  const Frame answer = FromHex(GetParam().answer);
  EXPECT_THAT(answers({kOwnMac, {Host(3)}}), IsEmpty());
  EXPECT_THAT(answers({kOwnMac, {Host(1)}, {Host(1)}}), ElementsAre(answer));
  EXPECT_THAT(answers({kOwnMac, {Host(3)}, {}, [](const IpAddress&) { return true; }}),
              ElementsAre(Answer({Host(1), kOwnMac}, {Host(2), kPeerMac}, Role::kProxy)));
  own_.Learn(question, 0);
  EXPECT_THAT(own_.Resolve(handle_, 0), Pointee(kPeerMac));
  EXPECT_FALSE(own_.has_output());
}

TEST_P(Neighbors, ReportsARivalButNotItself) {
  own_.Receive(Announcement({Host(1), kOwnMac}), 0);
  EXPECT_FALSE(own_.TakeRival());
  own_.Receive(Announcement({Host(1), kOtherMac}), 0);
  EXPECT_EQ(own_.TakeRival().value_or(Binding()).mac, kOtherMac);
}

TEST_P(Neighbors, IgnoresDamagedFrames) {
  constexpr size_t kArpEnd = 42;
  for (const Frame& whole : {FromHex(GetParam().question), FromHex(GetParam().ping)}) {
    const bool is_arp = Load16(&whole[ethernet::kType]) == kTypeArp;
    for (size_t size = 0; size < (is_arp ? kArpEnd : whole.size()); ++size) {
      own_.Receive(Frame(whole.begin(), whole.begin() + size), 0);
      ASSERT_FALSE(own_.has_output()) << "cut to " << size;
    }
    // Checksums cover all that follows the hop limit of IPv6.
    for (size_t at = ethernet::kSize + ipv6::kSource; !is_arp && at < whole.size(); ++at) {
      Frame damaged = whole;
      damaged[at] ^= 1;
      own_.Receive(damaged, 0);
      ASSERT_FALSE(own_.has_output()) << "byte " << at;
    }
  }
}

TEST(Discovery, RefusesAQuestionThatARouterForwarded) {
  Frame question = Question({Ip("fd00::2"), kPeerMac}, Ip("fd00::1"));
  --question[ethernet::kSize + ipv6::kHopLimit];
  EXPECT_FALSE(ReadMessage(question));
}

TEST(Discovery, OnlyAnAnswerThatOverridesReplacesAnother) {
  const Binding asker{Ip("fd00::1"), kOwnMac};
  NeighborTable table({.mac = asker.mac, .addresses = {asker.address}});
  const NeighborTable::Handle handle = table.Track(Ip("fd00::2"));
  const auto after = [&](const MacAddress& mac, Role role) {
    table.Receive(Answer({Ip("fd00::2"), mac}, asker, role), 0);
    return table.Resolve(handle, 0);
  };
  EXPECT_THAT(after(kOtherMac, Role::kProxy), Pointee(kOtherMac));
  EXPECT_THAT(after(kPeerMac, Role::kHost), Pointee(kPeerMac));
  EXPECT_THAT(after(kOtherMac, Role::kProxy), Pointee(kPeerMac));
}

TEST(Discovery, AnIpv4PortAsksFromItsLinkLocalAddress) {
  NeighborTable table({.mac = kOwnMac, .addresses = {Ip("10.0.0.1")}});
  table.Resolve(table.Track(Ip("fe80::1")), 0);
  EXPECT_EQ(ReadMessage(table.TakeOutput().at(0)).value_or(Message()).sender.address,
            Ip("fe80::ff:fe00:1"));
}

TEST(NextHops, GoByPrefixThenPlaneThenFamily) {
  NextHops hops = Must(NextHops::Parse(
      {"fd00::fe, 10.0.0.254", " 10.0.0.253 @ 1\r"},
      {"10.1.0.0/16=10.0.0.16,10.1.2.0/24 = 10.0.0.24", "10.0.0.7=02-00-00-00-00-0A@0"}, 2));
  hops.AddDirect({Ip("10.0.0.1"), 120});
  EXPECT_EQ(hops.Find(Ip("10.0.0.2"), 0), std::nullopt);
  EXPECT_EQ(hops.Find(Ip("10.0.0.7"), 0), Hop(MacAddress{2, 0, 0, 0, 0, 10}));
  EXPECT_EQ(hops.Find(Ip("10.0.0.7"), 1), std::nullopt);
  EXPECT_EQ(hops.Find(Ip("10.1.1.1"), 1), Hop(Ip("10.0.0.16")));
  EXPECT_EQ(hops.Find(Ip("10.1.2.1"), 0), Hop(Ip("10.0.0.24")));
  EXPECT_EQ(hops.Find(Ip("10.2.0.1"), 0), Hop(Ip("10.0.0.254")));
  EXPECT_EQ(hops.Find(Ip("10.2.0.1"), 1), Hop(Ip("10.0.0.253")));
  EXPECT_EQ(hops.Find(Ip("fd01::1"), 0), Hop(Ip("fd00::fe")));
}

TEST(NextHops, MistakesAreExplained) {
  const auto gateway = [](const char* text) {
    return NextHops::Parse({text}, {}, 2).status().ToString();
  };
  const auto route = [](const char* text) {
    return NextHops::Parse({}, {text}, 2).status().ToString();
  };
  EXPECT_THAT(gateway("router"), HasSubstr("'router' is not the IP or MAC address"));
  EXPECT_THAT(gateway("224.0.0.1"), HasSubstr("of a neighbour"));
  EXPECT_THAT(gateway("10.0.0.254@2"), HasSubstr("the planes are 0 to 1"));
  EXPECT_THAT(route("10.1.0.0/16"), HasSubstr("PREFIX=HOP"));
  EXPECT_THAT(route("10.1.0.0/33=10.0.0.254"), HasSubstr("32"));
}

}  // namespace
}  // namespace spraynic::neighbor
