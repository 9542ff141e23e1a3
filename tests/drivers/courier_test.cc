// Bursts across the local fabric, against the same frames taken through the forwarder one by one.
#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "drivers/fabric_host.h"
#include "drivers/local/local_driver.h"
#include "drivers/local/local_fabric.h"
#include "lib/fabric/settings.h"
#include "tests/fabric/rig.h"
#include "tests/support/process.h"
#include "tests/support/seeds.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

class EveryFabric : public ::testing::TestWithParam<const char*> {
 protected:
  EveryFabric() { Must(LocalFabric::Create("test", config_)); }

  // Runs of frames of one shape, some on one path and some on many, and a few that cannot arrive.
  std::vector<TxFrame> RandomBurst(Random& random) const {
    std::vector<TxFrame> frames;
    for (FrameSpec spec{.to = last_host_}; frames.size() < 70;) {
      spec.mode = kEvModes[random.Below(kEvModes.size())];
      spec.ipv4 = random.Chance(0.5);
      spec.payload_size = std::array{0, 8, 65, 1023, 4096}[random.Below(5)];
      const double spraying = std::array{0.0, 0.3, 1.0}[random.Below(3)];
      for (uint32_t left = 1 + random.Below(36); left != 0; --left, ++spec.psn) {
        if (random.Chance(spraying)) {
          spec.plane = random.Below(rig_.topology.port_count());
          spec.choice = random.Below(ev_layout::kSlotCount);
        }
        TxFrame& frame =
            frames.emplace_back(MakeFrame(sender_->RouteTo(spec.destination(), spec.qpn), spec));
        if (random.Chance(0.05)) Spoil(FrameView::Of(frame), random);
      }
    }
    return frames;
  }

  static void Spoil(const FrameView& frame, Random& random) {
    if (!Forwarder::HasUsids(frame)) return;
    if (random.Chance(0.5)) {
      frame.ip()[ipv6::kHopLimit] = random.Below(9);
    } else {
      frame.ip()[ipv6::kDestination + 4 + random.Below(12)] ^= 1 << random.Below(8);
    }
  }

  // Adds to `arrivals` what the last host gets of it, if anything.
  void Forward(const TxFrame& frame, std::vector<Arrival>& arrivals) {
    std::vector<uint8_t> bytes(frame.size());
    frame.WriteTo(bytes.data());
    HostMacs(0, last_host_).Write(bytes.data(), frame.port);
    FrameView view{bytes.data(), frame.size(), frame.size()};
    if (rig_.Walk(view, {.plane = frame.port}).back() == "host:" + std::to_string(last_host_)) {
      arrivals.push_back(
          Examine({{view.bytes, view.size}, 0, static_cast<uint8_t>(rig_.arrival_port)}));
    }
  }

  static std::vector<uint64_t> Totals(std::span<const Traffic> traffic) {
    std::vector<uint64_t> totals;
    for (const Traffic& each : traffic)
      totals.insert(totals.end(), {each.frames.value(), each.bytes.value()});
    return totals;
  }

  TemporaryDirectory directory_;
  const FabricConfig config_{
      .topology = Must(ParseTopologySpec(GetParam())), .link_gbps = 0, .hop_delay = 0};
  FabricRig rig_{config_};
  const uint32_t last_host_ = rig_.topology.host_count() - 1;
  std::unique_ptr<Driver> sender_;
};

TEST_P(EveryFabric, ABurstIsForwardedAndCountedAsItsFramesWouldBeSingly) {
  sender_ = Must(AttachToLocalFabric("test", 0));
  const auto receiver = Must(AttachToLocalFabric("test", last_host_));
  const auto fabric = Must(LocalFabric::Open("test"));
  ForEachSeed(30, [&](uint64_t seed) {
    Random random(seed);
    std::vector<TxFrame> frames = RandomBurst(random);
    std::vector<Arrival> expected;
    for (const TxFrame& frame : frames) Forward(frame, expected);
    EXPECT_GT(expected.size(), frames.size() / 2);
    sender_->Transmit(frames, 0);
    sender_->Flush();
    EXPECT_TRUE(Drain(*receiver) == expected);

    const SeatCounters counters = fabric->CountersOf(0);
    EXPECT_EQ(Totals(counters.switches), Totals(rig_.traffic));
    EXPECT_EQ(Totals(counters.fabric.planes), Totals(rig_.counters.planes));
    for (const FabricCounter drop : {FabricCounter::kDropHopLimit, FabricCounter::kDropNoRoute}) {
      EXPECT_EQ(counters.fabric[drop], rig_.counters[drop]);
    }
  });
}

TEST(ImpairedFabric, LosesAndRepeatsOnlyTheFramesOfABurstThatItCounts) {
  const TemporaryDirectory directory;
  Must(LocalFabric::Create(
      "test", {.link_gbps = 0, .hop_delay = 0, .impairments = {.loss = 0.1, .duplicate = 0.05}}));
  const auto sender = Must(AttachToLocalFabric("test", 0));
  const auto receiver = Must(AttachToLocalFabric("test", 8));
  std::vector<TxFrame> frames;
  for (FrameSpec spec{.payload_size = 100}; spec.psn < 1000; ++spec.psn) {
    frames.push_back(MakeFrame(sender->RouteTo(spec.destination(), spec.qpn), spec));
  }
  sender->Transmit(frames, 0);
  sender->Flush();

  std::vector<Arrival> arrivals = Drain(*receiver);
  EXPECT_TRUE(std::ranges::all_of(arrivals, &Arrival::intact));
  EXPECT_TRUE(std::ranges::is_sorted(arrivals, {}, &Arrival::psn));
  const auto fabric = Must(LocalFabric::Open("test"));
  const FabricCounters& counters = fabric->CountersOf(0).fabric;
  const size_t copies = std::ranges::unique(arrivals).size();
  EXPECT_GT(copies, 0);
  EXPECT_EQ(copies, counters[FabricCounter::kInjectedDuplicate]);
  EXPECT_EQ(arrivals.size() - copies, frames.size() - counters[FabricCounter::kInjectedLoss]);
}

INSTANTIATE_TEST_SUITE_P(Topologies, EveryFabric,
                         ::testing::Values("multiplane:planes=3,radix=6", "fat-tree:k=6",
                                           "leaf-spine:leaves=1,planes=2,uplink-speed=4",
                                           "rail-optimised:hosts=48,radix=8,rails=2",
                                           "hpn:segments=2,servers=4,rails=2", "zcube:n=3,k=3",
                                           "torus:x=6,y=5,z=4", "dragonfly", "boardfly:groups=4"));

}  // namespace
}  // namespace spraynic::testing
