// The switch between its ports, in virtual time.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "lib/fabric/pfc.h"
#include "tests/support/seeds.h"
#include "tests/support/status.h"
#include "tests/switch/layout_of.h"
#include "tests/switch/packets.h"

namespace spraynic::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Gt;
using ::testing::IsEmpty;
using ::testing::Pair;
using Texts = std::vector<std::string>;

constexpr DscpPlan kPlan;
constexpr Header kData{.traffic_class = TrafficClass(kPlan.trimmable, ecn::kCapable)};
constexpr Header kControl{.traffic_class = TrafficClass(kPlan.control, 0)};

// Port n is on 10.0.n+1.0/24.
const std::string kPorts = R"(
    [[port]]
    device = 'a'
    address = ['10.0.1.254/24', 'fd00:1::fe/64']
    [[port]]
    device = 'b'
    address = ['10.0.2.254/24', 'fd00:2::fe/64']
    [[port]]
    device = 'c'
    address = '10.0.3.254/24'
    last-hop = false
)";

std::string Sid(const std::string& prefix, const std::string& behavior,
                const std::string& more = "") {
  return "[[sid]]\nprefix = '" + prefix + "'\nbehavior = '" + behavior + "'\n" + more + "\n";
}
std::string Route(const std::string& prefix, const std::string& ports) {
  return "[[route]]\nprefix = '" + prefix + "'\nport = " + ports + "\n";
}

struct Sent {
  FrameView view() { return {bytes.data(), static_cast<uint32_t>(bytes.size()), 0}; }
  uint8_t dscp() { return DscpOf(TrafficClassOf(view())); }
  bool is_pause() const { return Load16(&bytes[ethernet::kType]) == pfc::kEthernetType; }

  uint16_t port;
  Buffer bytes;
  Via via;
  Nanos time;
};

class Bench final : PipelineOutput {
 public:
  explicit Bench(const std::string& file, uint32_t max_frame_size = kMaxFrameSize)
      : layout(Must(LayoutOf(file))),
        pipeline(layout.config.fabric, layout.config.buffer, *layout.topology, *layout.routes,
                 Limited(layout.links, max_frame_size), *this, 1) {
    pipeline.Advance(now);
  }

  void Offer(Buffer frame, uint16_t port = 0) {
    frame.shrink_to_fit();  // So that a sanitizer sees any read past its end.
    const uint32_t size = frame.size();
    FrameView view{frame.data(), size, size};
    if (const auto exit = pipeline.Receive(port, view))
      Send(exit.port, {.frame = view, .via = exit.via});
  }
  void Offer(const Payload& packet, int count = 1, uint16_t port = 0) {
    for (int i = 0; i < count; ++i) Offer(Framed(packet), port);
  }

  // What leaves in that time.
  std::vector<Sent> Run(Nanos time = kSecond) {
    const Nanos end = now + time;
    while (now < end) pipeline.Advance(now = std::clamp(pipeline.NextDeadline(), now, end));
    return std::exchange(sent_, {});
  }

  Sent Pass(const Payload& packet) {
    Offer(packet);
    std::vector<Sent> sent = Run();
    if (sent.size() != 1) throw std::runtime_error(std::to_string(sent.size()) + " frames left");
    return sent[0];
  }

  const SwitchLink& QueueOf(uint16_t port) const {
    return pipeline.traffic().links().at(layout.links[port].entrance.opposite_queue());
  }
  uint64_t Count(FabricCounter counter) const { return pipeline.counters()[counter]; }
  void SetUp(uint16_t port, bool up) {
    pipeline.state().SetUp(layout.topology->LinkPart(layout.links[port].entrance.link), up);
  }

  const standalone::Layout layout;
  SwitchPipeline pipeline;
  Nanos now = kSecond;

 private:
  static std::vector<PipelinePort> Limited(std::vector<PipelinePort> links, uint32_t size) {
    for (PipelinePort& link : links) link.max_frame_size = size;
    return links;
  }
  void Send(uint16_t port, const Transit& transit) override {
    const FrameView& frame = transit.frame;
    sent_.push_back({port, {frame.bytes, frame.bytes + frame.size}, transit.via, now});
  }
  bool Accept(uint16_t /*port*/, const FrameView& /*frame*/) override { return false; }

  std::vector<Sent> sent_;
};

// Type, code and value, once the addresses and checksums have been checked.
std::vector<uint32_t> IcmpIn(Sent sent, const char* source) {
  const FrameView view = sent.view();
  const bool v6 = view.is_ipv6();
  EXPECT_EQ(sent.port, 0);
  EXPECT_EQ(LoadRaw<MacAddress>(view.bytes), kHostMac);
  EXPECT_EQ(DestinationOf(view), Ip(v6 ? "fd00:1::1" : "10.0.1.1"));
  EXPECT_EQ(v6 ? IpAddress::FromV6(view.ip() + 8) : IpAddress::FromV4(Load32(view.ip() + 12)),
            Ip(source));
  const size_t start = v6 ? 54 : 34;
  uint64_t sum = v6 ? sent.bytes.size() - start + 58 : 0;
  for (size_t at = v6 ? 22 : 14; at < sent.bytes.size(); ++at)
    sum += sent.bytes[at] << (at % 2 == 0 ? 8 : 0);
  EXPECT_EQ(ipv4::FoldChecksum(sum), 0);
  return {sent.bytes[start], sent.bytes[start + 1], Load32(&sent.bytes[start + 4])};
}

// From the self-tests of Linux, VPP and SONiC, and then Linux's other lengths.
TEST(NextCsid, ShiftsOnceAndLeavesAnySrhAlone) {
  const std::vector<Texts> vectors = {
      {"fcbb:0:400::/48", "32", "fcbb:0:400:300:200:d46::", "fcbb:0:300:200:d46::"},
      {"fcbb:0:300::/48", "32", "fcbb:0:300:200:d46::", "fcbb:0:200:d46::"},
      {"1111:2222:aaaa::/48", "32", "1111:2222:aaaa:bbbb:cccc:dddd:eeee:ffff",
       "1111:2222:bbbb:cccc:dddd:eeee:ffff:0"},
      {"fcbb:bbbb:1::/48", "32", "fcbb:bbbb:1:2::", "fcbb:bbbb:2::"},
      {"fc00:1:2::/48", "16", "fc00:1:2:3:4:5:6:7", "fc00:3:4:5:6:7::"},
      {"fc00:1:2:300::/56", "48", "fc00:1:2:304:506::7", "fc00:1:2:405:600::700"},
      {"fc01:2:3:400::/56", "8", "fc01:2:3:405:6::", "fc05:6::"}};
  for (const Texts& each : vectors) {
    Bench bench(kPorts + Sid(each[0], "uN", "block-bits = " + each[1]) + Route("::/0", "1"));
    for (const Payload& inner :
         {Packet("10.9.9.9"), Srh({"fcff:2::d46"}, 1, Packet("fd00:9::9"))}) {
      const Sent sent = bench.Pass(Packet(each[2], inner));
      EXPECT_EQ(sent.port, 1);
      EXPECT_EQ(sent.bytes, Framed(Packet(each[3], inner, {.hops = 63}))) << each[2];
    }
  }
}

TEST(NextCsid, GoesOnToTheSrhWhenNoCsidIsLeft) {
  Bench bench(kPorts + Sid("fcbb:0:300::/48", "uN") + Route("fcff::/16", "2"));
  const Sent sent = bench.Pass(Packet("fcbb:0:300::", Srh({"fcff:2::d46"}, 1, Udp())));
  EXPECT_EQ(sent.port, 2);
  EXPECT_EQ(sent.bytes,
            Framed(Packet("fcff:2::d46", Srh({"fcff:2::d46"}, 0, Udp()), {.hops = 63})));
}

TEST(NextCsid, AnAdjacencyTakesItsOwnLinkAndTheSwitchIsOneHop) {
  Bench bench(kPorts + Sid("fcbb:0:1::/48", "uN") +
              Sid("fcbb:0:e002::/48", "uA", "via = '10.0.3.1'") + Route("fcbb::/32", "1"));
  const Sent sent = bench.Pass(Packet("fcbb:0:1:e002:7::"));
  EXPECT_EQ(sent.port, 2);
  EXPECT_EQ(sent.via, via::kFirstGateway);
  EXPECT_EQ(sent.bytes, Framed(Packet("fcbb:0:7::", Udp(), {.hops = 63})));
}

TEST(NextCsid, TheLastSidDecapsulatesAndKeepsTheMarks) {
  Bench bench(kPorts + Sid("fcbb:0:200::/48", "uN") + Sid("fcbb:0:d46::/48", "uDT") +
              Sid("fcbb:0:d4::/48", "uDX", "port = 2"));
  constexpr uint8_t kMarked = TrafficClass(kPlan.trimmable, ecn::kCongested);
  const std::map<std::string, int> ports = {
      {"fcbb:0:200:d46::", 1}, {"fcbb:0:200::", 1}, {"fcbb:0:d4::", 2}};
  for (const auto& [outer, port] : ports) {
    for (const char* inner : {"10.0.2.1", "fd00:2::1"}) {
      for (const Payload& inside : {Packet(inner), Srh({"fcbb:0:d46::"}, 0, Packet(inner))}) {
        const Sent sent = bench.Pass(Packet(outer, inside, {.traffic_class = kMarked}));
        EXPECT_EQ(sent.port, port);
        EXPECT_EQ(sent.bytes, Framed(Packet(inner, Udp(), {63, kMarked})));
      }
    }
  }
}

// Each step has the destination and Segments Left, and is the next switch's input.
void ExpectReplacements(int csid_bits, const Texts& list,
                        const std::vector<std::pair<std::string, uint8_t>>& steps, bool ends) {
  const Payload inner = Packet("10.0.2.1");
  for (size_t i = 0; i < steps.size() - (ends ? 0 : 1); ++i) {
    const auto& [address, left] = steps[i];
    const std::string sid = IpPrefix{Ip(address), 48 + csid_bits}.Network().ToString();
    Bench bench(kPorts + Sid(sid, "End", "flavor = 'replace-csid'") + Route("::/0", "2"));
    const Payload expected =
        i + 1 == steps.size()
            ? Packet("10.0.2.1", Udp(), {.hops = 63})
            : Packet(steps[i + 1].first, Srh(list, steps[i + 1].second, inner), {.hops = 63});
    EXPECT_EQ(bench.Pass(Packet(address, Srh(list, left, inner))).bytes, Framed(expected))
        << address;
  }
}

TEST(ReplaceCsid, WalksTwoContainers) {
  ExpectReplacements(32, {"::7:1:6:1", "5:1:4:1:3:1:2:1"},
                     {{"2001:db8:b:1:1::", 2},
                      {"2001:db8:b:2:1::3", 1},
                      {"2001:db8:b:3:1::2", 1},
                      {"2001:db8:b:4:1::1", 1},
                      {"2001:db8:b:5:1::", 1},
                      {"2001:db8:b:6:1::3", 0},
                      {"2001:db8:b:7:1::2", 0}},
                     true);
}

TEST(ReplaceCsid, LeavesAContainerAtAnEmptySlot) {
  ExpectReplacements(32, {"2001:db8:f::9", "::2:1"},
                     {{"2001:db8:b:1:1::", 2}, {"2001:db8:b:2:1::3", 1}, {"2001:db8:f::9", 0}},
                     false);
}

TEST(ReplaceCsid, TakesSixteenBits) {
  ExpectReplacements(16, {"::4:3:2"},
                     {{"2001:db8:b:1::", 1},
                      {"2001:db8:b:2::7", 0},
                      {"2001:db8:b:3::6", 0},
                      {"2001:db8:b:4::5", 0}},
                     true);
}

TEST(ReplaceCsid, FollowsVinberosExample) {
  ExpectReplacements(32, {"0:0:b3b3:d:b2b2:2:b3b3:1"},
                     {{"fd00:aabb:ccdd:b2b2:1::", 1},
                      {"fd00:aabb:ccdd:b3b3:1::3", 0},
                      {"fd00:aabb:ccdd:b2b2:2::2", 0},
                      {"fd00:aabb:ccdd:b3b3:d::1", 0}},
                     true);
}

TEST(ReplaceCsid, WithNoSrhIsTheLastSidAndWithABadOneIsAnError) {
  Bench bench(kPorts + Sid("2001:db8:b:1:1::/80", "End", "flavor = 'replace-csid'"));
  EXPECT_EQ(bench.Pass(Packet("2001:db8:b:1:1::2", Packet("10.0.2.1"))).port, 1);
  EXPECT_THAT(IcmpIn(bench.Pass(Packet("2001:db8:b:1:1::2", Srh({"::1"}, 1, Udp()))), "fd00:1::fe"),
              ElementsAre(4, 0, 43));
  EXPECT_THAT(IcmpIn(bench.Pass(Packet("2001:db8:b:1:1::", Srh({"::1"}, 2, Udp()))), "fd00:1::fe"),
              ElementsAre(4, 0, 43));
}

// Few bits are set, so that prefixes nest.
IpAddress SparseAddress(Random& random) {
  IpAddress made = random.Chance(0.5) ? IpAddress::FromV4(0) : IpAddress();
  const size_t first = made.is_v4() ? 12 : 0;
  for (int i = 0; i < 2; ++i)
    made.bytes[first + random.Below(16 - first)] |= 0x11 << random.Below(4);
  return made;
}

TEST(RouteTable, AgreesWithASearchOfEveryPrefix) {
  ForEachSeed(20, [](uint64_t seed) {
    Random random(seed);
    const auto address = [&] { return SparseAddress(random); };
    std::vector<RouteEntry> entries(200);
    for (RouteEntry& entry : entries) {
      const IpAddress start = address();
      entry.prefix =
          IpPrefix{start, static_cast<int>(128 - random.Below(start.is_v4() ? 33 : 129))}.Network();
      if (!start.is_v4() && random.Chance(0.1)) entry.action = RouteEntry::kEnd;
    }
    const RouteTable table(entries);
    for (int i = 0; i < 500; ++i) {
      const IpAddress wanted = address();
      int longest = -1;
      for (const RouteEntry& entry : entries) {
        if (entry.prefix.Contains(wanted)) longest = std::max(longest, entry.prefix.length);
      }
      const RouteEntry* found = table.Find(wanted);
      ASSERT_EQ(found == nullptr ? -1 : found->prefix.length, longest);
      ASSERT_TRUE(found == nullptr || found->prefix.Contains(wanted));
    }
  });
}

std::vector<int> PortsOfFlows(Bench& bench) {
  std::vector<int> ports;
  ports.reserve(300);
  for (uint32_t slot = 0; slot < 300; ++slot) {
    ports.push_back(bench.Pass(Packet("10.9.0.1", Udp(ev_layout::SourcePort(slot, 0)))).port);
  }
  return ports;
}

TEST(EqualCost, SpreadsFlowsAndMovesOnlyThoseOfADeadPort) {
  Bench bench(kPorts + Route("10.9.0.0/16", "[0, 1, 2]"));
  const std::vector<int> before = PortsOfFlows(bench);
  for (const int port : {0, 1, 2}) EXPECT_NEAR(std::ranges::count(before, port), 100, 30);
  bench.SetUp(1, false);
  const std::vector<int> after = PortsOfFlows(bench);
  for (const int port : {0, 2}) EXPECT_NEAR(std::ranges::count(after, port), 150, 30);
  for (size_t i = 0; i < before.size(); ++i) EXPECT_EQ(before[i] == after[i], before[i] != 1);
}

TEST(EqualCost, AStructuredEvNamesItsPort) {
  Bench bench("forwarding = 'structured'" + kPorts + Route("10.9.0.0/16", "[2, 1, 0]"));
  const std::vector<int> ports = PortsOfFlows(bench);
  for (size_t slot = 0; slot < ports.size(); ++slot) EXPECT_EQ(ports[slot], 2 - slot % 3);
  bench.SetUp(2, false);
  bench.Offer(Packet("10.9.0.1", Udp(ev_layout::SourcePort(0, 0))));
  EXPECT_THAT(bench.Run(), IsEmpty());
  EXPECT_EQ(bench.Count(FabricCounter::kDropDown), 1);
}

TEST(IcmpErrors, NameTheirCause) {
  Bench bench(kPorts + Sid("fcbb:0:1::/48", "uN") + Sid("fcbb:0:d::/48", "uDT"), 1514);
  const auto error = [&](const Payload& packet) {
    return IcmpIn(bench.Pass(packet),
                  packet.protocol == protocol::kIpv4 ? "10.0.1.254" : "fd00:1::fe");
  };
  EXPECT_THAT(error(Packet("10.0.2.1", Udp(), {.hops = 1})), ElementsAre(11, 0, 0));
  EXPECT_THAT(error(Packet("fd00:2::1", Udp(), {.hops = 1})), ElementsAre(3, 0, 0));
  EXPECT_THAT(error(Packet("10.9.9.9")), ElementsAre(3, 0, 0));
  EXPECT_THAT(error(Packet("fcbb:0:1:77::")), ElementsAre(1, 0, 0));
  EXPECT_THAT(error(Packet("10.0.2.1", Udp(1, 1473))), ElementsAre(3, 4, 1500));
  EXPECT_THAT(error(Packet("fd00:2::1", Udp(1, 1453))), ElementsAre(2, 0, 1500));
  EXPECT_THAT(error(Packet("10.0.1.254")), ElementsAre(3, 3, 0));
  EXPECT_THAT(error(Packet("fcbb:0:1::", Srh({"::1"}, 2, Udp()))), ElementsAre(4, 0, 43));
  EXPECT_THAT(error(Packet("fcbb:0:d::", Srh({"::1"}, 1, Packet("10.0.2.1")))),
              ElementsAre(4, 0, 43));
  EXPECT_THAT(error(Packet("fcbb:0:1::")), ElementsAre(4, 4, 40));
  EXPECT_EQ(bench.Count(FabricCounter::kDropHopLimit), 2);
  EXPECT_EQ(bench.Count(FabricCounter::kDropNoRoute), 2);
  EXPECT_EQ(bench.Count(FabricCounter::kDropMalformed), 3);
  EXPECT_EQ(bench.Pass(Packet("10.0.2.1", Udp(1, 1472))).port, 1);
  EXPECT_EQ(bench.Pass(Packet("fd00:9::", Udp(1, 1400))).bytes.size(), 14 + 1280);

  const Payload expiring = Packet("fcbb:0:1:2::", Udp(), {.hops = 1});
  const Buffer reply = bench.Pass(expiring).bytes;
  EXPECT_EQ(Buffer(reply.begin() + 62, reply.end()), expiring.bytes);
}

TEST(IcmpErrors, GiveTheMtuForAJumboFrameThatItsPortCutShort) {
  Bench bench(kPorts, 1514);
  const auto error = [&](const char* to, const char* from) {
    Buffer frame = Framed(Packet(to, Udp(1, 8000)));
    frame.resize(2048);
    bench.Offer(frame);
    return IcmpIn(bench.Run().at(0), from);
  };
  EXPECT_THAT(error("10.0.2.1", "10.0.1.254"), ElementsAre(3, 4, 1500));
  EXPECT_THAT(error("fd00:2::1", "fd00:1::fe"), ElementsAre(2, 0, 1500));
  EXPECT_EQ(bench.pipeline.own_counters().drop_too_big, 2);
}

TEST(IcmpErrors, FitTheirPort) {
  Bench bench(kPorts, 560);
  for (const char* to : {"10.0.2.1", "fd00:2::1"}) {
    EXPECT_EQ(bench.Pass(Packet(to, Udp(1, 495), {.hops = 1})).bytes.size(), 560);
  }
}

TEST(IcmpErrors, AreNotSentForErrorsGroupsOrBlackholesAndHaveARate) {
  Bench bench(kPorts + "[[route]]\nprefix = '10.8.0.0/16'\nblackhole = true\n" +
              Route("::/0", "1"));
  bench.Offer(Packet("10.9.9.9", {1, {11, 0, 0, 0, 0, 0, 0, 0}}));
  bench.Offer(Packet("fd00:2::1", {58, {1, 0, 0, 0, 0, 0, 0, 0}}, {.hops = 1}));
  for (const char* to : {"224.0.0.9", "255.255.255.255", "ff02::1", "10.8.0.1", "::1", "127.0.0.1"})
    bench.Offer(Packet(to));
  EXPECT_THAT(bench.Run(), IsEmpty());
  EXPECT_EQ(bench.pipeline.own_counters().drop_local, 3);
  bench.Offer(Packet("10.9.9.9"), 1000);
  EXPECT_EQ(bench.Run(10 * kMillisecond).size(), 50);
  bench.Offer(Packet("10.9.9.9"), 1000);
  EXPECT_EQ(bench.Run().size(), 10);
}

const std::string kEverySid = kPorts + Sid("fcbb:0:1::/48", "uN") + Sid("fcbb:0:d::/48", "uDT") +
                              Sid("2001:db8:b:1::/64", "End", "flavor = 'replace-csid'") +
                              Route("fcbb::/16", "[1, 2]") + Route("10.0.0.0/8", "[1, 2]");

TEST(BadPackets, ThatAreCutShortAreCountedAndDropped) {
  Bench bench(kEverySid);
  uint64_t offered = 0;
  for (const char* to : {"10.0.2.1", "fcbb:0:1:2::"}) {
    const Buffer whole = Framed(Packet(to));
    for (size_t size = 0; size < whole.size(); ++size, ++offered)
      bench.Offer(Buffer(whole.begin(), whole.begin() + size));
  }
  // Here the outer length is right, and the SRH or the inner header is not all there.
  const Payload inside = Srh({"fcbb:0:d::"}, 1, Packet("fd00:2::1"));
  for (size_t size = 0; size < 24 + ipv6::kSize; ++size, ++offered) {
    bench.Offer(Packet("fcbb:0:1::",
                       {inside.protocol, {inside.bytes.begin(), inside.bytes.begin() + size}}));
  }
  Buffer damaged = Framed(Packet("10.0.2.1"));
  damaged[ethernet::kSize + ipv4::kChecksum] ^= 1;
  bench.Offer(damaged);
  EXPECT_THAT(bench.Run(), IsEmpty());
  EXPECT_EQ(bench.Count(FabricCounter::kDropMalformed), offered + 1);
}

TEST(BadPackets, AreFoundInsideATunnel) {
  Bench bench(kEverySid);
  const auto offer = [&](const char* to, size_t offset, uint8_t value, bool repair = true) {
    Payload inner = Packet(to);
    inner.bytes[offset] = value;
    if (repair && inner.protocol == protocol::kIpv4) ipv4::RepairChecksum(inner.bytes.data());
    for (const char* sid : {"fcbb:0:1::", "fcbb:0:d::"}) bench.Offer(Packet(sid, inner));
  };
  offer("10.0.2.1", ipv4::kTtl, 9, /*repair=*/false);
  offer("10.0.2.1", 0, 0x44);
  offer("10.0.2.1", ipv4::kTotalLength + 1, 61);
  offer("10.0.2.1", ipv4::kTotalLength + 1, 19);
  offer("fd00:2::1", 0, 0x50);
  offer("fd00:2::1", ipv6::kPayloadLength + 1, 41);
  EXPECT_THAT(bench.Run(), IsEmpty());
  EXPECT_EQ(bench.Count(FabricCounter::kDropMalformed), 12);
}

Payload From(const char* source, Payload packet) {
  const IpAddress address = Ip(source);
  if (address.is_v4()) {
    Store32(&packet.bytes[ipv4::kSource], address.low32());
    ipv4::RepairChecksum(packet.bytes.data());
  } else {
    StoreRaw(&packet.bytes[ipv6::kSource], address);
  }
  return packet;
}

TEST(BadPackets, FromSourcesThatMayNotLeaveTheirLinkAreCountedAndDropped) {
  Bench bench(kEverySid + Route("169.254.0.0/16", "2"));
  for (const char* source : {"0.0.0.0", "127.0.0.1", "224.0.0.1", "169.254.0.1"}) {
    bench.Offer(From(source, Packet("10.0.2.1")));
    bench.Offer(Packet("fcbb:0:d::", From(source, Packet("10.0.2.1"))));
  }
  for (const char* source : {"::", "::1", "ff02::1"})
    bench.Offer(From(source, Packet("fd00:2::1")));
  EXPECT_THAT(bench.Run(), IsEmpty());
  const Sent error = bench.Pass(From("fe80::1", Packet("fcbb:0:1:2::")));
  EXPECT_EQ(std::tuple(error.port, error.bytes[54], error.bytes[55]), std::tuple(0, 1, 2));
  EXPECT_EQ(bench.pipeline.own_counters().drop_bad_source, 12);
  EXPECT_EQ(bench.Pass(From("169.254.0.1", Packet("169.254.0.2"))).port, 2);
}

// With any link down, every frame takes the long way.
TEST(UsidShortcuts, ChangeNothing) {
  const std::string file =
      kPorts + "[[port]]\ndevice = 'spare'\n" + Sid("fcbb:0:1::/48", "uN") +
      Sid("fcbb:0:1:2::/64", "uDX", "port = 2") + Sid("fcbb:0:3::/48", "uA", "port = 2") +
      Route("fcbb::/32", "1") + Route("fcbb:0:1:4:5::/80", "0") + Route("fcbb:0:5:6::/64", "2") +
      Route("fcbb:0:6::/48", "[1, 2]") + "[[route]]\nprefix = 'fcbb:0:7::/48'\nvia = '10.0.3.1'\n";
  Bench quick(file, 1514), slow(file, 1514);
  slow.SetUp(3, false);
  ForEachSeed(10, [&](uint64_t seed) {
    Random random(seed);
    for (int i = 0; i < 500; ++i) {
      const auto hops = static_cast<uint8_t>(random.Below(8));
      const Payload inner = Packet("10.0.2.1", Udp(i, random.Chance(0.1) ? 1500 : 32));
      Payload packet = From(random.Chance(0.1) ? "fe80::1" : "fd00:1::1",
                            Packet("fcbb:0:1::", inner, {.hops = hops}));
      for (size_t at = 7; at < 12; at += 2) packet.bytes[ipv6::kDestination + at] = random.Below(9);
      const Sent expected = slow.Pass(packet), sent = quick.Pass(packet);
      ASSERT_EQ(std::tie(sent.port, sent.via, sent.bytes),
                std::tie(expected.port, expected.via, expected.bytes));
    }
  });
}

TEST(BadPackets, AreAllAccountedFor) {
  const Payload inner = Packet("10.0.2.1", Udp(1, 200), kData);
  const std::vector<Buffer> samples = {
      Framed(inner), Framed(Packet("fcbb:0:1:d::", inner, kData)),
      Framed(Packet("fcbb:0:1::", Srh({"fcbb:0:d::", "fcbb:0:1:1::"}, 2, inner), kData)),
      Framed(Packet("2001:db8:b:1::", Srh({"::1:1", "1:1:1:1:1:1:1:1"}, 2, inner), kData))};
  ForEachSeed(10, [&](uint64_t seed) {
    Bench bench("link-gbps = 1\nqueue-kib = 8\nbuffer-kib = 16" + kEverySid);
    Random random(seed);
    for (int i = 0; i < 3000; ++i) {
      Buffer frame = samples[random.Below(samples.size())];
      for (int edit = 0; edit < 2; ++edit) frame[14 + random.Below(100)] ^= 1 << random.Below(8);
      bench.Offer(frame);
    }
    uint64_t accounted = bench.Run().size() - bench.pipeline.own_counters().icmp_errors;
    for (const FabricCounter drop : {FabricCounter::kDropMalformed, FabricCounter::kDropNoRoute,
                                     FabricCounter::kDropHopLimit, FabricCounter::kDropQueueFull}) {
      accounted += bench.Count(drop);
    }
    const PipelineCounters& own = bench.pipeline.own_counters();
    EXPECT_EQ(accounted + own.drop_local + own.drop_bad_source, 3000);
    EXPECT_EQ(bench.pipeline.traffic().BufferUsed(0), 0);
  });
}

// Frames of 1,000 bytes.
Payload Kilobyte(const char* to, Header header = {}) { return Packet(to, Udp(1, 958), header); }

TEST(Queues, SendAtTheLinkRate) {
  Bench bench("link-gbps = 8\nhop-us = 5" + kPorts);
  bench.Offer(Kilobyte("10.0.2.1"), 100);
  const std::vector<Sent> sent = bench.Run();
  ASSERT_EQ(sent.size(), 100);
  EXPECT_EQ(sent.front().time - kSecond, 6 * kMicrosecond);
  EXPECT_EQ(sent.back().time - kSecond, 105 * kMicrosecond);
}

TEST(Queues, ShareTheBufferByDynamicThresholds) {
  constexpr double kBuffer = 1000 * 1024;
  Bench bench("buffer-kib = 1000\nalpha = 2" + kPorts);
  for (const int port : {1, 2}) bench.pipeline.SetBlocked(port, true);
  bench.Offer(Kilobyte("10.0.2.1"), 2000);
  EXPECT_NEAR(bench.QueueOf(1).queue.depth(), kBuffer * 2 / 3, 1000);
  bench.pipeline.SetBlocked(1, false);
  EXPECT_EQ(bench.Run().size() + bench.Count(FabricCounter::kDropQueueFull), 2000);

  bench.pipeline.SetBlocked(1, true);
  for (int i = 0; i < 4000; ++i) bench.Offer(Kilobyte(i % 2 == 0 ? "10.0.2.1" : "10.0.3.1"));
  for (const int port : {1, 2})
    EXPECT_NEAR(bench.QueueOf(port).queue.depth(), kBuffer * 2 / 5, 1000);
}

TEST(Queues, ChargeWholeCells) {
  Bench bench("profile = '102.4T'" + kPorts);
  bench.Offer(Kilobyte("10.0.2.1"));
  EXPECT_EQ(bench.QueueOf(1).queue.depth(), 3 * 420);
}

TEST(Queues, MarkThenTrimWithTheLastHopCode) {
  for (const auto& [to, dscp] :
       {std::pair("10.0.2.1", kPlan.trimmed_last_hop), std::pair("10.0.3.1", kPlan.trimmed)}) {
    Bench bench("link-gbps = 1\nqueue-kib = 97.6" + kPorts);
    bench.Offer(Kilobyte(to, kData), 110);
    bench.Offer(Kilobyte(to));
    std::vector<bool> marks;
    std::map<int, int> counts;
    for (Sent& sent : bench.Run()) {
      ++counts[sent.dscp()];
      EXPECT_EQ(ipv4::Checksum(sent.view().ip()), 0);
      EXPECT_EQ(Load16(sent.view().ip() + ipv4::kTotalLength), sent.bytes.size() - 14);
      if (sent.dscp() == kPlan.trimmable)
        marks.push_back((TrafficClassOf(sent.view()) & 3) == ecn::kCongested);
    }
    ASSERT_THAT(counts, ElementsAre(Pair(kPlan.trimmable, 100), Pair(dscp, 10)));
    EXPECT_EQ(std::count(marks.begin(), marks.begin() + 20, true), 0);
    EXPECT_NEAR(std::count(marks.begin() + 20, marks.begin() + 80, true), 30, 10);
    EXPECT_EQ(std::count(marks.begin() + 80, marks.end(), true), 20);
    EXPECT_EQ(bench.Count(FabricCounter::kDropQueueFull), 1);
  }
}

TEST(Queues, SendControlFirstAndGiveTrimmedFramesAQuarter) {
  Bench bench("link-gbps = 1" + kPorts);
  bench.Offer(Kilobyte("10.0.2.1"), 300);
  bench.Offer(Kilobyte("10.0.2.1", {.traffic_class = TrafficClass(kPlan.trimmed, 0)}), 300);
  bench.Offer(Kilobyte("10.0.2.1", kControl), 5);
  std::vector<int> order;
  for (Sent& sent : bench.Run()) order.push_back(sent.dscp());
  ASSERT_EQ(order.size(), 605);
  EXPECT_EQ(std::count(order.begin(), order.begin() + 5, kPlan.control), 5);
  EXPECT_NEAR(std::count(order.begin() + 5, order.begin() + 205, kPlan.trimmed), 50, 1);
}

Buffer Pause(uint8_t priority, uint16_t quanta) {
  Buffer frame = {0x01, 0x80, 0xc2, 0,    0,    1, 0, 0, 0,
                  0,    0,    0,    0x88, 0x08, 1, 1, 0, static_cast<uint8_t>(1 << priority)};
  frame.resize(60);
  Store16(&frame[18 + 2 * priority], quanta);
  return frame;
}

TEST(Pfc, PausesTheSenderAgainAndAgainAndLosesNothing) {
  Bench bench("pfc = true\npfc-priority = 5\nqueue-kib = 64" + kPorts);
  bench.pipeline.SetBlocked(1, true);
  size_t offered = 0;
  for (; bench.pipeline.CanReceive(0) && offered < 1000; ++offered)
    bench.Offer(Kilobyte("10.0.2.1", kData));
  EXPECT_NEAR(offered, 32 + 64 * kMaxFrameSize / 1e3, 2);
  const std::vector<Sent> pauses = bench.Run(10 * kMillisecond);
  EXPECT_EQ(pauses.size(), 6);  // 65,535 quanta last 3.4 ms.
  for (const Sent& sent : pauses)
    EXPECT_EQ(std::pair(sent.port, sent.bytes), std::pair(uint16_t{0}, Pause(5, 0xffff)));

  bench.pipeline.SetBlocked(1, false);
  std::vector<Sent> sent = bench.Run();
  EXPECT_EQ(std::ranges::count(sent, Pause(5, 0), &Sent::bytes), 1);
  EXPECT_EQ(sent.size(), offered + 1);
  EXPECT_EQ(bench.Count(FabricCounter::kTrimmedLastHop), 0);
  EXPECT_TRUE(bench.pipeline.CanReceive(0));
}

TEST(Pfc, APauseHoldsOnlyDataAndOnlyForItsTime) {
  Bench bench("pfc = true" + kPorts);
  bench.Offer(Pause(2, 0xffff), 1);
  bench.Offer(Pause(3, 10'000), 1);
  bench.Offer(Kilobyte("10.0.2.1"));
  bench.Offer(Kilobyte("10.0.2.1", kControl));
  std::vector<Sent> sent = bench.Run();
  ASSERT_EQ(sent.size(), 2);
  EXPECT_EQ(sent[0].dscp(), kPlan.control);
  EXPECT_EQ(sent[1].time - sent[0].time, 512 * kMicrosecond);
}

const std::string kThreeHosts = R"(
    topology = 'multiplane:planes=1,radix=4'
    subnet = '10.0.0.0/24'
    [[port]]
    device = 'a'
    plane = 0
    host = 0
    [[port]]
    device = 'b'
    plane = 0
    host = 2
    [[port]]
    device = 'c'
    plane = 0
    host = 4
)";

TEST(Pfc, SpreadsBackThroughATopology) {
  Bench bench("pfc = true\nqueue-kib = 32\nlink-gbps = 10\nhop-us = 1" + kThreeHosts);
  for (const uint16_t port : {0, 1}) bench.Offer(Kilobyte("10.0.0.5", kData), 500, port);
  std::vector<Sent> sent = bench.Run();
  std::erase_if(sent, [](const Sent& each) { return each.is_pause(); });
  ASSERT_EQ(sent.size(), 1000);
  EXPECT_LT(bench.QueueOf(2).peak_depth, 64'000);
  EXPECT_NEAR(sent.back().time - sent.front().time, 800 * kMicrosecond, 10 * kMicrosecond);
}

TEST(WholeTopology, FollowsUsidsAndAddressesAndFaults) {
  Bench bench(kThreeHosts);
  const Payload inner = Packet("10.0.0.3");
  const Payload routed = Packet("fcbb:bb00:4000:8001:4001:c000::", inner);
  const Sent sent = bench.Pass(routed);
  EXPECT_EQ(sent.port, 1);
  EXPECT_EQ(sent.bytes, Framed(Packet("fcbb:bb00:c000::", inner, {.hops = 61})));
  EXPECT_EQ(bench.Pass(inner).bytes, Framed(Packet("10.0.0.3", Udp(), {.hops = 61})));
  EXPECT_THAT(IcmpIn(bench.Pass(Packet("fcbb:bb00:4000:8777::", inner)), "fcbb:bb00:4000::"),
              ElementsAre(1, 0, 0));

  bench.pipeline.state().SetUp(Must(bench.layout.topology->FindPart("spine:0.1")), false);
  bench.Offer(routed);
  bench.Offer(Packet("10.0.0.2"));
  EXPECT_THAT(bench.Run(), IsEmpty());
  EXPECT_EQ(bench.Count(FabricCounter::kDropDown), 1);
  EXPECT_EQ(bench.Count(FabricCounter::kDropNoHost), 1);
}

TEST(WholeTopology, APortCanBeTheLinkToASpine) {
  Bench bench(kThreeHosts + "[[port]]\ndevice = 'd'\nlink = 'leaf:0.0-spine:0.1'");
  const Sent sent = bench.Pass(Packet("fcbb:bb00:4000:8001:4001:c000::"));
  EXPECT_EQ(sent.port, 3);
  EXPECT_EQ(sent.bytes, Framed(Packet("fcbb:bb00:8001:4001:c000::", Udp(), {.hops = 63})));
  bench.Offer(Packet("fcbb:bb00:4000:c000::"), 1, 3);
  EXPECT_EQ(bench.Run().at(0).port, 0);
}

TEST(Impairments, ApplyOnceAsAFrameLeaves) {
  Bench bench("loss = 0.1\nduplicate = 0.1\nreorder = 0.1\ncorrupt = 0.1" + kThreeHosts);
  bench.Offer(Packet("10.0.0.3"), 2000);
  const std::vector<Sent> sent = bench.Run();
  const std::vector counts = {
      bench.Count(FabricCounter::kInjectedLoss), bench.Count(FabricCounter::kInjectedDuplicate),
      bench.Count(FabricCounter::kInjectedCorrupt), bench.Count(FabricCounter::kInjectedReorder)};
  EXPECT_THAT(counts, Each(Gt(130)));
  EXPECT_EQ(sent.size(), 2000 - counts[0] + counts[1]);
  const Buffer intact = Framed(Packet("10.0.0.3", Udp(), {.hops = 61}));
  EXPECT_EQ(std::ranges::count(sent, intact, &Sent::bytes), sent.size() - counts[2]);
  EXPECT_EQ(std::ranges::count(sent, kSecond, &Sent::time), sent.size() - counts[3]);
  EXPECT_TRUE(bench.QueueOf(1).idle());
}

}  // namespace
}  // namespace spraynic::testing
