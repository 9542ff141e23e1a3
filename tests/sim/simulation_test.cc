#include "lib/sim/simulation.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <vector>

#include "tests/sim/experiment.h"
#include "tests/support/seeds.h"

namespace spraynic::testing {
namespace {

using ::testing::HasSubstr;

constexpr std::array kTransports = {Transport::kUet, Transport::kMrc, Transport::kRoce};
constexpr const char* kTwoPlanes = "multiplane:planes=2,radix=4";

std::vector<Nanos> FinishTimes(Experiment experiment) {
  experiment.Run();
  std::vector<Nanos> times;
  times.reserve(experiment.outcome.flows.size());
  for (const auto& flow : experiment.outcome.flows) times.push_back(flow.finished);
  return times;
}

uint64_t TotalBytes(const Experiment& experiment) { return experiment.summary.all.bytes; }

TEST(Simulation, TheSeedDecidesTheRun) {
  for (const Transport transport : kTransports) {
    Experiment experiment("fat-tree:k=4", "permutation:size=200kB", transport);
    experiment.scenario.fabric.impairments.loss = 0.01;
    const std::vector<Nanos> first = FinishTimes(experiment);
    EXPECT_EQ(FinishTimes(experiment), first);
    experiment.scenario.detailed = true;
    EXPECT_EQ(FinishTimes(experiment), first);
    ++experiment.scenario.seed;
    EXPECT_NE(FinishTimes(experiment), first);
  }
}

TEST(Simulation, DeliversEveryByteOnceWhateverTheNetworkDoes) {
  constexpr std::array kTraffic = {"permutation:size=70001", "incast:size=50000",
                                   "allreduce:size=99999", "alltoall:size=40000,window=2",
                                   "allgather:size=333,algorithm=halving-doubling"};
  ForEachSeed(60, [&](uint64_t seed) {
    Random random(seed);
    Experiment experiment(random.Chance(0.5) ? kTwoPlanes : "fat-tree:k=4",
                          kTraffic.at(seed % kTraffic.size()), kTransports.at(seed % 3), seed);
    sim::Scenario& scenario = experiment.scenario;
    scenario.qps = 1 + random.Below(3);
    scenario.mtu = 1024 << random.Below(3);
    scenario.pfc = random.Chance(0.3);
    scenario.fabric.hop_delay = std::array{0, 333, 1000, 5000}.at(random.Below(4));
    scenario.fabric.decapsulate = random.Chance(0.3);
    scenario.fabric.impairments = {
        .loss = 0.005, .reorder = 0.01, .duplicate = 0.01, .corrupt = 0.005, .trim = 0.01};
    EXPECT_EQ(experiment.Run().unfinished(), 0);
    EXPECT_EQ(experiment.outcome[Counter::kRxPayloadBytes], TotalBytes(experiment));
  });
}

TEST(Simulation, ChecksumsCoverThePayloadThatIsLeftOut) {
  for (const Transport transport : kTransports) {
    Experiment experiment("fat-tree:k=4", "flow:size=2MB", transport);
    const auto refused = [&] {
      experiment.Run();
      return experiment.outcome[Counter::kDropBadCrc] + experiment.outcome[Counter::kDropBadIcrc];
    };
    EXPECT_EQ(refused(), 0);
    experiment.scenario.fabric.impairments.corrupt = 0.02;
    const uint64_t count = refused();
    EXPECT_GT(count, experiment.outcome[FabricCounter::kInjectedCorrupt] / 2);
    EXPECT_LE(count, experiment.outcome[FabricCounter::kInjectedCorrupt]);
  }
}

TEST(Simulation, AFlowStartsWhenItsTriggerFires) {
  Experiment experiment("fat-tree:k=4", "flow:size=1");
  experiment.workload.triggers = {{.count = 2}, {}};
  experiment.workload.flows = {
      {.source = 0, .destination = 9, .bytes = 100, .on_received = 0},
      {.source = 1, .destination = 9, .bytes = 100, .start = 50'123, .on_received = 0},
      {.source = 9, .destination = 3, .bytes = 100, .waits_for = 0, .on_sent = 1},
      {.source = 4, .destination = 5, .bytes = 100, .waits_for = 1}};
  EXPECT_EQ(experiment.Run().completed, 4);
  const auto& flows = experiment.outcome.flows;
  EXPECT_EQ(flows[1].started, 50'123);
  // On arrival, which is six links after the start and six before the acknowledgement.
  EXPECT_NEAR(flows[2].started, (flows[1].started + flows[1].finished) / 2.0, 50);
  // Word takes up to the delay of a link to reach another host.
  EXPECT_GT(flows[3].started, flows[2].finished);
  EXPECT_LE(flows[3].started, flows[2].finished + kMicrosecond);
}

TEST(Simulation, AShortFlowDoesNotWaitBehindALongOneToTheSameHost) {
  for (const Transport transport : kTransports) {
    Experiment experiment("fat-tree:k=4", "flow:size=2MB", transport);
    experiment.workload.flows.push_back(experiment.workload.flows[0]);
    experiment.workload.flows[1].bytes = 1000;
    const std::vector<Nanos> times = FinishTimes(experiment);
    EXPECT_LT(times[1], times[0] / 4);
  }
}

TEST(Simulation, FlowsThatCannotFinishAreReported) {
  for (const Transport transport : kTransports) {
    Experiment experiment("fat-tree:k=4", "allgather:size=400kB,ranks=4", transport);
    experiment.scenario.changes = {
        {.at = 5 * kMicrosecond, .part = "link:host:1-edge:0.0", .up = false}};
    const workload::GroupSummary& all = experiment.Run();
    EXPECT_FALSE(experiment.outcome.cut_short);
    EXPECT_EQ(all.flows, 12);
    EXPECT_GT(all.failed, 0);
    EXPECT_GT(all.unfinished(), all.failed);  // The rest wait for data that never comes.
    EXPECT_EQ(all.tail, kNever);
  }
}

// Short links and queues let 127 senders' trimmed headers fill the last link, as a thousand do
// with the defaults. Those headers may take a quarter of it.
TEST(Simulation, DataKeepsMostOfTheLinkInALargeIncast) {
  Experiment experiment("fat-tree:k=8", "incast:size=100kB", Transport::kMrc);
  experiment.scenario.fabric.hop_delay = 100;
  experiment.scenario.fabric.queue_bytes = 20 << 10;
  EXPECT_GT(8.0 * 127 * 100'000 / experiment.Run().tail, 65);
}

// Every switch of the ring waits for the next.
TEST(Simulation, APfcDeadlockEndsTheRun) {
  for (const Transport transport : kTransports) {
    Experiment experiment("torus:x=8,y=1,z=1,detours=0", "permutation:size=2MB,shift=3", transport);
    experiment.scenario.fabric.queue_bytes = 16 << 10;
    experiment.scenario.pfc = true;
    EXPECT_EQ(experiment.Run().unfinished(), 8);
    EXPECT_TRUE(experiment.outcome.deadlocked);
    EXPECT_FALSE(experiment.outcome.cut_short);
    EXPECT_LT(experiment.outcome.end, kSecond);
  }
}

TEST(Simulation, AFlowThatAvoidsADeadlockStillFinishes) {
  Experiment experiment("torus:x=8,y=1,z=1", "permutation:size=2MB,shift=3", Transport::kRoce);
  experiment.scenario.fabric = Must(ParseFabricSpec("torus:x=2,y=8,z=1"));
  experiment.scenario.fabric.queue_bytes = 16 << 10;
  workload::Flow late = experiment.workload.flows[0];
  late.source = 8;
  late.destination = 9;
  late.start = kSecond;
  experiment.workload.flows.push_back(late);
  EXPECT_EQ(experiment.Run().completed, 1);
  EXPECT_TRUE(experiment.outcome.deadlocked);
  EXPECT_NEAR(experiment.outcome.flows.back().finished, kSecond, kMillisecond);
}

TEST(Simulation, StopsAtTheTimeLimitOrWhenTold) {
  Experiment experiment("fat-tree:k=4", "flow:size=100GB");
  experiment.scenario.time_limit = 100 * kMicrosecond;
  EXPECT_EQ(experiment.Run().completed, 0);
  EXPECT_TRUE(experiment.outcome.cut_short);
  EXPECT_EQ(experiment.outcome.end, 100 * kMicrosecond);

  experiment.scenario.time_limit = kSecond;
  sim::Progress last{};
  const sim::Outcome outcome =
      Must(sim::Simulate(experiment.scenario, experiment.workload, [&](const sim::Progress& now) {
        last = now;
        return false;
      }));
  EXPECT_TRUE(outcome.cut_short);
  EXPECT_EQ(last.total_bytes, 100'000'000'000);
  EXPECT_NEAR(8.0 * last.delivered_bytes / last.now, 96, 2);
}

TEST(Simulation, ASprayedFlowOutlivesFaultsOnItsPaths) {
  for (const Transport transport : {Transport::kUet, Transport::kMrc}) {
    Experiment experiment(kTwoPlanes, "flow:size=4MB", transport);
    const Nanos clean = experiment.Run().tail;
    experiment.scenario.changes = {{.at = 90 * kMicrosecond, .part = "spine:0.0"},
                                   {.at = 20 * kMicrosecond, .part = "spine:0.0", .up = false},
                                   {.part = "link:leaf:1.0-spine:1.0", .rate = 0.5},
                                   {.part = "link:leaf:1.0-spine:1.1", .loss = 0.02}};
    EXPECT_GT(experiment.Run().tail, clean);
    EXPECT_LT(experiment.summary.all.tail, 2 * clean);
    EXPECT_GT(experiment.outcome[FabricCounter::kDropDown], 0);
    EXPECT_GT(experiment.outcome[FabricCounter::kDropLossyLink], 0);
  }
}

// The shortest paths from host 5 leave by one port and reach host 0 at the other.
TEST(Simulation, MrcAvoidsThePeersDeadPortWherePathsCrossPlanes) {
  for (const char* topology : {"zcube:n=4,detours=0", "zcube:n=4"}) {
    Experiment experiment(topology, "flow:from=5,to=0,size=8MB", Transport::kMrc);
    const Nanos clean = experiment.Run().tail;
    experiment.scenario.changes = {{.part = "link:host:0-level0:0", .up = false}};
    EXPECT_LT(experiment.Run().tail, 2.2 * clean) << topology;
    EXPECT_LT(experiment.outcome[FabricCounter::kDropDown], 50) << topology;

    experiment.scenario.changes.push_back({.at = clean / 10, .part = "link:host:0-level0:0"});
    EXPECT_LT(experiment.Run().tail, 1.3 * clean) << topology;
  }
}

TEST(Simulation, PausesLoseNothing) {
  Experiment experiment("fat-tree:k=4", "incast:size=1MB", Transport::kRoce);
  EXPECT_EQ(experiment.Run().unfinished(), 0);
  EXPECT_GT(experiment.outcome.pauses, 0);
  EXPECT_GT(experiment.outcome[Counter::kRxCnps], 0);
  EXPECT_EQ(experiment.outcome[FabricCounter::kDropQueueFull], 0);

  experiment.scenario.pfc = false;
  experiment.Run();
  EXPECT_EQ(experiment.outcome.pauses, 0);
  EXPECT_GT(experiment.outcome[FabricCounter::kDropQueueFull], 0);
}

TEST(Simulation, PausingChangesNothingWithoutCongestion) {
  Experiment experiment("fat-tree:k=4", "flow:size=1MB", Transport::kRoce);
  const Nanos paused = experiment.Run().tail;
  experiment.scenario.pfc = false;
  EXPECT_NEAR(experiment.Run().tail, paused, 10);
}

// The slowest of several seeds, since slow recovery is a matter of luck.
Nanos SlowestWithDeadPart(const std::string& topology, const std::string& traffic,
                          Transport transport, EvMode mode, const std::string& part, Nanos at) {
  Nanos slowest = 0;
  for (uint64_t seed = 1; seed <= 8; ++seed) {
    Experiment experiment(topology, traffic, transport, seed);
    experiment.scenario.nic.uet.ev_mode = experiment.scenario.nic.mrc.ev_mode = mode;
    experiment.scenario.changes = {{.at = at, .part = part, .up = false}};
    const workload::GroupSummary& all = experiment.Run();
    EXPECT_EQ(all.completed, all.flows);
    slowest = std::max(slowest, all.tail);
  }
  return slowest;
}

TEST(Simulation, LosingHalfThePathsCostsRoundTripsAndNotMilliseconds) {
  const std::string two_spines = "leaf-spine:leaves=4,hosts-per-leaf=2,spines=2";
  const std::string uplink = "link:leaf:0-spine:0";
  for (const Transport transport : {Transport::kUet, Transport::kMrc}) {
    // Where switches hash, answers are lost apart from data, and only a quarter of the EVs work.
    for (const EvMode mode : {EvMode::kSrv6, EvMode::kUdpPort}) {
      SCOPED_TRACE(::testing::Message() << "transport " << static_cast<int>(transport) << ", mode "
                                        << static_cast<int>(mode));
      // The other uplink can carry this flow, in 176 µs. A round trip is 9.4 µs.
      EXPECT_LT(SlowestWithDeadPart(two_spines, "flow:from=0,to=2,size=2MB", transport, mode,
                                    uplink, 20 * kMicrosecond),
                320 * kMicrosecond);
      // Two flows share it each way, which takes 320 µs.
      EXPECT_LT(SlowestWithDeadPart(two_spines, "permutation:size=2MB", transport, mode, uplink,
                                    20 * kMicrosecond),
                600 * kMicrosecond);
    }
    // These lose too few packets for a survey, and depend on their tail probes.
    EXPECT_LT(SlowestWithDeadPart(two_spines, "permutation:size=16kB", transport, EvMode::kSrv6,
                                  "spine:0", 0),
              400 * kMicrosecond);
  }
}

// Its paths differ so much that many probes are sent early, which must not count as silence.
TEST(Simulation, ACongestedTorusRecoversFromADeadLink) {
  for (const Transport transport : {Transport::kUet, Transport::kMrc}) {
    Experiment experiment("torus", "permutation:size=2MB", transport);
    experiment.scenario.changes = {
        {.at = 20 * kMicrosecond, .part = "link:node:0.0.0-node:0.0.1", .up = false}};
    EXPECT_EQ(experiment.Run().completed, 64);
    EXPECT_LT(experiment.summary.all.tail, 900 * kMicrosecond);
  }
}

TEST(Simulation, ServersPassDataBetweenRailsAndRoundADeadSwitch) {
  Experiment experiment("rail-only:hosts=64,radix=8", "flow:from=0,to=11,size=1MB");
  const Nanos across = experiment.Run().tail;
  EXPECT_NEAR(across, 89 * kMicrosecond, 2 * kMicrosecond);

  const Topology topology(experiment.scenario.fabric);
  experiment.scenario.changes = {
      {.part = topology.PartName(topology.SwitchPart(topology.SwitchOf(11, 0))), .up = false}};
  EXPECT_NEAR(experiment.Run().tail, across, kMicrosecond);

  experiment.workload.flows[0].destination = 5;
  EXPECT_EQ(experiment.Run().tail, 8'000'000 / 3600 + kMicrosecond);
  EXPECT_EQ(experiment.outcome.frames, 0);
}

TEST(Simulation, DetailsAddUpAndShowAMicroburst) {
  Experiment experiment("fat-tree:k=4", "incast:senders=3,size=20kB,start-us=3000");
  experiment.scenario.detailed = true;
  experiment.Run();
  ASSERT_TRUE(experiment.outcome.details);
  const sim::Details details = experiment.outcome.details.value_or(sim::Details());
  EXPECT_EQ(std::reduce(details.delivered_bytes.begin(), details.delivered_bytes.end()), 60'000);
  EXPECT_EQ(details.interval, 4 * kMicrosecond);
  EXPECT_EQ(details.paths.size(), details.delivered_bytes.size());
  EXPECT_EQ(details.paths.at(750).good, 3 * 256);

  const Topology topology(experiment.scenario.fabric);
  const uint32_t last_hop = topology.Uplink(0, 0).opposite_queue();
  const auto load = std::ranges::find(details.links, last_hop, &sim::LinkLoad::queue);
  ASSERT_NE(load, details.links.end());
  EXPECT_EQ(load->bytes, 3 * (20'000 + 5 * 142));
  const sim::QueueTrace& deepest = details.queues.at(0);
  EXPECT_EQ(deepest.queue, last_hop);
  EXPECT_EQ(std::ranges::max(deepest.samples, {}, &sim::QueueTrace::Sample::bytes).bytes,
            load->peak_queue_bytes);
  EXPECT_GT(load->peak_queue_bytes, 3 * 4096);
  EXPECT_EQ(deepest.samples.front().microsecond, 3001);
}

TEST(Simulation, PathStatesShowTheLastSenderAmongMany) {
  Experiment experiment("multiplane:planes=2,radix=64", "permutation:size=1");
  experiment.workload.flows[1].bytes = 2'000'000;
  experiment.scenario.detailed = true;
  experiment.Run();
  EXPECT_EQ(experiment.outcome.details.value_or(sim::Details()).paths.at(50).good, 256);
}

TEST(Simulation, RefusesWhatCannotRun) {
  const Experiment sound("fat-tree:k=4", "alltoall:size=1MB");
  const auto refusal = [&](auto spoil) {
    Experiment experiment = sound;
    spoil(experiment);
    return sim::Simulate(experiment.scenario, experiment.workload).status().ToString();
  };
  EXPECT_THAT(refusal([](Experiment& it) { it.scenario.memory_limit = 1 << 20; }),
              HasSubstr("GB of memory, and the limit is"));
  EXPECT_THAT(refusal([](Experiment& it) { it.scenario.changes = {{.part = "core:99"}}; }),
              HasSubstr("99"));
  EXPECT_THAT(refusal([](Experiment& it) { it.workload.flows[3].destination = 16; }),
              HasSubstr("there is no host 16"));
  EXPECT_THAT(refusal([](Experiment& it) { it.scenario.fabric.link_gbps = 0; }),
              HasSubstr("link-gbps"));
}

}  // namespace
}  // namespace spraynic::testing
