// The findings of the MRC and ZCube papers, on fabrics smaller than those of docs/studies.md.
#include <gtest/gtest.h>

#include <string>

#include "tests/sim/experiment.h"

namespace spraynic::testing {
namespace {

constexpr const char* kFourLeaves = "leaf-spine:leaves=4,hosts-per-leaf=8";

double SlowdownWithout(Experiment experiment, const std::string& part, Nanos from = 0) {
  const auto clean = static_cast<double>(experiment.Run().tail);
  experiment.scenario.changes = {{.at = from, .part = part, .up = false}};
  return static_cast<double>(experiment.Run().tail) / clean;
}

TEST(Published, SprayingFillsTheLinksWhereHashedFlowsCollide) {
  const auto slowest_gbps = [](Transport transport) {
    Experiment permutation(kFourLeaves, "permutation:size=32MB,shift=8", transport);
    permutation.scenario.fabric.link_gbps = 400;
    return 8 * 32e6 / static_cast<double>(permutation.Run().max);
  };
  EXPECT_GT(slowest_gbps(Transport::kMrc), 0.94 * 400);
  EXPECT_LT(slowest_gbps(Transport::kRoce), 0.5 * 400);
}

TEST(Published, OneMrcQpBeatsSixteenOfRoceInARingEvenWithLoss) {
  const auto bus_gbps = [](Transport transport, uint32_t qps, double loss) {
    Experiment ring(kFourLeaves, "allreduce:size=32MiB,placement=strided", transport);
    ring.scenario.qps = qps;
    ring.scenario.fabric.impairments.loss = loss;
    return ring.Run().bus_gbps.value_or(0);
  };
  const double clean = bus_gbps(Transport::kMrc, 1, 0), lossy = bus_gbps(Transport::kMrc, 1, 0.001);
  EXPECT_GT(clean, 88);
  EXPECT_GT(lossy, 0.93 * clean);
  EXPECT_GT(lossy, bus_gbps(Transport::kRoce, 16, 0));
}

TEST(Published, AnIncastHarmsItsVictimOnlyUnderDcqcn) {
  const auto victim_gbps = [](Transport transport) {
    Experiment incast("leaf-spine:leaves=4,hosts-per-leaf=8,spines=2,uplink-speed=4",
                      "incast:senders=7,size=16MB,victims=1,victim-size=64MB", transport);
    incast.Run();
    return incast.summary.groups.at(1).flow_gbps;
  };
  EXPECT_GT(victim_gbps(Transport::kMrc), 96);
  EXPECT_LT(victim_gbps(Transport::kRoce), 80);
}

TEST(Published, ASpineCostsNothingLastingAndAPlaneAnEighth) {
  const Experiment flow("multiplane:planes=8,radix=16", "flow:size=100MB", Transport::kMrc);
  EXPECT_NEAR(SlowdownWithout(flow, "spine:2.1", 50 * kMicrosecond), 1, 0.005);
  EXPECT_NEAR(SlowdownWithout(flow, "plane:5"), 8.0 / 7, 0.005);
}

TEST(Published, ADeadTorSlowsZcubeLeastAndTheRailOptimisedTreeMost) {
  const auto slowdown = [](const char* topology, const char* tor) {
    return SlowdownWithout({topology, "allreduce:size=4MiB,placement=rails", Transport::kMrc}, tor);
  };
  const double hpn = slowdown("hpn:segments=2,servers=16", "tor:0.0.0");
  EXPECT_LT(slowdown("zcube:n=16,hosts-per-server=8", "level0:0"), hpn);
  EXPECT_GT(slowdown("rail-optimised:hosts=256,radix=16", "leaf:0.0"), hpn);
}

}  // namespace
}  // namespace spraynic::testing
