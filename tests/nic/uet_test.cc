// RC QPs on UET, between whole NICs in virtual time.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "lib/uet/connection.h"
#include "lib/uet/engine.h"
#include "tests/nic/cluster.h"
#include "tests/nic/uet_fault_mix.h"
#include "tests/support/seeds.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::SizeIs;

constexpr ConnectOptions kUet{.mrc = std::nullopt};

auto Status(ibv_wc_status status) { return Field(&ibv_wc::status, status); }

TEST(UetFaultMixes, EveryOperationOfEveryQpTakesEffectOnceAndInOrder) {
  uint64_t not_ready = 0, duplicates = 0, held = 0, runs = 0;
  ForEachSeed(200, [&](uint64_t seed) {
    RunUetFaultMix(seed, [&](const Counters& counters) {
      not_ready += counters[Counter::kRxNotReady];
      duplicates += counters[Counter::kRxDuplicates];
      held += counters[Counter::kRxHeld];
    });
    ++runs;
  });
  if (runs < 100) return;
  EXPECT_GT(not_ready, 0);
  EXPECT_GT(duplicates, 0);
  EXPECT_GT(held, 0);
}

class UetPair : public ::testing::Test {
 protected:
  UetPair() { Connect(kUet); }

  void Connect(const ConnectOptions& options) {
    std::tie(sender, receiver) = Cluster::Connect(a, b, options);
  }

  void PostReceive(uint32_t size) {
    ibv_sge piece{remote.address(), size, remote.key};
    Must(receiver.qp->PostReceive({.sg_list = &piece, .num_sge = 1}));
  }

  void Post(ibv_wr_opcode opcode, uint32_t size, uint32_t offset = 0, uint32_t rkey_error = 0,
            uint32_t lkey_error = 0) {
    ibv_sge piece{local.address(), size, local.key ^ lkey_error};
    Must(a.nic.PostSend(*sender.qp,
                        {.sg_list = &piece,
                         .num_sge = 1,
                         .opcode = opcode,
                         .send_flags = IBV_SEND_SIGNALED,
                         .wr = {.rdma = {remote.address(offset), remote.key ^ rkey_error}}}));
  }

  std::vector<ibv_wc> Completions(uint32_t count) {
    EXPECT_TRUE(cluster.RunUntil([&] { return sender.send_cq->size() >= count; }));
    return sender.TakeSendCompletions();
  }

  bool RemoteIsUntouched() const { return std::ranges::count(remote.bytes, 0) == kSize; }

  static constexpr uint32_t kSize = 1 << 20;
  Cluster cluster{{}, 1, Transport::kUet};
  Host& a = cluster.AddHost(0);
  Host& b = cluster.AddHost(8);
  Buffer& local = Filled(a.Register(kSize));
  Buffer& remote = b.Register(kSize);
  End sender, receiver;

 private:
  static Buffer& Filled(Buffer& buffer) {
    std::ranges::fill(buffer.bytes, 7);
    return buffer;
  }
};

TEST_F(UetPair, AWriteIsSprayedOverEveryPlaneWithNoRoundTripFirst) {
  Post(IBV_WR_RDMA_WRITE, kSize);
  EXPECT_THAT(Completions(1), ElementsAre(Status(IBV_WC_SUCCESS)));
  EXPECT_EQ(remote.bytes, local.bytes);
  EXPECT_LT(cluster.now(), 8.0 * kSize / 760 + 12 * kMicrosecond);
  for (const PortCounters& port : a.counters.ports) EXPECT_NEAR(port.tx_frames.value(), 32, 2);
}

TEST_F(UetPair, AnOverrunChangesNothingAndFailsBothEnds) {
  Post(IBV_WR_RDMA_WRITE, kSize, 1);
  Post(IBV_WR_RDMA_WRITE, 8);
  EXPECT_THAT(Completions(2),
              ElementsAre(Status(IBV_WC_REM_ACCESS_ERR), Status(IBV_WC_WR_FLUSH_ERR)));
  EXPECT_TRUE(RemoteIsUntouched());
  EXPECT_EQ(receiver.qp->state(), IBV_QPS_ERR);
}

TEST_F(UetPair, ABadLocalKeyFailsOnlyItsOwnEndAndNothingAfterItIsDone) {
  Post(IBV_WR_RDMA_WRITE, 8, 0, 0, 1);
  Post(IBV_WR_RDMA_WRITE, 8);
  EXPECT_THAT(Completions(2),
              ElementsAre(Status(IBV_WC_LOC_PROT_ERR), Status(IBV_WC_WR_FLUSH_ERR)));
  EXPECT_TRUE(RemoteIsUntouched());
  EXPECT_EQ(receiver.qp->state(), IBV_QPS_RTS);
}

TEST_F(UetPair, ASendThatIsTooLongFailsAtBothEnds) {
  PostReceive(5000);
  Post(IBV_WR_SEND, 5001);
  EXPECT_THAT(Completions(1), ElementsAre(Status(IBV_WC_REM_INV_REQ_ERR)));
  EXPECT_THAT(receiver.TakeReceiveCompletions(), ElementsAre(Status(IBV_WC_LOC_LEN_ERR)));
  EXPECT_TRUE(RemoteIsUntouched());
}

TEST_F(UetPair, AWriteWaitsBehindASendThatHasNoReceive) {
  Connect({.mrc = std::nullopt, .timeout = 6});
  Post(IBV_WR_SEND, 0);
  Post(IBV_WR_RDMA_WRITE, 8);
  cluster.RunFor(10 * kMillisecond);  // Several times the retry time.
  EXPECT_TRUE(RemoteIsUntouched());
  PostReceive(0);
  EXPECT_THAT(Completions(2), Each(Status(IBV_WC_SUCCESS)));
  EXPECT_THAT(receiver.TakeReceiveCompletions(), SizeIs(1));
}

TEST_F(UetPair, RnrRetriesAreCounted) {
  Connect({.mrc = std::nullopt, .rnr_retry = 2});
  Post(IBV_WR_SEND, 8);
  EXPECT_THAT(Completions(1), ElementsAre(Status(IBV_WC_RNR_RETRY_EXC_ERR)));
  EXPECT_EQ(b.counters[Counter::kTxNotReady], 3);
}

TEST_F(UetPair, ASilentPeerAndAMissingQpBothEndTheQpAfterItsRetryTime) {
  constexpr double kRetryTime = 8 * (Nanos{4096} << 14);
  b.nic.DestroyQp(*receiver.qp);
  Post(IBV_WR_RDMA_WRITE, 8);
  EXPECT_THAT(Completions(1), ElementsAre(Status(IBV_WC_RETRY_EXC_ERR)));
  EXPECT_NEAR(cluster.now(), kRetryTime, kRetryTime / 6.0);

  Connect(kUet);
  const Nanos start = cluster.now();
  cluster.network().SetTap([](int, int, std::span<uint8_t>) { return false; });
  Post(IBV_WR_RDMA_WRITE, 8);
  EXPECT_THAT(Completions(1), ElementsAre(Status(IBV_WC_RETRY_EXC_ERR)));
  EXPECT_NEAR(cluster.now() - start, kRetryTime, kRetryTime / 100.0);
}

TEST_F(UetPair, AQpDestroyedInMidMessageLeavesItsPdcToTheNext) {
  int frames = 0;
  cluster.network().SetTap(
      [&](int host, int, std::span<uint8_t>) { return host != 0 || ++frames != 3; });
  Post(IBV_WR_RDMA_WRITE, kSize);
  ASSERT_TRUE(cluster.RunUntil([&] { return frames > 20; }));
  a.nic.DestroyQp(*sender.qp);
  Must(a.nic.memory().Remove(local.key));
  cluster.RunFor(kMillisecond);
  EXPECT_EQ(remote.bytes.back(), 0);

  Connect(kUet);
  Buffer& other = a.Register(kSize);
  Must(sender.Write(0, other, 0, remote, 0, kSize));
  EXPECT_THAT(Completions(1), ElementsAre(Status(IBV_WC_SUCCESS)));
  EXPECT_TRUE(RemoteIsUntouched());
  EXPECT_EQ(a.counters[Counter::kPdcsOpened], 1);
}

TEST_F(UetPair, ManyQpsShareAFewPdcsWhichCloseWhenIdle) {
  std::vector<End> senders;
  for (int i = 0; i < 300; ++i) {
    senders.push_back(Cluster::Connect(a, b, {.mrc = std::nullopt, .depth = 1}).first);
    Must(senders.back().Write(0, local, 0, remote, 0, 20'000));
  }
  cluster.RunFor(kMillisecond);
  for (const End& end : senders) {
    EXPECT_THAT(end.TakeSendCompletions(), ElementsAre(Status(IBV_WC_SUCCESS)));
  }
  EXPECT_EQ(b.nic.uet().pdcs().size(), uet::Config().pdcs_per_peer);
  cluster.RunFor(uet::Config().idle_time);
  EXPECT_EQ(a.nic.uet().pdcs().size() + b.nic.uet().pdcs().size(), 0);
}

TEST_F(UetPair, ShortMessagesShareAPdcOnlyWhileThereAreMoreQpsThanPdcs) {
  std::vector<End> senders(100);
  for (End& end : senders) end = Cluster::Connect(a, b, kUet).first;
  const auto pdcs_used = [&](size_t count, uint32_t size) {
    std::set<const uet::Pdc*> pdcs;
    for (const End& end : std::span(senders).first(count)) {
      Must(end.Write(0, local, 0, remote, 0, size));
      pdcs.insert(end.qp->uet()->pdc());
    }
    cluster.RunFor(kMillisecond);
    for (const End& end : std::span(senders).first(count)) {
      EXPECT_THAT(end.TakeSendCompletions(), ElementsAre(Status(IBV_WC_SUCCESS)));
    }
    return pdcs.size();
  };
  EXPECT_EQ(pdcs_used(8, 8), 8);
  EXPECT_EQ(pdcs_used(100, 8), 8);
  EXPECT_EQ(pdcs_used(100, 8), 1);
  EXPECT_EQ(pdcs_used(8, 5000), 8);
  for (int round = 0; round < 40; ++round) pdcs_used(8, 8);
  EXPECT_EQ(pdcs_used(8, 8), 8);
}

TEST_F(UetPair, APdcThatCannotOpenTriesThePathsThatWereBad) {
  Must(cluster.network().SetUp("leaf:1.1", false));
  Post(IBV_WR_RDMA_WRITE, 8);
  EvSet& evs = sender.qp->uet()->pdc()->sender()->ccc().paths().evs();
  for (uint32_t index = 0; index < evs.size(); ++index) {
    if (evs.At(index).plane != 1) evs.Retire(evs.At(index));
  }
  EXPECT_THAT(Completions(1), ElementsAre(Status(IBV_WC_SUCCESS)));
  EXPECT_EQ(a.counters[Counter::kTimeouts], 1);
}

TEST_F(UetPair, AShortMessagePassesALongOneOfAnotherQp) {
  Post(IBV_WR_RDMA_WRITE, kSize);
  const End bulk = sender;
  Connect(kUet);
  Post(IBV_WR_RDMA_WRITE, 8);
  EXPECT_THAT(Completions(1), SizeIs(1));
  EXPECT_EQ(bulk.send_cq->size(), 0);
}

}  // namespace
}  // namespace spraynic::testing
