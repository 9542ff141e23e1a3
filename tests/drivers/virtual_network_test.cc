#include "drivers/virtual_time/virtual_network.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "tests/fabric/frames.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

using ::testing::ElementsAre;

TEST(VirtualNetwork, AFrameAndItsAnswerTakeTheBaseRtt) {
  VirtualNetwork network;
  Driver& sender = network.Attach(0);
  Driver& receiver = network.Attach(8);
  EXPECT_EQ(sender.info().gbps, 800);
  EXPECT_EQ(network.NextEvent(), kNever);

  Send(sender, {});
  constexpr Nanos kOneWay = 5'357;  // Four links, each of 1 us and 339.04 ns.
  network.AdvanceTo(kOneWay - 1);
  EXPECT_FALSE(network.HasFrames(8));
  EXPECT_EQ(network.NextEvent(), kOneWay);
  network.AdvanceTo(kOneWay);
  EXPECT_THAT(network.TakeWokenHosts(), ElementsAre(8));
  EXPECT_THAT(network.TakeWokenHosts(), ElementsAre());
  EXPECT_EQ(Drain(receiver).at(0).time, kOneWay);

  Send(receiver, {.from = 8, .to = 0, .payload_size = 12});
  network.AdvanceTo(kNever);
  EXPECT_NEAR(network.now(), sender.RouteTo(HostIpv4(8), 0).base_rtt, 30);
}

// Sends whatever Room allows to host 8 until `end`.
void Saturate(VirtualNetwork& network, const std::vector<uint32_t>& hosts, Nanos end) {
  while (network.now() < end) {
    Nanos next = kNever;
    for (const uint32_t host : hosts) {
      Driver& driver = network.Attach(host);
      TxRoom room;
      while ((room = driver.Room(8, network.now())).bytes > 0) {
        Send(driver, {.from = host, .plane = static_cast<uint32_t>(std::countr_zero(room.ports))});
      }
      ASSERT_GT(room.retry_at, network.now());
      next = std::min(next, room.retry_at);
    }
    network.AdvanceTo(next);
  }
}

TEST(VirtualNetwork, OneSenderFillsEveryPlaneWithoutCongestion) {
  VirtualNetwork network;
  Driver& receiver = network.Attach(8);
  Saturate(network, {0}, 100 * kMicrosecond);
  const std::vector<Arrival> arrivals = Drain(receiver);
  EXPECT_NEAR(arrivals.size(), 8 * (100'000 - 5'018) / 339.04, 10);
  EXPECT_EQ(std::ranges::count(arrivals, true, &Arrival::intact), arrivals.size());
  EXPECT_EQ(network.counters()[FabricCounter::kEcnMarked], 0);
}

TEST(VirtualNetwork, IncastIsMarkedAndTrimmedAndTheMarksSurviveDecapsulation) {
  VirtualNetwork network({.topology = {.planes = 1}, .decapsulate = true});
  Driver& receiver = network.Attach(8);
  Saturate(network, {0, 16, 24}, 50 * kMicrosecond);
  network.AdvanceTo(kNever);
  const std::vector<Arrival> arrivals = Drain(receiver);
  const FabricCounters& counters = network.counters();
  EXPECT_EQ(arrivals.size(), counters.planes[0].frames.value());
  EXPECT_GT(counters[FabricCounter::kTrimmed], 100);
  EXPECT_GT(counters[FabricCounter::kEcnMarked], 100);
  EXPECT_EQ(std::ranges::count(arrivals, kDscp.trimmed, &Arrival::dscp),
            counters[FabricCounter::kTrimmed]);
  EXPECT_EQ(std::ranges::count(arrivals, true, &Arrival::marked),
            counters[FabricCounter::kEcnMarked]);
}

TEST(VirtualNetwork, TheSeedDecidesTheRun) {
  const auto run = [](uint64_t seed) {
    VirtualNetwork network({.impairments = {0.1, 0.1, 0.1, 0.1, 0.1}}, seed);
    Driver& receiver = network.Attach(8);
    Saturate(network, {0, 16}, 15 * kMicrosecond);
    return Drain(receiver);
  };
  EXPECT_TRUE(run(1) == run(1));
  EXPECT_FALSE(run(1) == run(2));
}

TEST(VirtualNetwork, TheTapSeesAndDropsFrames) {
  VirtualNetwork network;
  Driver& receiver = network.Attach(8);
  network.SetTap([](int host, int port, Bytes frame) {
    return host != 0 || port != 3 || Examine({frame}).psn != 1;
  });
  for (uint32_t psn = 0; psn < 3; ++psn) Send(network.Attach(0), {.plane = 3, .psn = psn});
  network.AdvanceTo(kNever);
  const std::vector<Arrival> arrivals = Drain(receiver);
  ASSERT_EQ(arrivals.size(), 2);
  EXPECT_EQ(arrivals[1].psn, 2);
}

TEST(VirtualNetwork, ASwitchThatDiesLosesTheFramesOnTheirWayToIt) {
  VirtualNetwork network;
  network.Attach(8);
  Send(network.Attach(0), {});
  network.AdvanceTo(2 * kMicrosecond);
  ASSERT_OK(network.SetUp("spine:0.0", false));
  network.AdvanceTo(kNever);
  EXPECT_FALSE(network.HasFrames(8));
  EXPECT_THROW(network.Attach(128), std::out_of_range);
}

}  // namespace
}  // namespace spraynic::testing
