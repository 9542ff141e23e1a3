#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <set>

#include "absl/strings/str_cat.h"
#include "lib/base/random.h"
#include "lib/workload/summary.h"
#include "lib/workload/traffic_spec.h"
#include "tests/support/process.h"
#include "tests/support/seeds.h"
#include "tests/support/status.h"

namespace spraynic::workload {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::Must;

constexpr Hosts kHosts{.count = 16, .per_leaf = 4, .per_server = 2};

Workload Parse(const std::string& spec, const Hosts& hosts = kHosts, uint64_t seed = 1) {
  return Must(ParseTraffic(spec, hosts, seed));
}

std::string Refusal(const std::string& spec, const Hosts& hosts = kHosts) {
  return std::string(ParseTraffic(spec, hosts, 1).status().message());
}

// Who sends to whom, in the flows that wait for no other.
std::string Pairs(const Workload& workload) {
  std::string text;
  for (const Flow& flow : workload.flows) {
    if (flow.waits_for != kNoTrigger) continue;
    absl::StrAppend(&text, text.empty() ? "" : " ", flow.source, ">", flow.destination);
  }
  return text;
}

// Runs a workload with arrivals and acknowledgements in a random order.
struct Rehearsal {
  Rehearsal(const Workload& workload, uint32_t hosts, uint64_t seed)
      : flows(workload.flows), heard(hosts), sent(hosts), received(hosts), open(hosts) {
    for (uint32_t host = 0; host < hosts; ++host) heard[host] = uint64_t{1} << host;
    for (FlowId id = 0; id < flows.size(); ++id) {
      if (flows[id].waits_for == kNoTrigger) Start(id);
    }
    Launcher launcher(workload);
    for (Random random(seed); !events.empty();) {
      std::swap(events[random.Below(events.size())], events.back());
      for (const FlowId id : launcher.Activate(Advance())) Start(id);
    }
  }

  void Start(FlowId id) {
    events.push_back({id, heard[flows[id].source]});
    most_open = std::max(most_open, ++open[flows[id].source]);
  }

  TriggerId Advance() {
    Event& event = events.back();
    const Flow& flow = flows[event.id];
    if (!std::exchange(event.arrived, true)) {
      heard[flow.destination] |= event.carries;
      received[flow.destination] += flow.bytes;
      return flow.on_received;
    }
    events.pop_back();
    sent[flow.source] += flow.bytes;
    --open[flow.source];
    ++completed;
    return flow.on_sent;
  }

  struct Event {
    FlowId id;
    uint64_t carries;
    bool arrived = false;
  };

  const std::vector<Flow>& flows;
  std::vector<Event> events;
  std::vector<uint64_t> heard;  // By host: a bit for each host whose data has reached it.
  std::vector<uint64_t> sent;
  std::vector<uint64_t> received;
  std::vector<uint32_t> open;
  uint32_t most_open = 0;
  size_t completed = 0;
};

TEST(Permutation, IsADerangementThatTheSeedDecides) {
  testing::ForEachSeed(60, [](uint64_t seed) {
    const Hosts hosts{static_cast<uint32_t>(seed + 1)};
    std::set<uint32_t> sources;
    std::set<uint32_t> destinations;
    for (const Flow& flow : Parse("permutation:size=1", hosts, seed).flows) {
      EXPECT_NE(flow.source, flow.destination);
      EXPECT_TRUE(sources.insert(flow.source).second);
      EXPECT_TRUE(destinations.insert(flow.destination).second);
    }
    EXPECT_EQ(sources.size(), hosts.count);
    EXPECT_EQ(sources, destinations);
  });
  const std::string spec = "permutation:size=1";
  EXPECT_EQ(Pairs(Parse(spec, kHosts, 7)), Pairs(Parse(spec, kHosts, 7)));
  EXPECT_NE(Pairs(Parse(spec, kHosts, 7)), Pairs(Parse(spec, kHosts, 8)));
}

TEST(Patterns, TakeTheHostsThatTheirKeysSay) {
  const std::pair<const char*, const char*> cases[] = {
      {"flow:size=1", "0>15"},
      {"flow:size=1,from=3,to=2", "3>2"},
      {"permutation:size=1,hosts=4,shift=3,first=8", "8>11 9>8 10>9 11>10"},
      {"incast:size=1,senders=3", "1>0 2>0 3>0"},
      {"incast:size=1,senders=3,receiver=1", "0>1 2>1 3>1"},
      {"incast:size=1,senders=3,first=14", "14>0 15>0 1>0"},
      {"incast:size=1,senders=3,placement=strided", "4>0 8>0 12>0"},
      {"incast:size=1,senders=2,victims=1", "4>0 5>0 6>1"},
      {"incast:size=1,senders=2,victims=2,receiver=7,victim-from=sender", "8>7 9>7 8>4 9>5"},
      {"allreduce:size=1K,ranks=3", "0>1 1>2 2>0"},
      {"allreduce:size=1K,ranks=5,placement=strided", "0>4 4>8 8>12 12>1 1>0"},
      {"allgather:size=1K,ranks=2,groups=2", "0>1 1>0 2>3 3>2"},
      {"allreduce:size=1K,ranks=3,placement=rails", "0>2 2>4 4>0 1>3 3>5 5>1"},
      {"allreduce:size=1K,ranks=2,groups=3,placement=rails", "0>2 2>0 1>3 3>1 4>6 6>4"},
      {"alltoall:size=1K,ranks=3,window=1", "0>1 1>2 2>0"},
      {" Reduce_Scatter : Size = 1 KiB , RANKS=2, Algorithm=Halving_Doubling,", "0>1 1>0"},
  };
  for (const auto& [spec, pairs] : cases) EXPECT_EQ(Pairs(Parse(spec)), pairs) << spec;
  EXPECT_NE(Pairs(Parse("allreduce:size=1K,placement=random")), Pairs(Parse("allreduce:size=1K")));
}

TEST(Patterns, TakeSizesWithUnits) {
  const std::pair<const char*, uint64_t> cases[] = {
      {"2000000", 2'000'000}, {"2MB", 2'000'000}, {"2e+06", 2'000'000}, {"64KiB", 65536},
      {"64k", 65536},         {"1.5 kB", 1500},   {"12B", 12},          {"8GiB", 8ULL << 30}};
  for (const auto& [text, bytes] : cases) {
    EXPECT_EQ(Parse(absl::StrCat("flow:size=", text)).flows.at(0).bytes, bytes) << text;
  }
}

TEST(Patterns, JoinAsGroupsOfTheirOwn) {
  const Workload workload = Parse(
      "incast:size=1,senders=1,victims=1,victim-size=7 + flow:size=2,start-us=1.5+flow:size=3"
      "+flow:size=4,name=Probe,iterations=2");
  std::vector<std::string> flows;
  flows.reserve(workload.flows.size());
  for (const Flow& flow : workload.flows) {
    flows.push_back(
        absl::StrCat(workload.groups.at(flow.group).name, " ", flow.bytes, " ", flow.start));
  }
  EXPECT_THAT(flows, ElementsAre("incast 1 0", "victims 7 0", "flow 2 1500", "flow-2 3 0",
                                 "Probe 4 0", "Probe 4 0"));
  EXPECT_EQ(Pairs(workload), "4>0 5>1 0>15 0>15 0>15");
  EXPECT_EQ(Rehearsal(workload, kHosts.count, 1).completed, 6);
}

constexpr const char* kCollectives[] = {
    "allreduce:",     "allreduce:algorithm=halving-doubling,",
    "reducescatter:", "reducescatter:algorithm=halving-doubling,",
    "allgather:",     "allgather:algorithm=halving-doubling,",
    "alltoall:",      "alltoall:window=2,"};

TEST(Collectives, BringEveryRankTheDataOfAllInAnyOrderOfArrival) {
  testing::ForEachSeed(66, [](uint64_t seed) {
    const uint32_t ranks = 2 + seed % 22;
    for (const char* collective : kCollectives) {
      const std::string spec =
          absl::StrCat(collective, "size=", ranks + seed / 3, ",iterations=", 1 + seed % 3);
      SCOPED_TRACE(spec);
      const Workload workload = Parse(spec, {ranks});
      const Rehearsal run(workload, ranks, seed);
      EXPECT_EQ(run.completed, workload.flows.size());
      EXPECT_EQ(workload.flows.capacity(), workload.flows.size()) << "the limit counts others";
      EXPECT_THAT(run.heard, ::testing::Each((uint64_t{1} << ranks) - 1));
      EXPECT_GT(std::ranges::min(workload.flows, {}, &Flow::bytes).bytes, 0);
    }
  });
}

TEST(Collectives, MoveWhatTheirBusFactorSays) {
  for (const char* collective : kCollectives) {
    SCOPED_TRACE(collective);
    const Workload workload = Parse(absl::StrCat(collective, "size=1600,iterations=2"));
    const uint64_t each = std::string(collective).starts_with("allreduce") ? 6000 : 3000;
    EXPECT_EQ(workload.groups[0].collective_bytes * workload.groups[0].bus_factor, each);
    const Rehearsal run(workload, kHosts.count, 1);
    EXPECT_THAT(run.sent, ::testing::Each(each));
    EXPECT_THAT(run.received, ::testing::Each(each));
  }
}

TEST(Collectives, GatherEachMissingByteOnceWhenNothingDividesEvenly) {
  for (const char* algorithm : {"ring", "halving-doubling"}) {
    const Workload workload = Parse(absl::StrCat("allgather:size=103,algorithm=", algorithm), {6});
    EXPECT_THAT(Rehearsal(workload, 6, 1).received, ElementsAre(86, 86, 86, 86, 86, 85));
  }
}

TEST(Collectives, AllToAllKeepsWithinItsWindow) {
  testing::ForEachSeed(20, [](uint64_t seed) {
    const uint32_t window = 1 + seed % 15;
    const Workload workload = Parse(absl::StrCat("alltoall:size=1K,iterations=3,window=", window));
    EXPECT_EQ(Rehearsal(workload, kHosts.count, seed).most_open, window);
  });
}

TEST(Patterns, AreRefusedWithTheKeyAtFault) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "no traffic pattern or file ''"},
      {"flow:size=1+", "no traffic pattern or file ''"},
      {"ring:size=1.5M", "no traffic pattern or file 'ring'; the patterns are flow, permutation"},
      {"missing.cm", "cannot read missing.cm: No such file"},
      {"matrix", "matrix needs file="},
      {"permutation", "permutation needs size="},
      {"flow:size", "takes key=value between commas, not 'size'"},
      {"flow:size=1,size=2", "size is given twice"},
      {"flow:size=1,ranks=2", "flow has no key 'ranks'; it has size, from"},
      {"flow:size=0", "size must be a whole number of bytes"},
      {"flow:size=0.5", "not '0.5'"},
      {"flow:size=257G", "not '257G'"},
      {"flow:size=1,from=2,to=2", "to must be another host"},
      {"flow:size=1,to=16", "to=16 needs 17 hosts, and there are 16"},
      {"flow:size=1,start-us=nan", "start-us must be"},
      {"permutation:size=1,shift=16", "shift must be a whole number from 1 to 15"},
      {"incast:size=1,senders=16", "senders=16 needs 17 hosts"},
      {"incast:size=1,senders=-1", "senders must be"},
      {"incast:size=1,senders=14,victims=1", "senders=14,victims=1 needs 17 hosts"},
      {"incast:size=1,receiver=16", "receiver=16 needs 17 hosts"},
      {"allreduce:size=15", "at least a byte for each of 16 ranks"},
      {"allreduce:size=1K,ranks=1", "ranks must be a whole number from 2"},
      {"allreduce:size=1K,ranks=6,groups=3", "ranks=6,groups=3 needs 18 hosts"},
      {"allreduce:size=1K,ranks=9,groups=1,placement=rails", "on rails needs 17 hosts"},
      {"allreduce:size=1K,algorithm=tree", "ring or halving-doubling, not 'tree'"},
      {"alltoall:size=1K,iterations=70000", "limit of 16777216 flows"},
  };
  for (const auto& [spec, message] : cases) EXPECT_THAT(Refusal(spec), HasSubstr(message)) << spec;
  EXPECT_THAT(Refusal("allreduce:size=1G", {131072}), HasSubstr("limit of 16777216 flows"));
  EXPECT_THAT(Refusal("permutation:size=1", {1}), HasSubstr("needs 2 hosts"));
  std::string many = "flow:size=1";
  for (size_t i = 0; i < kMaxGroups; ++i) many += "+flow:size=1";
  EXPECT_THAT(Refusal(many), HasSubstr("limit of 256 patterns"));
}

class Matrix : public ::testing::Test {
 protected:
  std::string Save(const std::string& text) {
    const std::string path = directory_.path() / "m.cm";
    std::ofstream(path) << text;
    return path;
  }

 private:
  testing::TemporaryDirectory directory_;
};

TEST_F(Matrix, FollowsEachKindOfTrigger) {
  const Workload workload = Parse(Save(R"(Nodes 4
Connections 6
Triggers 3
0->1 id 1 start 2.5 size 100 send_done_trigger 7 recv_done_trigger 90 prio 3
1->2 id 2 msg trigger 7 size 200 recv_done_trigger 90
1->3 id 2 msg 4 trigger 7 size 300
2->3 trigger 90 size 400 send_done_trigger 5
3->0 trigger 5 size 500 send_done_trigger 5
3->1 trigger 5 size 600
trigger id 5 multishot
trigger id 7 oneshot
trigger id 90 barrier count 2)"));
  const std::vector<Flow>& flows = workload.flows;
  EXPECT_EQ(workload.groups.at(0).name, "m.cm");
  EXPECT_EQ(Pairs(workload), "0>1");
  EXPECT_EQ(flows.at(0).start, 2500);
  EXPECT_EQ(flows.at(5).bytes, 600);
  Launcher launcher(workload);
  EXPECT_THAT(launcher.Activate(flows[0].on_received), ElementsAre());
  EXPECT_THAT(launcher.Activate(flows[0].on_sent), ElementsAre(1, 2));
  EXPECT_THAT(launcher.Activate(flows[1].on_received), ElementsAre(3));
  EXPECT_THAT(launcher.Activate(flows[3].on_sent), ElementsAre(4));
  EXPECT_THAT(launcher.Activate(flows[4].on_sent), ElementsAre(5));
  EXPECT_THAT(launcher.Activate(flows[4].on_sent), ElementsAre());
}

TEST_F(Matrix, IsReadAsEditorsSaveIt) {
  const std::string path = Save(
      "\xef\xbb\xbf# Two\r\nNODES\t4 \r\n\r\n 0 -> 1  Start 0 SIZE 2MB # x\r\n3->2 size 1 start 0");
  EXPECT_EQ(Pairs(Parse(path)), "0>1 3>2");
  EXPECT_EQ(Pairs(Parse("flow:size=1 + " + path)), "0>15 0>1 3>2");
  EXPECT_EQ(Pairs(Parse(Save("# Two\r0->1 start 0 size 1\r3->2 size 1 start 0\r"))), "0>1 3>2");
}

TEST_F(Matrix, AsksForTheUnitOfALateStart) {
  const std::string path = Save("0->1 start 5000000 size 1\n");
  EXPECT_THAT(Refusal(path), HasSubstr("m.cm:1: start 5000000 may be in microseconds or in pico"));
  EXPECT_EQ(Parse("matrix:unit=us,file=" + path).flows.at(0).start, 5 * kSecond);
  EXPECT_EQ(Parse("matrix:unit=ps,start-us=1,file=" + path).flows.at(0).start, 6 * kMicrosecond);
}

TEST_F(Matrix, IsRefusedWithTheLineAtFault) {
  const std::string good = "0->1 start 0 size 1\n";
  const std::pair<std::string, const char*> cases[] = {
      {"", "m.cm has no connections"},
      {"Nodes 17", "m.cm:1: the matrix needs 17 hosts, and there are 16"},
      {"Nodes 4\nNodes 4", ":2: Nodes was already given on line 1"},
      {"Nodes 4 5", ":1: expected the end of the line, not '5'"},
      {"Nodes 4\n\n0->4 start 0 size 1", ":3: a host must be a whole number from 0 to 3, not '4'"},
      {"16->0 start 0 size 1", ":1: host 16 needs 17 hosts"},
      {"Nodes 2\nConnections 2\n" + good, ":2: Connections is 2, but the file has 1"},
      {"Connections 99999999999", ":1: Connections must be a whole number from 0 to 16777216"},
      {"1->1 start 0 size 1", ":1: host 1 sends to itself"},
      {"0->1 start 0", ":1: the connection has no size"},
      {"0->1 start 0 size", ":1: size must be"},
      {"0->1 start -1 size 1", ":1: start must be"},
      {"0->1 size 1", ":1: a connection needs either a start or a trigger"},
      {"0->1 size 1 start 0 trigger 1", ":1: a connection needs either"},
      {"0->1 size 1 size 2", ":1: size is given twice"},
      {"0->1 bytes 1", ":1: a connection has no 'bytes'"},
      {good + "0->1 size 1 trigger 4", ":2: no line defines trigger 4"},
      {"trigger oneshot", ":1: the trigger has no id"},
      {"trigger id 1", ":1: a trigger must be one of"},
      {"trigger id 1 barrier", ":1: a barrier needs a count"},
      {"trigger id 1 oneshot\ntrigger id 1 multishot", ":2: another trigger has the same id"},
      {good + "failure switch_type AGG switch_id 0 link_id 0", ":2: a failure line names"},
      {"0,1,100", ":1: expected Nodes, Connections"},
      {std::string("N\0o\0", 4), ":1: this is not plain text"},
      {good + std::string(5000, 'x'), ":2: the line is longer than 4096 bytes"},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(Refusal(Save(text)), HasSubstr(message));
}

TEST(Summary, GivesTimesAndBandwidths) {
  const Workload workload = Parse("allgather:size=2000,ranks=2+flow:size=500");
  const FlowOutcome outcomes[] = {{100, 500}, {100, 900}, {1900, 2100}};
  const RunSummary summary = Summarize(workload, outcomes);
  const GroupSummary& gather = summary.groups.at(0);
  EXPECT_THAT((std::vector{gather.min, gather.median, gather.p99, gather.max, gather.tail}),
              ElementsAre(400, 400, 800, 800, 900));
  EXPECT_EQ(gather.flow_gbps, 15);
  EXPECT_EQ(gather.algorithm_gbps, 20);
  EXPECT_EQ(gather.bus_gbps, 10);
  EXPECT_EQ(summary.groups.at(1).bus_gbps, std::nullopt);
  EXPECT_EQ(summary.all.tail, 2100);
  EXPECT_EQ(summary.all.min, 200);
  EXPECT_EQ(summary.all.goodput_gbps, 10);
}

TEST(Summary, CountsUnfinishedFlowsAsTheSlowest) {
  const FlowOutcome outcomes[] = {{0, 100}, {0, kNever, true}, {}, {0, 200}};
  const GroupSummary all = Summarize(Parse("incast:size=100,senders=4"), outcomes).all;
  EXPECT_THAT((std::vector{all.flows, all.completed, all.unfinished(), all.failed}),
              ElementsAre(4, 2, 2, 1));
  EXPECT_THAT((std::vector{all.min, all.median, all.p99, all.max, all.tail}),
              ElementsAre(100, 200, kNever, kNever, kNever));
  EXPECT_EQ(all.flow_gbps, 3);
  EXPECT_EQ(all.goodput_gbps, std::nullopt);
}

TEST(Fingerprint, ChangesWithAnythingThatChangesTheRun) {
  const std::string spec = "allreduce:size=1MB,ranks=4";
  const Workload usual = Parse(spec);
  EXPECT_EQ(Fingerprint(Parse(spec)), Fingerprint(usual));

  std::vector<Workload> all(12, usual);
  ++all[1].flows[0].source;
  ++all[2].flows[0].destination;
  ++all[3].flows[0].bytes;
  ++all[4].flows[0].start;
  ++all[5].flows[0].waits_for;
  ++all[6].flows[0].on_sent;
  ++all[7].flows[0].on_received;
  ++all[8].flows[0].group;
  ++all[9].triggers.at(0).count;
  all[10].triggers.at(0).kind = Trigger::kMultishot;
  all[11].flows.pop_back();
  std::set<uint64_t> seen;
  for (size_t i = 0; i < all.size(); ++i) EXPECT_TRUE(seen.insert(Fingerprint(all[i])).second) << i;
}

}  // namespace
}  // namespace spraynic::workload
