// Random verbs programs on UET, with random settings, across a random faulty fabric.
#pragma once

#include <deque>
#include <functional>
#include <memory>

#include "lib/transport/verbs_rules.h"
#include "lib/uet/engine.h"
#include "tests/nic/cluster.h"
#include "tests/nic/random_faults.h"
#include "tests/nic/saboteur.h"
#include "tests/nic/verbs_program.h"

namespace spraynic::testing {

// `report` is given one host's counters at the end. `protect` is asked once for each host.
inline void RunUetFaultMix(
    uint64_t seed, const std::function<void(const Counters&)>& report,
    const std::function<std::shared_ptr<uet::Protection>()>& protect = nullptr) {
  Random random(seed);
  Cluster cluster(RandomFabric(random), seed, Transport::kUet);
  const NicConfig config{.uet = RandomUetConfig(random),
                         .reorder_memory = Pick<size_t>(random, {20'000, 64 << 20, 64 << 20})};
  const auto add_host = [&](int number) -> Host& {
    NicConfig own = config;
    if (protect) own.uet.protection = protect();
    return cluster.AddHost(number, own);
  };
  Host& a = add_host(0);
  Host& b = random.Chance(0.1) ? a : add_host(7);
  std::deque<Program> programs;
  for (int qps = Pick(random, {1, 1, 3}); qps > 0; --qps) {
    const ConnectOptions options{.mrc = std::nullopt,
                                 .mtu = Pick(random, {IBV_MTU_512, IBV_MTU_4096}),
                                 .gid_index = Pick<uint8_t>(random, {0, 1})};
    const auto [x, y] = Cluster::Connect(a, b, options);
    programs.emplace_back(x, y, BytesOf(options.mtu), random.Next());
    programs.emplace_back(y, x, BytesOf(options.mtu), random.Next());
  }
  Saboteur saboteur(cluster, config.uet.ev_count == 256, random.Next());
  const auto step = [&] {
    saboteur.Step();
    for (Program& program : programs) program.Step(cluster.now());
    return ::testing::Test::HasFailure() || std::ranges::all_of(programs, &Program::done);
  };
  ASSERT_TRUE(cluster.RunUntil(step)) << Summary(a.counters) << "\n" << Summary(b.counters);

  // A target whose every Close command was lost waits out its own time.
  cluster.RunFor(2 * uet::kOrphanTime);
  step();
  EXPECT_TRUE(std::ranges::all_of(programs, &Program::MemoryIsRight));
  for (Host* host : {&a, &b}) {
    EXPECT_EQ(host->counters[Counter::kQpErrors], 0);
    EXPECT_EQ(host->nic.uet().pdcs().size(), 0);
    EXPECT_EQ(host->nic.deadline(), kNever);
  }
  report(a.counters);
}

}  // namespace spraynic::testing
