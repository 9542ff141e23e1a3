// Runs of packets that are alike, which each transport builds and takes by a short cut.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "tests/nic/cluster.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

class Runs : public ::testing::TestWithParam<Transport> {
 protected:
  static constexpr uint32_t kCount = 20, kOdd = 11, kSize = 8;

  Runs() {
    sender_ = Connect();
    std::ranges::fill(source_.bytes, 1);
    // UET has no short cut until its PDC is open, and has room for the run.
    for (uint32_t i = 0; i < 2 * kCount; ++i) Must(sender_.Write(0, source_, 0, spare_, 0, kSize));
    cluster_.RunFor(kMillisecond);
    sender_.TakeSendCompletions();
  }

  End Connect() {
    ConnectOptions options;
    if (GetParam() != Transport::kMrc) options.mrc.reset();
    return Cluster::Connect(a_, b_, options).first;
  }

  // All are sent in one turn and read in one burst. Number kOdd has `odd_from` and `odd_to`.
  std::vector<ibv_wc_status> WriteRun(const Buffer& odd_from, const Buffer& odd_to) {
    for (uint32_t i = 0; i < kCount; ++i) {
      Must(sender_.Write(i, i == kOdd ? odd_from : source_, 0, i == kOdd ? odd_to : target_,
                         i * kSize, kSize));
    }
    cluster_.Pause(1, cluster_.now() + 10 * kMicrosecond);
    cluster_.RunFor(kSecond);
    std::vector<ibv_wc_status> statuses;
    for (const ibv_wc& each : sender_.TakeSendCompletions()) statuses.push_back(each.status);
    return statuses;
  }

  static std::vector<ibv_wc_status> FailingWith(ibv_wc_status status) {
    std::vector statuses(kOdd, IBV_WC_SUCCESS);
    statuses.push_back(status);
    statuses.resize(kCount, IBV_WC_WR_FLUSH_ERR);
    return statuses;
  }
  static size_t Written(const Buffer& buffer) { return std::ranges::count(buffer.bytes, 1); }

  Cluster cluster_{{.topology = {.planes = 1}, .link_gbps = 0}, 1, GetParam()};
  Host& a_ = cluster_.AddHost(0);
  Host& b_ = cluster_.AddHost(8);
  Buffer& source_ = a_.Register(1 << 20);
  Buffer& target_ = b_.Register(kCount * kSize);
  Buffer& spare_ = b_.Register(1 << 20);
  End sender_;
};

TEST_P(Runs, EachWriteHasItsOwnKeysAndAddresses) {
  Buffer& other = a_.Register(kSize);
  other.bytes.assign(kSize, 2);
  EXPECT_EQ(WriteRun(other, spare_), std::vector(kCount, IBV_WC_SUCCESS));
  EXPECT_EQ(Written(target_), (kCount - 1) * kSize);
  EXPECT_THAT(std::span(spare_.bytes).subspan(kOdd * kSize, kSize), ::testing::Each(2));
}

TEST_P(Runs, ABadRemoteKeyEndsOneThere) {
  Must(b_.nic.memory().Remove(spare_.key));
  EXPECT_EQ(WriteRun(source_, spare_), FailingWith(IBV_WC_REM_ACCESS_ERR));
  EXPECT_EQ(Written(target_), kOdd * kSize);
}

TEST_P(Runs, ABadLocalKeyEndsOneThere) {
  const Buffer& gone = a_.Register(kSize);
  Must(a_.nic.memory().Remove(gone.key));
  EXPECT_EQ(WriteRun(gone, target_), FailingWith(IBV_WC_LOC_PROT_ERR));
  EXPECT_EQ(Written(target_), kOdd * kSize);
}

// One packet's payload is placed while the next is checked, so each damaged one must still be
// caught.
TEST_P(Runs, NoDamagedPacketOfALongWriteIsPlaced) {
  Random random(1);
  for (uint8_t& byte : source_.bytes) byte = random.Next();
  cluster_.network().SetImpairments({.corrupt = 0.05});
  cluster_.DriverOf(1).CacheFrames();
  Must(sender_.Write(0, source_, 0, spare_, 0, source_.bytes.size()));
  cluster_.RunFor(kSecond);
  EXPECT_EQ(sender_.TakeSendCompletions().at(0).status, IBV_WC_SUCCESS);
  EXPECT_TRUE(spare_.bytes == source_.bytes);
  EXPECT_GT(b_.counters[Counter::kDropBadIcrc] + b_.counters[Counter::kDropBadCrc], 0);
}

TEST_P(Runs, BulkDataWaitsForAShortBacklogOnlyJustAfterALoneMessage) {
  const End other = Connect();
  const auto sent_by_poll = [&](Nanos delay) {
    const uint64_t before = a_.counters[Counter::kTxDataPackets];
    a_.nic.Transmit(cluster_.now() + delay);
    return a_.counters[Counter::kTxDataPackets] - before;
  };
  Must(other.Write(0, source_, 0, spare_, 0, kSize));
  Must(sender_.Write(0, source_, 0, spare_, 0, 1 << 20));
  cluster_.DriverOf(0).SetBacklog(300 << 10);
  EXPECT_EQ(sent_by_poll(0), 1);
  EXPECT_EQ(sent_by_poll(kMicrosecond), 0);
  EXPECT_GT(a_.nic.deadline(), cluster_.now() + kMicrosecond);
  EXPECT_GT(sent_by_poll(kMillisecond), 0);
}

TEST_P(Runs, ALoneMessageCompletesBeforeMoreBulkDataIsSent) {
  const End other = Connect();
  const Nanos later = cluster_.now() + 100 * kMicrosecond;
  Must(other.Write(0, source_, 0, spare_, 0, kSize));
  Must(sender_.Write(0, source_, 0, spare_, 0, 1 << 20));
  cluster_.DriverOf(0).SetBacklog(300 << 10);
  a_.nic.Transmit(cluster_.now());
  cluster_.Pause(0, later + 1);
  cluster_.RunFor(later - cluster_.now());
  cluster_.DriverOf(0).SetBacklog(0);

  const uint64_t sent = a_.counters[Counter::kTxDataPackets];
  EXPECT_TRUE(a_.nic.Poll(later, Nic::First::kCompletions));
  EXPECT_EQ(other.send_cq->size(), 1);
  EXPECT_EQ(a_.counters[Counter::kTxDataPackets], sent);
  a_.nic.Poll(later + 10 * kMicrosecond, Nic::First::kCompletions);
  EXPECT_GT(a_.counters[Counter::kTxDataPackets], sent);
}

INSTANTIATE_TEST_SUITE_P(Transports, Runs,
                         ::testing::Values(Transport::kMrc, Transport::kUet, Transport::kRoce));

// Each of these Writes draws a SACK and an ACK, so a poll can read the answers to fewer than it
// could send. A ring would then overflow, and thousands of QPs would probe and fail.
TEST(ManyQps, WhoseAnswersFillAPollLeaveLittleRoomForData) {
  constexpr uint32_t kLong = 1 << 20;
  Cluster cluster({.topology = {.planes = 1}, .link_gbps = 0});
  Host &a = cluster.AddHost(0), &b = cluster.AddHost(8);
  const Buffer &of_a = a.Register(kLong), &of_b = b.Register(kLong);
  for (int qp = 0; qp < 100; ++qp) Must(Cluster::Connect(b, a).first.Write(0, of_b, 0, of_a, 0, 8));
  cluster.Pause(0, cluster.now() + 100 * kMicrosecond);
  cluster.RunFor(50 * kMicrosecond);

  Must(Cluster::Connect(a, b).first.Write(0, of_a, 0, of_b, 0, kLong));
  a.nic.Poll(cluster.now());
  ASSERT_TRUE(a.nic.has_backlog());
  EXPECT_EQ(a.counters[Counter::kTxDataPackets], a.counters[Counter::kRxDataPackets] / 4 + 1);
  cluster.RunFor(kSecond);
  EXPECT_EQ(a.counters[Counter::kTxMessages], 1);
}

TEST(ManyQps, DrawNoMoreAnswersThanAreReadWhileSomeWait) {
  constexpr size_t kQps = 400;
  Cluster cluster({.topology = {.planes = 1}, .link_gbps = 0});
  Host &a = cluster.AddHost(0), &b = cluster.AddHost(8);
  const Buffer &source = a.Register(8), &target = b.Register(8);
  std::vector<End> senders;
  while (senders.size() < kQps) senders.push_back(Cluster::Connect(a, b).first);
  const auto write_on_all = [&] {
    for (const End& sender : senders) Must(sender.Write(0, source, 0, target, 0, 8));
  };
  const auto unread = [&] {
    return 2 * a.counters[Counter::kTxDataPackets] - a.counters[Counter::kRxSacks] -
           a.counters[Counter::kRxAcks];
  };
  write_on_all();
  while (a.nic.Transmit(cluster.now())) continue;
  cluster.Pause(0, cluster.now() + 100 * kMicrosecond);
  cluster.RunFor(50 * kMicrosecond);
  ASSERT_EQ(unread(), 2 * kQps);

  write_on_all();
  for (int polls = 0; polls < 4; ++polls) {
    const uint64_t before = unread();
    a.nic.Poll(cluster.now());
    EXPECT_LT(unread(), before);
  }
  cluster.RunFor(kSecond);
  EXPECT_EQ(a.counters[Counter::kTxMessages], 2 * kQps);
}

}  // namespace
}  // namespace spraynic::testing
