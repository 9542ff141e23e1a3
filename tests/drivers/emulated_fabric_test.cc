// What the local and virtual-time fabrics must do alike.
#include <gtest/gtest.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "drivers/local/local_driver.h"
#include "drivers/local/local_fabric.h"
#include "drivers/virtual_time/virtual_network.h"
#include "tests/fabric/frames.h"
#include "tests/support/process.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

enum Kind : uint8_t { kVirtual, kLocal, kLocalShaped };

// Hosts 0 and 8 of a fabric, with time in the test's hands.
class EmulatedFabric : public ::testing::TestWithParam<Kind> {
 protected:
  void Make(FabricConfig config = {}) {
    if (GetParam() == kVirtual) {
      network_.emplace(config);
      sender_ = &network_->Attach(0);
      receiver_ = &network_->Attach(8);
      return;
    }
    if (GetParam() == kLocal) config.link_gbps = config.hop_delay = 0;
    Must(LocalFabric::Create("lab", config));
    sender_ = owned_.emplace_back(Must(AttachToLocalFabric("lab", 0))).get();
    receiver_ = owned_.emplace_back(Must(AttachToLocalFabric("lab", 8))).get();
  }

  void Fail(const std::string& part) {
    Must(network_ ? network_->SetUp(part, false)
                  : Must(LocalFabric::Open("lab"))->SetUp({&part, 1}, false));
  }

  uint64_t Count(FabricCounter counter) const {
    return network_ ? network_->counters()[counter]
                    : Must(LocalFabric::Open("lab"))->CountersOf(0).fabric[counter];
  }

  void Pass(Nanos time) {
    now_ += time;
    if (network_) network_->AdvanceTo(now_);
  }

  std::vector<Arrival> Settle(Driver& driver) {
    Pass(kMillisecond);
    return Drain(driver, now_);
  }

  // Frames with rising PSNs, one each microsecond, to a receiver that reads seldom.
  static constexpr uint32_t kStreamSize = 10'000;
  std::vector<Arrival> Stream(const Impairments& impairments, uint8_t dscp = kDscp.trimmable) {
    Make({.impairments = impairments});
    std::vector<Arrival> all;
    for (uint32_t psn = 0; psn < kStreamSize; ++psn) {
      Send(*sender_, {.psn = psn, .payload_size = 64, .dscp = dscp}, now_);
      Pass(kMicrosecond);
      if (psn % 500 == 499) std::ranges::move(Settle(*receiver_), std::back_inserter(all));
    }
    return all;
  }

  // Of a tenth of a stream; the margin is six standard deviations.
  void ExpectATenth(size_t seen, FabricCounter counter) const {
    EXPECT_NEAR(seen, 1'000, 180);
    EXPECT_EQ(seen, Count(counter));
  }

  void ExpectEveryFrameWhole(bool decapsulate) {
    Make({.decapsulate = decapsulate});
    for (uint32_t n = 0; n < 8 * 5; ++n) {
      SCOPED_TRACE(n);
      const FrameSpec spec{.plane = n % 8,
                           .choice = n % 7,
                           .psn = n,
                           .payload_size = std::array{0U, 1U, 513U, 4095U, 4096U}[n / 8],
                           .mode = kEvModes[n % 4],
                           .ipv4 = n % 8 < 4};
      EXPECT_EQ(Send(*sender_, spec, now_), 0);
      const std::vector<Arrival> arrivals = Settle(*receiver_);
      ASSERT_EQ(arrivals.size(), 1);
      EXPECT_TRUE(arrivals[0].intact);
      EXPECT_EQ(arrivals[0].psn, n);
      EXPECT_EQ(arrivals[0].port, spec.plane);
      EXPECT_EQ(arrivals[0].wrapped, UsesSrv6(spec.mode) && !decapsulate);
      EXPECT_EQ(LoadRaw<MacAddress>(arrivals[0].bytes.data()), receiver_->PortMac(spec.plane));
    }
  }

  TemporaryDirectory directory_;
  std::optional<VirtualNetwork> network_;
  std::vector<std::unique_ptr<Driver>> owned_;
  Driver* sender_ = nullptr;
  Driver* receiver_ = nullptr;
  Nanos now_ = 0;
};

TEST_P(EmulatedFabric, CarriesEveryEncapsulationAndSize) { ExpectEveryFrameWhole(false); }
TEST_P(EmulatedFabric, CanDecapsulateAtTheLastHop) { ExpectEveryFrameWhole(true); }

// So many bytes take in the local fabric's first trials of streaming stores.
TEST_P(EmulatedFabric, DecapsulatesAndDuplicatesLongBursts) {
  Make({.decapsulate = true, .impairments = {.duplicate = 0.1}});
  size_t arrived = 0;
  for (FrameSpec spec; spec.psn < 1000;) {
    spec.mode = kEvModes[spec.psn / 8 % kEvModes.size()];
    spec.payload_size = 4096 - spec.psn % 3;
    std::vector<TxFrame> frames;
    for (; frames.size() < 8; ++spec.psn) {
      frames.push_back(MakeFrame(sender_->RouteTo(spec.destination(), spec.qpn), spec));
    }
    sender_->Transmit(frames, now_);
    sender_->Flush();
    const std::vector<Arrival> arrivals = Settle(*receiver_);
    EXPECT_TRUE(std::ranges::all_of(arrivals, &Arrival::intact));
    EXPECT_TRUE(std::ranges::none_of(arrivals, &Arrival::wrapped));
    arrived += arrivals.size();
  }
  EXPECT_EQ(arrived, 1000 + Count(FabricCounter::kInjectedDuplicate));
  EXPECT_GT(arrived, 1000);
}

TEST_P(EmulatedFabric, AHostReachesItself) {
  Make();
  Send(*sender_, {.to = 0, .mode = EvMode::kSrv6Srh});
  EXPECT_TRUE(Settle(*sender_).at(0).intact);
}

TEST_P(EmulatedFabric, MulticastReachesEveryHostOnceAndItsSender) {
  Make();
  const std::array groups = {std::pair("239.129.2.3", MacAddress{0x01, 0x00, 0x5e, 1, 2, 3}),
                             std::pair("ff0e::8102:304", MacAddress{0x33, 0x33, 0x81, 2, 3, 4})};
  for (const auto& [text, mac] : groups) {
    const IpAddress group = Must(IpAddress::Parse(text));
    EXPECT_GT(sender_->Room(sender_->RouteTo(group, 0xffffff).next_hop, now_).bytes, 0);
    Send(*sender_, {.plane = 3, .mode = EvMode::kUdpPort, .ipv4 = group.is_v4(), .group = group},
         now_);
    for (Driver* driver : {sender_, receiver_}) {
      const std::vector<Arrival> arrivals = Settle(*driver);
      ASSERT_EQ(arrivals.size(), 1) << text;
      EXPECT_TRUE(arrivals[0].intact);
      EXPECT_EQ(arrivals[0].port, 3);
      EXPECT_EQ(LoadRaw<MacAddress>(arrivals[0].bytes.data()), mac);
    }
  }
}

TEST_P(EmulatedFabric, MulticastDoesNotCrossADeadLink) {
  Make();
  Fail("link:host:8-leaf:0.1");
  Send(*sender_, {.mode = EvMode::kUdpPort, .group = Must(IpAddress::Parse("ff0e::1"))});
  EXPECT_EQ(Settle(*sender_).size(), 1);
  EXPECT_TRUE(Settle(*receiver_).empty());
}

TEST_P(EmulatedFabric, FramesToNobodyHaveRoomAndAreCounted) {
  Make();
  for (const uint32_t to : {5, 5'000}) {
    EXPECT_GT(sender_->Room(sender_->RouteTo(HostIpv4(to), 0).next_hop, now_).bytes, 0);
    Send(*sender_, {.to = to}, now_);
    EXPECT_TRUE(Settle(*receiver_).empty());
  }
  EXPECT_EQ(Count(FabricCounter::kDropNoHost), 1);
  EXPECT_EQ(Count(FabricCounter::kDropNoRoute), 1);
}

TEST_P(EmulatedFabric, APortIsLiveWhileItsLinkLeafAndPlaneAre) {
  Make({.topology = {.planes = 4}});
  for (const char* part : {"link:host:0-leaf:0.0", "leaf:1.0", "plane:2", "spine:3.0"}) Fail(part);
  EXPECT_EQ(sender_->LivePorts(0), 0b1000);
  EXPECT_EQ(sender_->Room(8, 0).ports, 0b1000);
  EXPECT_EQ(receiver_->LivePorts(0), 0b1011);
  EXPECT_EQ(Send(*sender_, {.plane = 1}), 1);
  EXPECT_EQ(Send(*sender_, {.plane = 3}), 0);
  EXPECT_EQ(Send(*sender_, {.plane = 4}), 1);
  EXPECT_TRUE(Settle(*receiver_).empty());

  // Retry timers must be able to run out.
  Fail("plane:3");
  EXPECT_GT(sender_->Room(8, now_).bytes, 0);
  EXPECT_NE(sender_->Room(8, now_).ports, 0);
}

TEST_P(EmulatedFabric, LosesControlFramesToo) {
  ExpectATenth(kStreamSize - Stream({.loss = 0.1}, kDscp.control).size(),
               FabricCounter::kInjectedLoss);
}

TEST_P(EmulatedFabric, Duplicates) {
  const std::vector<Arrival> arrivals = Stream({.duplicate = 0.1});
  ExpectATenth(arrivals.size() - kStreamSize, FabricCounter::kInjectedDuplicate);
  EXPECT_TRUE(std::ranges::all_of(arrivals, &Arrival::intact));
}

TEST_P(EmulatedFabric, CorruptsOneBit) {
  const std::vector<Arrival> arrivals = Stream({.corrupt = 0.1});
  const uint64_t corrupted = Count(FabricCounter::kInjectedCorrupt);
  EXPECT_NEAR(corrupted, 1'000, 180);
  // About a quarter of these frames' bits lie outside the ICRC.
  EXPECT_NEAR(std::ranges::count(arrivals, false, &Arrival::intact), 0.73 * corrupted, 100);
}

TEST_P(EmulatedFabric, TrimsOnRequest) {
  ExpectATenth(std::ranges::count(Stream({.trim = 0.1}), true, &Arrival::trimmed),
               FabricCounter::kInjectedTrim);
}

TEST_P(EmulatedFabric, NeverTrimsControlFrames) {
  EXPECT_TRUE(std::ranges::all_of(Stream({.trim = 1}, kDscp.control), &Arrival::intact));
}

TEST_P(EmulatedFabric, ReorderedFramesAreOvertakenAndStillArrive) {
  const std::vector<Arrival> arrivals = Stream({.reorder = 0.1});
  ASSERT_EQ(arrivals.size(), kStreamSize);
  uint32_t highest = 0;
  int overtaken = 0;
  for (const Arrival& arrival : arrivals) {
    overtaken += arrival.psn < highest;
    highest = std::max(highest, arrival.psn);
    ASSERT_LE(highest - arrival.psn, 20 + 2 * 16);  // Its delay, and the bursts at either end.
  }
  EXPECT_NEAR(overtaken, Count(FabricCounter::kInjectedReorder), 15);
  EXPECT_NEAR(overtaken, 1'000, 180);
}

std::string KindName(const ::testing::TestParamInfo<Kind>& kind) {
  return std::array{"Virtual", "Local", "LocalShaped"}[kind.param];
}

INSTANTIATE_TEST_SUITE_P(Each, EmulatedFabric, ::testing::Values(kVirtual, kLocal, kLocalShaped),
                         KindName);

}  // namespace
}  // namespace spraynic::testing
