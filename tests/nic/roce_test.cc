// RoCEv2 between whole NICs in virtual time.
#include <endian.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <deque>
#include <vector>

#include "absl/strings/escaping.h"
#include "lib/roce/dcqcn.h"
#include "lib/transport/verbs_rules.h"
#include "tests/nic/cluster.h"
#include "tests/nic/random_faults.h"
#include "tests/nic/saboteur.h"
#include "tests/nic/verbs_program.h"
#include "tests/support/seeds.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Field;

constexpr ConnectOptions kRoce{.mrc = std::nullopt};

TEST(RoceFaultMixes, EveryOperationTakesEffectOnceAndInOrder) {
  uint64_t not_ready = 0, duplicates = 0, runs = 0;
  ForEachSeed(200, [&](uint64_t seed) {
    Random random(seed);
    Cluster cluster(RandomFabric(random), seed);
    Host& a = cluster.AddHost(0);
    Host& b = random.Chance(0.1) ? a : cluster.AddHost(7);
    const ConnectOptions options{.mrc = std::nullopt,
                                 .mtu = Pick(random, {IBV_MTU_512, IBV_MTU_4096}),
                                 .gid_index = Pick<uint8_t>(random, {0, 1}),
                                 .first_psn = RandomFirstPsn(random),
                                 .reads_in_flight = Pick<uint8_t>(random, {1, 4, 32})};
    const auto [x, y] = Cluster::Connect(a, b, options);
    Program forward(x, y, BytesOf(options.mtu), random.Next());
    Program backward(y, x, BytesOf(options.mtu), random.Next());
    Saboteur saboteur(cluster, false, random.Next());
    const auto step = [&] {
      saboteur.Step();
      forward.Step(cluster.now());
      backward.Step(cluster.now());
      return ::testing::Test::HasFailure() || (forward.done() && backward.done());
    };
    ASSERT_TRUE(cluster.RunUntil(step)) << Summary(a.counters);
    cluster.RunFor(10 * kSecond);
    step();
    EXPECT_TRUE(forward.MemoryIsRight() && backward.MemoryIsRight());
    EXPECT_EQ(a.counters[Counter::kQpErrors] + b.counters[Counter::kQpErrors], 0);
    EXPECT_EQ(a.nic.deadline(), kNever);
    not_ready += a.counters[Counter::kRxNotReady];
    duplicates += a.counters[Counter::kRxDuplicates];
    ++runs;
  });
  if (runs < 100) return;
  EXPECT_GT(not_ready, 0);
  EXPECT_GT(duplicates, 0);
}

class RocePair : public ::testing::Test {
 protected:
  void Connect(const ConnectOptions& options) {
    std::tie(sender, receiver) = Cluster::Connect(a, b, options);
  }

  void PostReceive(uint64_t id, uint32_t size) {
    ibv_sge piece{remote.address(), size, remote.key};
    Must(receiver.qp->PostReceive({.wr_id = id, .sg_list = &piece, .num_sge = 1}));
  }

  void Post(ibv_wr_opcode opcode, uint32_t size, uint32_t rkey_error = 0) {
    ibv_sge piece{local.address(), size, local.key};
    Must(a.nic.PostSend(*sender.qp, {.sg_list = &piece,
                                     .num_sge = 1,
                                     .opcode = opcode,
                                     .send_flags = IBV_SEND_SIGNALED,
                                     .wr = {.rdma = {remote.address(), remote.key ^ rkey_error}}}));
  }

  // Drops the first `count` frames from `host` that have this operation.
  void Drop(int from, roce::Operation operation, int count = 1) {
    cluster.network().SetTap([=](int host, int, std::span<uint8_t> frame) mutable {
      Envelope envelope;
      ParseEnvelope(frame, envelope);
      return host != from ||
             roce::OperationOf(roce::Opcode{envelope.udp_payload[0]}) != operation || count-- <= 0;
    });
  }

  static auto Status(ibv_wc_status status) { return Field(&ibv_wc::status, status); }

  Cluster cluster;
  Host& a = cluster.AddHost(0);
  Host& b = cluster.AddHost(8);
  Buffer& local = a.Register(1 << 20);
  Buffer& remote = b.Register(1 << 20);
  End sender, receiver;
};

TEST_F(RocePair, AQpKeepsToOnePath) {
  Connect(kRoce);
  Post(IBV_WR_RDMA_WRITE, 1 << 20);
  ASSERT_TRUE(cluster.RunUntil([&] { return sender.send_cq->size() == 1; }));
  EXPECT_NEAR(cluster.now(), 8.0 * (1 << 20) / 98 + 9 * kMicrosecond, 3 * kMicrosecond);
  EXPECT_EQ(
      std::ranges::count_if(cluster.network().switch_traffic(),
                            [](const Traffic& traffic) { return traffic.frames.value() >= 256; }),
      3);
}

TEST_F(RocePair, ALossIsAnsweredByOneNakAndEverythingAfterItIsSentAgain) {
  Connect(kRoce);
  Drop(0, roce::Operation::kWriteMiddle);
  Post(IBV_WR_RDMA_WRITE, 10 * 4096);
  cluster.RunFor(40 * kMicrosecond);
  EXPECT_THAT(sender.TakeSendCompletions(), ElementsAre(Status(IBV_WC_SUCCESS)));
  EXPECT_EQ(b.counters[Counter::kTxNaks], 1);
  EXPECT_EQ(a.counters[Counter::kTxRetransmits], 9);
}

TEST_F(RocePair, ASilentPeerIsSentProbesAndNotTheWindow) {
  Connect(kRoce);
  cluster.network().SetTap([](int host, int, std::span<uint8_t>) { return host == 0; });
  Post(IBV_WR_RDMA_WRITE, 100 * 4096);
  cluster.RunFor(100 * kMillisecond);
  EXPECT_EQ(a.counters[Counter::kTimeouts], 1);
  EXPECT_LT(a.counters[Counter::kTxRetransmits], 40);

  cluster.network().SetTap(nullptr);
  ASSERT_TRUE(cluster.RunUntil([&] { return sender.send_cq->size() == 1; }));
  EXPECT_THAT(sender.TakeSendCompletions(), ElementsAre(Status(IBV_WC_SUCCESS)));
}

TEST_F(RocePair, APeerThatIsStillAnsweringOldCopiesIsSentNoMore) {
  Connect(kRoce);
  Data old_ack;
  cluster.network().SetTap([&](int host, int, std::span<uint8_t> frame) {
    if (host == 0 || b.counters[Counter::kRxMessages] > 4) return true;
    if (old_ack.empty()) old_ack.assign(frame.begin(), frame.end());
    std::ranges::copy(old_ack, frame.begin());
    return true;
  });
  Post(IBV_WR_RDMA_WRITE, 1);
  cluster.RunFor(20 * kMicrosecond);
  for (int i = 0; i < 4; ++i) Post(IBV_WR_RDMA_WRITE, 1 << 20);
  ASSERT_TRUE(cluster.RunUntil([&] { return sender.send_cq->size() == 5; }));
  EXPECT_EQ(a.counters[Counter::kTxRetransmits], 0);
}

TEST_F(RocePair, AnAckOfADuplicateNeverNamesARead) {
  Connect(kRoce);
  std::vector<Psn> acknowledged;
  cluster.network().SetTap([&](int host, int, std::span<uint8_t> frame) {
    Envelope envelope;
    ParseEnvelope(frame, envelope);
    const roce::Bth bth = roce::Bth::Read(envelope.udp_payload.data());
    if (roce::OperationOf(bth.opcode) == roce::Operation::kAck) acknowledged.push_back(bth.psn);
    return host == 0;
  });
  Post(IBV_WR_RDMA_WRITE, 8);
  Post(IBV_WR_RDMA_READ, 8);
  Post(IBV_WR_RDMA_READ, 8);
  cluster.RunFor(10 * kMillisecond);
  EXPECT_THAT(acknowledged, ::testing::AllOf(::testing::Contains(0), ::testing::Each(0)));
}

TEST_F(RocePair, TheReadLimitOfALargerPeerIsCutToOurOwn) {
  Connect({.mrc = std::nullopt, .reads_in_flight = 128});
  for (int i = 0; i < 128; ++i) Post(IBV_WR_RDMA_READ, 64 << 10);
  ASSERT_TRUE(cluster.RunUntil([&] { return sender.send_cq->size() == 128; }));
  EXPECT_THAT(sender.TakeSendCompletions(), ::testing::Each(Status(IBV_WC_SUCCESS)));
}

TEST_F(RocePair, AReadGoesOnFromTheResponseThatWasLost) {
  Connect(kRoce);
  std::ranges::fill(remote.bytes, 7);
  Drop(8, roce::Operation::kReadResponseMiddle);
  Post(IBV_WR_RDMA_READ, 10 * 4096);
  cluster.RunFor(40 * kMicrosecond);
  EXPECT_THAT(sender.TakeSendCompletions(), ElementsAre(Status(IBV_WC_SUCCESS)));
  EXPECT_EQ(std::ranges::count(local.bytes, 7), 10 * 4096);
  EXPECT_EQ(b.counters[Counter::kTxRetransmits], 9);
}

TEST_F(RocePair, ALostNakIsRepeatedAndTheRequestsBeforeItSucceed) {
  Connect(kRoce);
  Drop(8, roce::Operation::kAck);
  Post(IBV_WR_RDMA_READ, 100'000);
  Post(IBV_WR_RDMA_WRITE, 8, 1);
  Post(IBV_WR_RDMA_WRITE, 8);
  cluster.RunFor(kMillisecond);
  EXPECT_THAT(sender.TakeSendCompletions(),
              ElementsAre(Status(IBV_WC_SUCCESS), Status(IBV_WC_REM_ACCESS_ERR),
                          Status(IBV_WC_WR_FLUSH_ERR)));
  EXPECT_EQ(receiver.qp->state(), IBV_QPS_ERR);
}

TEST_F(RocePair, ANakBehindALostResponseStillGivesItsError) {
  Connect(kRoce);
  Drop(8, roce::Operation::kReadResponseMiddle);
  Post(IBV_WR_RDMA_READ, 3 * 4096);
  Post(IBV_WR_RDMA_READ, 8, 1);
  cluster.RunFor(kMillisecond);
  EXPECT_THAT(sender.TakeSendCompletions(),
              ElementsAre(Status(IBV_WC_WR_FLUSH_ERR), Status(IBV_WC_REM_ACCESS_ERR)));
  EXPECT_LT(a.counters[Counter::kTxRetransmits], 5);
}

TEST_F(RocePair, RefusedChangesLeaveTheQpAsItWas) {
  Connect(kRoce);
  const auto code = [&](const ibv_qp_attr& change, int mask) {
    return b.nic.ModifyQp(*receiver.qp, change, mask).code();
  };
  EXPECT_EQ(code({.qp_access_flags = 0x7fff0000}, IBV_QP_ACCESS_FLAGS),
            absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(code({.cur_qp_state = IBV_QPS_INIT}, IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS),
            absl::StatusCode::kInvalidArgument);
  EXPECT_EQ(code({}, IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS), absl::StatusCode::kUnimplemented);
  Post(IBV_WR_RDMA_WRITE, 8);
  cluster.RunFor(kMillisecond);
  EXPECT_THAT(sender.TakeSendCompletions(), ElementsAre(Status(IBV_WC_SUCCESS)));
}

TEST_F(RocePair, ASendThatIsTooLongFailsAtBothEnds) {
  Connect(kRoce);
  PostReceive(1, 5000);
  Post(IBV_WR_SEND, 5001);
  cluster.RunFor(kMillisecond);
  EXPECT_THAT(sender.TakeSendCompletions(), ElementsAre(Status(IBV_WC_REM_INV_REQ_ERR)));
  EXPECT_THAT(receiver.TakeReceiveCompletions(), ElementsAre(Status(IBV_WC_LOC_LEN_ERR)));
}

TEST_F(RocePair, RnrRetriesAreCounted) {
  Connect({.mrc = std::nullopt, .rnr_retry = 3});
  Post(IBV_WR_SEND, 8);
  cluster.RunFor(kMillisecond);
  EXPECT_THAT(sender.TakeSendCompletions(), ElementsAre(Status(IBV_WC_RNR_RETRY_EXC_ERR)));
  EXPECT_EQ(b.counters[Counter::kTxNotReady], 4);
}

TEST_F(RocePair, ASilentPeerEndsTheQpAfterItsRetryTime) {
  Connect({.mrc = std::nullopt, .timeout = 10});
  b.nic.DestroyQp(*receiver.qp);
  Post(IBV_WR_RDMA_READ, 8);
  ASSERT_TRUE(cluster.RunUntil([&] { return sender.send_cq->size() == 1; }));
  EXPECT_THAT(sender.TakeSendCompletions(), ElementsAre(Status(IBV_WC_RETRY_EXC_ERR)));
  EXPECT_EQ(cluster.now(), 8 * (4096 << 10));
}

TEST_F(RocePair, UcLosesAWholeMessageAndGivesItsReceiveToTheNext) {
  Connect({.mrc = std::nullopt, .type = IBV_QPT_UC});
  Drop(0, roce::Operation::kSendMiddle);
  PostReceive(1, 20'000);
  PostReceive(2, 20'000);
  Post(IBV_WR_SEND, 20'000);
  Post(IBV_WR_SEND, 10'000);
  cluster.RunFor(kMillisecond);
  EXPECT_EQ(sender.TakeSendCompletions().size(), 2);
  EXPECT_THAT(receiver.TakeReceiveCompletions(),
              ElementsAre(AllOf(Field(&ibv_wc::wr_id, 1), Field(&ibv_wc::byte_len, 10'000))));
  EXPECT_EQ(b.counters[Counter::kTxAcks] + b.counters[Counter::kTxNaks], 0);
}

TEST(ManyQps, WaitingForATurnIsNotTakenForLoss) {
  for (const ConnectOptions& options : {kRoce, ConnectOptions()}) {
    Cluster cluster({.topology = {.planes = 1}});
    Host &a = cluster.AddHost(0), &b = cluster.AddHost(8);
    constexpr uint32_t kQps = 400, kSize = 200'000;
    const Buffer &source = a.Register(kSize), &target = b.Register(kSize);
    for (uint32_t i = 0; i < kQps; ++i) {
      Must(Cluster::Connect(a, b, options).first.Write(0, source, 0, target, 0, kSize));
    }
    ASSERT_TRUE(cluster.RunUntil([&] { return a.counters[Counter::kTxMessages] == kQps; },
                                 10 * kMillisecond));
    EXPECT_EQ(a.counters[Counter::kTxRetransmits], 0);
  }
}

TEST(ManyQps, AResendThatWaitsLongerThanTheRetryTimeForItsTurnFailsNothing) {
  for (ConnectOptions options : {kRoce, ConnectOptions()}) {
    Cluster cluster({.topology = {.planes = 1}, .link_gbps = 1, .impairments = {.loss = 0.01}});
    Host &a = cluster.AddHost(0), &b = cluster.AddHost(8);
    options.timeout = 8;  // 8 ms in all, where one round of turns takes several times that.
    constexpr uint32_t kQps = 400, kSize = 100'000;
    const Buffer &source = a.Register(kSize), &target = b.Register(kSize);
    for (uint32_t i = 0; i < kQps; ++i) {
      Must(Cluster::Connect(a, b, options).first.Write(0, source, 0, target, 0, kSize));
    }
    EXPECT_TRUE(cluster.RunUntil([&] { return a.counters[Counter::kTxMessages] == kQps; }))
        << Summary(a.counters);
  }
}

// As by Ctrl-Z or a debugger, with packets in flight that are lost or are answered meanwhile.
TEST(StoppedHosts, CarryOnHoweverLongThePause) {
  for (const ConnectOptions& options : {kRoce, ConnectOptions()}) {
    for (const Nanos pause : {kSecond, 70 * kSecond, 140 * kSecond}) {
      for (const double loss : {0.0, 1.0}) {
        Cluster cluster;
        Host &a = cluster.AddHost(0), &b = cluster.AddHost(8);
        End sender = Cluster::Connect(a, b, options).first;
        cluster.network().SetImpairments({.loss = loss});
        Must(sender.Write(0, a.Register(4 << 20), 0, b.Register(4 << 20), 0, 4 << 20));
        cluster.RunFor(20 * kMicrosecond);
        cluster.network().AdvanceTo(pause);
        cluster.network().SetImpairments({});
        EXPECT_TRUE(cluster.RunUntil([&] { return a.counters[Counter::kTxMessages] == 1; },
                                     10 * kMillisecond))
            << pause << " " << loss << " " << Summary(a.counters);
      }
    }
  }
}

TEST(Dcqcn, ANotificationCutsTheRateAndTimeRestoresIt) {
  roce::Dcqcn dcqcn(100);
  dcqcn.OnSend(4096, 0);
  EXPECT_EQ(dcqcn.next_send(), 0);
  dcqcn.OnNotification(0);
  EXPECT_EQ(dcqcn.gbps(), 50);
  for (int i = 0; i < 10; ++i) dcqcn.OnSend(5000, kMicrosecond);
  EXPECT_EQ(dcqcn.next_send(), 10 * 800);
  // Fast recovery halves the distance to the former rate in each period.
  dcqcn.OnSend(1, 2 * 55 * kMicrosecond);
  EXPECT_EQ(dcqcn.gbps(), 87.5);
  dcqcn.OnSend(1, kSecond);
  EXPECT_EQ(dcqcn.gbps(), 100);
  // After a quiet second the network is thought to be nearly clear, so the next cut is small.
  dcqcn.OnNotification(kSecond);
  EXPECT_GT(dcqcn.gbps(), 99);
}

TEST(Dcqcn, KeepsAnIncastOutOfTheSwitchQueue) {
  Cluster cluster({.topology = {.planes = 1},
                   .queue_bytes = 4 << 20,
                   .ecn_min = 0.01,
                   .ecn_max = 0.05,
                   .ecn_last_hop = true});
  Host& sink = cluster.AddHost(0);
  const Buffer& target = sink.Register(8 << 20);
  std::vector<End> senders;
  for (int host = 1; host <= 4; ++host) {
    senders.push_back(Cluster::Connect(cluster.AddHost(host), sink, kRoce).first);
    Must(senders.back().Write(0, senders.back().host->Register(8 << 20), 0, target, 0, 8 << 20));
  }
  ASSERT_TRUE(cluster.RunUntil([&] { return sink.counters[Counter::kRxMessages] == 4; }));
  // Four unchecked senders would overflow that queue within 120 µs.
  EXPECT_EQ(cluster.network().counters()[FabricCounter::kDropQueueFull], 0);
  for (const End& sender : senders) EXPECT_GT(sender.host->counters[Counter::kRxCnps], 0);
  EXPECT_LE(sink.counters[Counter::kTxCnps], 4 * (cluster.now() / (50 * kMicrosecond) + 1));
}

// The layouts of IBTA volume 1, §9.2 and §9.3, written out by hand.
TEST(RoceHeaders, HaveTheStandardLayout) {
  roce::Headers headers{.bth = {.qpn = 0x123456, .ack_request = true, .psn = 0xabcdef},
                        .qkey = 0x11111111,
                        .source_qpn = 0x222222,
                        .xrc_srq = 0x333333,
                        .address = 0x4444444444444445,
                        .rkey = 0x55555555,
                        .length = 0x66666666,
                        .swap_or_add = 0x7777777777777778,
                        .compare = 0x8888888888888889,
                        .syndrome = Syndrome::kRemoteAccessError,
                        .msn = 0x999999,
                        .original = 0xaaaaaaaaaaaaaaab,
                        .immediate = 0xbbbbbbbc};
  const std::string reth = "44444444444444455555555566666666";
  for (const auto& [opcode, after_bth] : std::vector<std::pair<uint8_t, std::string>>{
           {0x01, ""},
           {0x05, "bbbbbbbc"},
           {0x0b, reth + "bbbbbbbc"},
           {0x0c, reth},
           {0x0e, ""},
           {0x11, "62999999"},
           {0x12, "62999999aaaaaaaaaaaaaaab"},
           {0x13, "44444444444444455555555577777777777777788888888888888889"},
           {0x17, "bbbbbbbc"},
           {0x1d, reth},
           {0x26, reth},
           {0x65, "1111111100222222bbbbbbbc"},
           {0x81, std::string(32, '0')},
           {0xaa, "00333333" + reth},
           {0xb0, "62999999"}}) {
    headers.bth.opcode = roce::Opcode{opcode};
    std::string bytes(headers.size(), '\xff');
    headers.Write(reinterpret_cast<uint8_t*>(bytes.data()));
    EXPECT_EQ(absl::BytesToHexString(bytes),
              absl::StrCat(absl::Hex(opcode, absl::kZeroPad2),
                           opcode == 0x81 ? "00ffff40" : "00ffff00", "12345680abcdef", after_bth));
  }
}

// Frames that pass the ICRC but hold anything at all must change nothing outside the one region
// that peers may write. The sanitizers watch the rest.
TEST(HostileFrames, ChangeNoByteThatWasNotGranted) {
  ForEachSeed(150, [](uint64_t seed) {
    Random random(seed);
    Cluster cluster({}, seed);
    Host &a = cluster.AddHost(0), &b = cluster.AddHost(8);
    const bool is_mrc = random.Chance(0.5);
    auto [sender, receiver] = Cluster::Connect(a, b, is_mrc ? ConnectOptions() : kRoce);
    constexpr uint32_t kGranted = 40'000;
    Data arena(3 * kGranted);
    const uint32_t key = Must(b.nic.memory().Add(
        {.data = &arena[kGranted],
         .length = kGranted,
         .access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC}));
    Buffer& source = a.Register(kGranted);
    std::ranges::fill(source.bytes, 0xee);

    cluster.network().SetTap([&](int, int, std::span<uint8_t> frame) {
      Envelope envelope;
      if (ParseEnvelope(frame, envelope) != ParseResult::kOk || !random.Chance(0.1)) return true;
      const std::span<uint8_t> transport = frame.last(envelope.udp_payload.size());
      transport[random.Below(std::min<size_t>(transport.size(), 48))] ^= 1 << random.Below(8);
      uint8_t* icrc = transport.last(kIcrcSize).data();
      StoreIcrc(icrc, Icrc({envelope.ip, icrc}));
      return true;
    });
    for (int i = 0; i < 30; ++i) {
      ibv_sge piece{source.address(), random.Below(kGranted), source.key};
      Must(a.nic.PostSend(*sender.qp, {.sg_list = &piece,
                                       .num_sge = 1,
                                       .opcode = IBV_WR_RDMA_WRITE,
                                       .wr = {.rdma = {kGranted - piece.length, key}}}));
    }
    ASSERT_TRUE(cluster.RunUntil([qp = sender.qp] { return qp->unfinished_sends() == 0; }));
    EXPECT_EQ(Part(arena, 0, kGranted), Data(kGranted));
    EXPECT_EQ(Part(arena, 2 * kGranted, kGranted), Data(kGranted));
  });
}

}  // namespace
}  // namespace spraynic::testing
