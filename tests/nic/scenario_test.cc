// Whole NICs on 100G links of 1 µs. Time is virtual, so every figure here is exact and repeatable.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <iostream>
#include <string>

#include "tests/nic/cluster.h"
#include "tests/support/seeds.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

constexpr uint32_t kMessageSize = 1 << 20;
constexpr int kFarHost = 8;  // On the second leaf.

// A QP whose send queue is kept busy.
class BulkFlow {
 public:
  BulkFlow(Host& from, Host& to, const ConnectOptions& options = {})
      : ends_(Cluster::Connect(from, to, options)),
        source_(from.Register(kMessageSize)),
        target_(to.Register(kMessageSize)) {}

  const End& sender() const { return ends_.first; }
  mrc::Connection& connection() const { return *ends_.first.qp->mrc(); }
  uint64_t completed() const { return completed_; }

  void Refill() {
    Reap();
    while (sender().qp->state() == IBV_QPS_RTS && sender().qp->unfinished_sends() < 8) {
      Must(ends_.first.Write(0, source_, 0, target_, 0, kMessageSize));
    }
  }

  void Reap() {
    for (const ibv_wc& completion : sender().TakeSendCompletions()) {
      EXPECT_EQ(completion.status, IBV_WC_SUCCESS);
      ++completed_;
    }
  }

 private:
  std::pair<End, End> ends_;
  Buffer& source_;
  Buffer& target_;
  uint64_t completed_ = 0;
};

class OneFlow {
 public:
  explicit OneFlow(const FabricConfig& fabric = {}, const ConnectOptions& options = {},
                   uint64_t seed = 1)
      : cluster(fabric, seed),
        a(cluster.AddHost(0)),
        b(cluster.AddHost(kFarHost)),
        flow(a, b, options) {}

  // Returns the goodput in Gb/s.
  double RunFor(Nanos duration) {
    const uint64_t before = b.counters[Counter::kRxPayloadBytes];
    cluster.RunUntil([&] { return flow.Refill(), false; }, duration);
    return 8.0 * (b.counters[Counter::kRxPayloadBytes] - before) / duration;
  }

  Cluster cluster;
  Host& a;
  Host& b;
  BulkFlow flow;
};

// 4,096 of each 4,210 bytes are payload.
constexpr double kPlaneGoodput = 97;

TEST(Spraying, OneQpFillsEveryPlaneEvenly) {
  OneFlow run;
  run.RunFor(100 * kMicrosecond);
  EXPECT_GT(run.RunFor(kMillisecond), 0.98 * 8 * kPlaneGoodput);
  EXPECT_EQ(run.a.counters[Counter::kTxRetransmits], 0);
  const double share = run.a.counters[Counter::kTxDataPackets] / 8.0;
  for (const PortCounters& port : run.a.counters.ports) {
    EXPECT_NEAR(port.tx_frames.value(), share, 0.01 * share);
  }
}

TEST(Spraying, RandomLossResendsOnlyTheLostPackets) {
  OneFlow run({.impairments = {.loss = 0.01}});
  run.RunFor(100 * kMicrosecond);
  EXPECT_GT(run.RunFor(2 * kMillisecond), 0.75 * 8 * kPlaneGoodput);
  EXPECT_LT(run.a.counters[Counter::kTxRetransmits],
            0.012 * run.a.counters[Counter::kTxDataPackets]);
  EXPECT_EQ(run.a.counters[Counter::kTimeouts], 0);
}

// How long after `part` fails a Write packet is last sent into it.
Nanos TimeToAvoid(const std::string& part, uint64_t seed) {
  OneFlow run({}, {}, seed);
  run.RunFor(100 * kMicrosecond + Random(seed).Below(20 * kMicrosecond));
  const Nanos failed_at = run.cluster.now();
  Nanos last_use = failed_at;
  run.cluster.network().SetTap([&](int host, int port, std::span<uint8_t> frame) {
    mrc::Packet packet;
    ParsePacket(frame, kDefaultUdpPort, {}, packet);
    const uint16_t spine = Load16(packet.envelope.outer + ipv6::kDestination + 6) % 8;
    if (host == 0 && IsWrite(packet.bth.opcode) && port == 2 && spine == 5)
      last_use = run.cluster.now();
    return true;
  });
  Must(run.cluster.network().SetUp(part, false));
  run.RunFor(600 * kMicrosecond);
  EXPECT_GT(run.a.counters[Counter::kTxRetransmits], 0);
  EXPECT_EQ(run.a.counters[Counter::kQpErrors], 0);
  return last_use - failed_at;
}

TEST(Failover, PathsOverADeadLinkAreOutOfUseWithin100Microseconds) {
  std::vector<Nanos> times;
  ForEachSeed(20, [&](uint64_t seed) {
    for (const char* link : {"link:leaf:2.0-spine:2.5", "link:leaf:2.1-spine:2.5"}) {
      times.push_back(TimeToAvoid(link, seed));
      EXPECT_LT(times.back(), 100 * kMicrosecond) << link;
    }
  });
  std::ranges::sort(times);
  std::cout << "out of use after: median " << times[times.size() / 2] << " ns, worst "
            << times.back() << " ns\n";
}

TEST(Failover, ADeadSpineCostsNothingLastingAndItsPathsReturn) {
  OneFlow run;
  run.RunFor(50 * kMicrosecond);
  ASSERT_OK(run.cluster.network().SetUp("spine:3.1", false));
  run.RunFor(200 * kMicrosecond);
  const EvSet& evs = run.flow.connection().requester()->evs();
  EXPECT_EQ(evs.bad_count(), 256 / 64);
  EXPECT_GT(run.RunFor(500 * kMicrosecond), 0.98 * 8 * kPlaneGoodput);

  ASSERT_OK(run.cluster.network().SetUp("spine:3.1", true));
  run.RunFor(2 * kMillisecond);
  EXPECT_EQ(evs.bad_count(), 0);
}

TEST(Failover, ADeadPlaneCostsItsEighth) {
  for (const char* part : {"plane:6", "leaf:6.0", "leaf:6.1", "link:host:8-leaf:6.1"}) {
    OneFlow run;
    run.RunFor(50 * kMicrosecond);
    ASSERT_OK(run.cluster.network().SetUp(part, false));
    run.RunFor(200 * kMicrosecond);
    EXPECT_NEAR(run.RunFor(500 * kMicrosecond), 7 * kPlaneGoodput, 0.03 * 7 * kPlaneGoodput)
        << part;
    ASSERT_OK(run.cluster.network().SetUp(part, true));
    run.RunFor(2 * kMillisecond);
    EXPECT_GT(run.RunFor(500 * kMicrosecond), 0.97 * 8 * kPlaneGoodput) << part;
  }
}

TEST(Failover, AQpThatIsCutOffFailsWithinItsRetryTime) {
  for (const char* part : {"plane:0", "leaf:0.1"}) {
    Cluster cluster({.topology = {.planes = 1}});
    Host &a = cluster.AddHost(0), &b = cluster.AddHost(kFarHost);
    End sender = Cluster::Connect(a, b, {.timeout = 10}).first;
    ASSERT_OK(cluster.network().SetUp(part, false));
    const Buffer &source = a.Register(kMessageSize), &target = b.Register(kMessageSize);
    for (const uint64_t id : {1, 2})
      ASSERT_OK(sender.Write(id, source, 0, target, 0, kMessageSize));

    ASSERT_TRUE(cluster.RunUntil([&] { return sender.send_cq->size() != 0; })) << part;
    EXPECT_EQ(cluster.now(), 8 * (4096 << 10));
    EXPECT_THAT(sender.TakeSendCompletions(),
                ::testing::ElementsAre(::testing::Field(&ibv_wc::status, IBV_WC_RETRY_EXC_ERR),
                                       ::testing::Field(&ibv_wc::status, IBV_WC_WR_FLUSH_ERR)));
  }
}

TEST(Congestion, IncastSharesTheLastLinkFairlyWithAndWithoutTrimming) {
  for (const bool trimming : {true, false}) {
    Cluster cluster({.topology = {.planes = 1}, .ecn_last_hop = true, .trimming = trimming});
    Host& sink = cluster.AddHost(0);
    std::deque<BulkFlow> flows;
    for (int leaf = 1; leaf <= 15; ++leaf) flows.emplace_back(cluster.AddHost(8 * leaf), sink);
    constexpr Nanos kDuration = 12 * kMillisecond;
    cluster.RunUntil([&] { return std::ranges::for_each(flows, &BulkFlow::Refill), false; },
                     kDuration);

    EXPECT_GT(8.0 * sink.counters[Counter::kRxPayloadBytes] / kDuration, 0.95 * kPlaneGoodput);
    const double fair = sink.counters[Counter::kRxPayloadBytes] / 15.0;
    for (const BulkFlow& flow : flows) {
      const Counters& counters = flow.sender().host->counters;
      EXPECT_NEAR(counters[Counter::kTxPayloadBytes], fair, 0.3 * fair) << trimming;
      EXPECT_LT(counters[Counter::kTxRetransmits], 0.1 * counters[Counter::kTxDataPackets])
          << trimming;
    }
  }
}

TEST(StateSize, OneQpWith256EvsAndAWindowOf1024FitsIn8KbBusyAnd2KbIdle) {
  // Long links make the congestion window larger than the PSN window, and loss gives every part
  // something to keep.
  OneFlow run({.hop_delay = 10 * kMicrosecond, .impairments = {.loss = 0.02}});
  const mrc::Connection& connection = run.flow.connection();
  const SackWindow& window = run.flow.connection().requester()->window();
  size_t busy = 0;
  uint32_t widest = 0;
  run.cluster.RunUntil(
      [&] {
        run.flow.Refill();
        busy = std::max(busy, connection.state_bytes());
        widest = std::max(widest, window.next() - window.oldest());
        return false;
      },
      2 * kMillisecond);
  run.cluster.RunFor(2 * Recovery::kIdleAfter);
  std::cout << "state: " << busy << " bytes busy, " << connection.state_bytes() << " idle\n";

  EXPECT_EQ(widest, 1024);
  EXPECT_EQ(run.flow.sender().qp->unfinished_sends(), 0);
  EXPECT_LE(busy, 8000);
  EXPECT_LE(connection.state_bytes(), 2000);
  EXPECT_EQ(run.a.nic.deadline(), kNever);
}

}  // namespace
}  // namespace spraynic::testing
