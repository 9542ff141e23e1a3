// UET between whole NICs in virtual time: congestion, paths, RC's rules, and hostile frames.
#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "lib/uet/engine.h"
#include "tests/nic/cluster.h"
#include "tests/nic/random_faults.h"
#include "tests/support/seeds.h"
#include "tests/support/status.h"
#include "tests/uet/frame.h"

namespace spraynic::uet {
namespace {

using testing::Buffer, testing::Cluster, testing::End, testing::Host, testing::Must, testing::Pick;
using Statuses = std::vector<ibv_wc_status>;

constexpr testing::ConnectOptions kUet{.mrc = std::nullopt};
constexpr uint32_t kMebibyte = 1 << 20;
constexpr int kFarHost = 8;  // On the second leaf.

Statuses StatusesAt(const End& end) {
  Statuses statuses;
  for (const ibv_wc& completion : end.TakeSendCompletions()) statuses.push_back(completion.status);
  return statuses;
}

void Post(const End& end, ibv_wr_opcode opcode, ibv_sge local, uint64_t address, uint32_t key) {
  ibv_send_wr request{
      .sg_list = &local, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED};
  if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    request.wr.atomic = {address, 1, 2, key};
  } else {
    request.wr.rdma = {address, key};
  }
  Must(end.host->nic.PostSend(*end.qp, request));
}

TEST(Incast, EachCongestionControlSharesTheLinkAndSoonStopsTheTrimming) {
  constexpr int kSenders = 12;
  constexpr uint32_t kSize = 2 * kMebibyte;
  constexpr double kIdealTime = 8.0 * kSenders * kSize / 96;  // 96 of 100 Gb/s are payload.
  for (const Congestion congestion : {Congestion::kNscc, Congestion::kRccc, Congestion::kBoth}) {
    SCOPED_TRACE(static_cast<int>(congestion));
    Cluster cluster({.topology = {.planes = 1}, .ecn_last_hop = congestion == Congestion::kNscc}, 1,
                    Transport::kUet);
    const NicConfig config{.uet = {.congestion = congestion}};
    Host& receiver = cluster.AddHost(0, config);
    const Buffer& target = receiver.Register(kSize);
    std::vector<End> senders;
    for (int i = 0; i < kSenders; ++i) {
      Host& host = cluster.AddHost(kFarHost + i, config);
      senders.push_back(Cluster::Connect(host, receiver, kUet).first);
      Must(senders.back().Write(0, host.Register(kSize), 0, target, 0, kSize));
    }
    const auto done = [](const End& end) { return end.send_cq->size() != 0; };
    cluster.RunFor(200 * kMicrosecond);
    const uint64_t trimmed_at_first = receiver.counters[Counter::kRxTrimmed];
    ASSERT_TRUE(cluster.RunUntil([&] { return std::ranges::any_of(senders, done); }));
    const Nanos first = cluster.now();
    ASSERT_TRUE(cluster.RunUntil([&] { return std::ranges::all_of(senders, done); }));
    // Windows alone share less evenly than credits: over seeds, the first ends at 0.68 to 0.91.
    EXPECT_GT(first, (congestion == Congestion::kNscc ? 0.65 : 0.8) * kIdealTime);
    EXPECT_LT(cluster.now(), 1.05 * kIdealTime);
    EXPECT_GT(trimmed_at_first, 0);
    EXPECT_LT(receiver.counters[Counter::kRxTrimmed] - trimmed_at_first,
              0.02 * receiver.counters[Counter::kRxDataPackets]);
    EXPECT_EQ(receiver.counters[Counter::kTxCredits] != 0, congestion != Congestion::kNscc);
    for (const End& end : senders) EXPECT_EQ(StatusesAt(end), Statuses{IBV_WC_SUCCESS});
  }
}

enum class Trouble : uint8_t { kDead, kCongested };

// One EV in eight, that of the first packet among them, meets trouble. Returns their share of the
// data packets once the sender has had time to learn.
double ShareOfBadPaths(Config config, Trouble trouble) {
  constexpr uint32_t kSize = 8 * kMebibyte;
  constexpr int kPacketsToLearn = 600;
  config.ev_mode = EvMode::kUdpPort;
  Cluster cluster({.topology = {.planes = 1}}, 1, Transport::kUet);
  Host& a = cluster.AddHost(0, {.uet = config});
  Host& b = cluster.AddHost(kFarHost, {.uet = config});
  const End sender = Cluster::Connect(a, b, kUet).first;
  std::optional<uint32_t> bad_path;
  int packets = 0, bad_packets = 0;
  cluster.network().SetTap([&](int host, int, std::span<uint8_t> bytes) {
    if (host != 0) return true;
    const Frame frame = Decode(bytes);
    const uint32_t path = ev_layout::SlotOf(frame.ev) % 8;
    bad_path = bad_path.value_or(path);
    if (frame.request && ++packets > kPacketsToLearn && path == bad_path) ++bad_packets;
    if (path != bad_path) return true;
    bytes[ethernet::kSize + ipv4::kTos] |= ecn::kCongested;
    ipv4::RepairChecksum(&bytes[ethernet::kSize]);
    return trouble != Trouble::kDead;
  });
  Must(sender.Write(0, a.Register(kSize), 0, b.Register(kSize), 0, kSize));
  cluster.RunUntil([&] { return sender.send_cq->size() != 0; });
  EXPECT_EQ(StatusesAt(sender), Statuses{IBV_WC_SUCCESS});
  return static_cast<double>(bad_packets) / (packets - kPacketsToLearn);
}

TEST(Paths, EverySelectorButTheObliviousOneLeavesADeadPath) {
  EXPECT_NEAR(ShareOfBadPaths({.spraying = Spraying::kOblivious}, Trouble::kDead), 0.125, 0.01);
  for (const Spraying spraying : {Spraying::kBitmap, Spraying::kReps, Spraying::kMixed}) {
    EXPECT_LT(ShareOfBadPaths({.spraying = spraying}, Trouble::kDead), 0.005);
  }
  EXPECT_EQ(ShareOfBadPaths({.ordered_delivery = Delivery::kRod}, Trouble::kDead), 0);
}

TEST(Paths, RodLeavesAPathOnWhichOnlyTheAcksAreLost) {
  constexpr uint32_t kSize = 8 * kMebibyte;
  const Config config{.ordered_delivery = Delivery::kRod, .ev_mode = EvMode::kUdpPort};
  Cluster cluster({.topology = {.planes = 1}}, 1, Transport::kUet);
  Host& a = cluster.AddHost(0, {.uet = config});
  Host& b = cluster.AddHost(kFarHost, {.uet = config});
  const End sender = Cluster::Connect(a, b, kUet).first;
  std::optional<uint16_t> bad_ev;
  uint32_t bytes_on_it = 0;
  cluster.network().SetTap([&](int host, int, std::span<uint8_t> bytes) {
    const Frame frame = Decode(bytes);
    bad_ev = bad_ev.value_or(frame.ev);
    if (frame.ev == bad_ev) bytes_on_it += frame.payload.size();
    return host == 0 || frame.ev != bad_ev;
  });
  Must(sender.Write(0, a.Register(kSize), 0, b.Register(kSize), 0, kSize));
  cluster.RunUntil([&] { return sender.send_cq->size() != 0; });
  EXPECT_EQ(StatusesAt(sender), Statuses{IBV_WC_SUCCESS});
  EXPECT_LT(bytes_on_it, kSize / 8);
}

TEST(DeadPeer, QpsBehindItsFullWindowFailTogetherAndNoneBeforeItsTime) {
  const Nanos retry_time = RetryPolicy::ForRc(kUet.timeout, 7, 0).patience;
  for (const Congestion congestion : {Congestion::kNscc, Congestion::kRccc, Congestion::kBoth}) {
    for (const Nanos lifetime : {Nanos{0}, 100 * kMicrosecond}) {
      SCOPED_TRACE(static_cast<int>(congestion) + lifetime);
      Cluster cluster({}, 1, Transport::kUet);
      Host& a = cluster.AddHost(0, {.uet = {.congestion = congestion}});
      Host& b = cluster.AddHost(kFarHost, {.uet = {.congestion = congestion}});
      const Buffer &from = a.Register(4 * kMebibyte), &to = b.Register(4 * kMebibyte);
      std::vector<End> ends;
      const auto write = [&] {
        ends.push_back(Cluster::Connect(a, b, kUet).first);
        Must(ends.back().Write(0, from, 0, to, 0, 4 * kMebibyte));
      };
      const auto ended = [&] {
        return std::ranges::count_if(ends, [](const End& end) { return end.send_cq->size() != 0; });
      };
      for (int i = 0; i < 40; ++i) write();
      if (lifetime != 0) cluster.RunFor(lifetime);
      cluster.network().SetImpairments({.loss = 1});
      cluster.RunFor(retry_time * 9 / 10);
      EXPECT_EQ(ended(), 0);
      write();
      cluster.RunFor(retry_time / 2);
      EXPECT_EQ(ended(), 40);
      cluster.RunFor(retry_time);
      for (const End& end : ends) ASSERT_EQ(StatusesAt(end), Statuses{IBV_WC_RETRY_EXC_ERR});
    }
  }
}

TEST(Paths, EverySelectorButTheObliviousOneSendsLessOnACongestedPath) {
  EXPECT_NEAR(ShareOfBadPaths({.spraying = Spraying::kOblivious}, Trouble::kCongested), 0.125,
              0.01);
  for (const Spraying spraying : {Spraying::kBitmap, Spraying::kReps, Spraying::kMixed}) {
    EXPECT_LT(ShareOfBadPaths({.spraying = spraying}, Trouble::kCongested), 0.11);
  }
  EXPECT_EQ(ShareOfBadPaths({.ordered_delivery = Delivery::kRod}, Trouble::kCongested), 0);
}

class RcRules : public ::testing::Test {
 protected:
  void Post(ibv_wr_opcode opcode, uint32_t size, uint32_t lkey_error = 0, uint32_t rkey_error = 0) {
    uet::Post(ends.first, opcode, {local.address(), size, local.key ^ lkey_error}, remote.address(),
              remote.key ^ rkey_error);
  }
  Statuses Outcome() {
    cluster.RunFor(kMillisecond);
    return StatusesAt(ends.first);
  }

  Cluster cluster{{}, 1, Transport::kUet};
  Host& a = cluster.AddHost(0);
  Host& b = cluster.AddHost(kFarHost);
  Buffer& local = a.Register(4 * kMebibyte);
  Buffer& remote = b.Register(4 * kMebibyte);
  std::pair<End, End> ends = Cluster::Connect(a, b, kUet);
};

TEST_F(RcRules, ALocalOperationSendsNothingAndLaterRequestsGoOn) {
  ibv_mw window{.rkey = Must(a.nic.memory().AddWindow(0, IBV_MW_TYPE_2)), .type = IBV_MW_TYPE_2};
  ibv_send_wr invalidate{.opcode = IBV_WR_LOCAL_INV, .send_flags = IBV_SEND_SIGNALED};
  invalidate.invalidate_rkey = window.rkey;
  const uint32_t region = Must(
      a.nic.memory().Add({.data = local.bytes.data(), .length = 8, .access = IBV_ACCESS_MW_BIND}));
  ASSERT_TRUE(a.nic.memory().Bind({0, 8, window.rkey, region, IBV_ACCESS_REMOTE_READ}, 0,
                                  ends.first.qp->qpn()));
  Post(IBV_WR_RDMA_WRITE, 8);
  Must(a.nic.PostSend(*ends.first.qp, invalidate));
  Post(IBV_WR_RDMA_WRITE, 8);
  EXPECT_EQ(Outcome(), Statuses(3, IBV_WC_SUCCESS));
  EXPECT_EQ(a.counters[Counter::kTxDataPackets], 2);
}

TEST_F(RcRules, ABadLocalKeyDoesNotFailAnEarlierSendThatWaitsForAReceive) {
  Post(IBV_WR_SEND, 0);
  Post(IBV_WR_RDMA_WRITE, 8, 1);
  EXPECT_EQ(Outcome(), Statuses{});
  Must(ends.second.qp->PostReceive({}));
  EXPECT_EQ(Outcome(), (Statuses{IBV_WC_SUCCESS, IBV_WC_LOC_PROT_ERR}));
}

TEST_F(RcRules, ABadRemoteKeyDoesNotFailAnEarlierRead) {
  std::ranges::fill(remote.bytes, 7);
  Post(IBV_WR_RDMA_READ, remote.bytes.size());
  Post(IBV_WR_RDMA_WRITE, 8, 0, 1);
  Post(IBV_WR_RDMA_WRITE, 8);
  EXPECT_EQ(Outcome(), (Statuses{IBV_WC_SUCCESS, IBV_WC_REM_ACCESS_ERR, IBV_WC_WR_FLUSH_ERR}));
  EXPECT_EQ(std::ranges::count(local.bytes, 7), local.bytes.size());
  EXPECT_TRUE(local.bytes == remote.bytes);
  EXPECT_EQ(ends.second.qp->state(), IBV_QPS_ERR);
}

// Memory of which only the middle third may be written, although a second key covers all of it.
class GuardedMemory {
 public:
  static constexpr uint32_t kThird = 8192;
  static constexpr uint8_t kGuard = 0xa5;

  explicit GuardedMemory(Host& host) : bytes_(3 * kThird, kGuard) {
    std::fill_n(&bytes_[kThird], kThird, 1);
    MemoryTable& memory = host.nic.memory();
    key_ = Must(memory.Add({.data = &bytes_[kThird],
                            .length = kThird,
                            .iova = kThird,
                            .access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                      IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC}));
    read_key_ = Must(memory.Add(
        {.data = bytes_.data(), .length = bytes_.size(), .access = IBV_ACCESS_REMOTE_READ}));
  }

  uint32_t key() const { return key_; }
  uint32_t read_key() const { return read_key_; }
  // A range at either edge, so that the least slip leaves it.
  ibv_sge Piece(Random& random, uint32_t size) const {
    return {random.Chance(0.5) ? kThird : 2 * kThird - size, size, key_};
  }
  bool GuardsAreIntact() const {
    const std::span all(bytes_);
    return std::ranges::count(all.first(kThird), kGuard) == kThird &&
           std::ranges::count(all.last(kThird), kGuard) == kThird;
  }

 private:
  ByteString bytes_;
  uint32_t key_;
  uint32_t read_key_;
};

// Changes a few bytes of the PDS and SES headers, mostly by little, and repairs the CRC.
void Mutate(Random& random, std::span<uint8_t> frame) {
  Envelope envelope;
  ParseEnvelope(frame, envelope);
  const std::span body = frame.last(envelope.udp_payload.size());
  for (int count = Pick(random, {1, 1, 2, 6}); count > 0; --count) {
    uint8_t& byte = body[random.Below(std::min<uint32_t>(body.size(), Pick(random, {2, 16, 64})))];
    byte = Pick<uint32_t>(
        random, {byte ^ 1U << random.Below(8), byte + 1U, byte - 1U, 0, 255, random.Below(256)});
  }
  RepairCrc(frame);
}

void PostAnything(Random& random, const End& end, const GuardedMemory& own,
                  const GuardedMemory& other) {
  ibv_sge receive = own.Piece(random, Pick(random, {8U, 5000U, 5000U, 5000U}));
  Must(end.qp->PostReceive({.sg_list = &receive, .num_sge = 1}));
  const ibv_wr_opcode opcode =
      Pick(random, {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_READ,
                    IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP});
  const uint32_t size = opcode >= IBV_WR_ATOMIC_CMP_AND_SWP ? 8 : Pick(random, {0, 8, 600, 5000});
  const bool anywhere = opcode == IBV_WR_RDMA_READ && random.Chance(0.5);
  Post(end, opcode, own.Piece(random, size), anywhere ? 0 : other.Piece(random, size).addr,
       anywhere ? other.read_key() : other.key());
}

TEST(HostileFrames, ChangeNoByteOutsideAGrantAndLeaveNothingHanging) {
  constexpr int kPairs = 12, kRequests = 8;
  uint64_t refused = 0, succeeded = 0, runs = 0;
  testing::ForEachSeed(60, [&](uint64_t seed) {
    Random random(seed);
    Cluster cluster({.topology = {.planes = 2}, .impairments = {.reorder = 0.2, .duplicate = 0.05}},
                    seed, Transport::kUet);
    NicConfig config{.uet = testing::RandomUetConfig(random)};
    config.uet.ev_mode = EvMode::kUdpPort;
    Host& a = cluster.AddHost(0, config);
    Host& b = cluster.AddHost(kFarHost, config);
    const GuardedMemory at_a(a), at_b(b);
    const double chance = Pick(random, {0.02, 0.1, 0.4});
    cluster.network().SetTap([&](int, int, std::span<uint8_t> frame) {
      if (random.Chance(chance)) Mutate(random, frame);
      return true;
    });
    std::vector<End> ends;
    for (int pair = 0; pair < kPairs; ++pair) {
      const auto [x, y] = Cluster::Connect(
          a, b, {.mrc = std::nullopt, .mtu = IBV_MTU_512, .depth = kRequests, .rnr_retry = 3});
      for (int i = 0; i < kRequests; ++i) {
        PostAnything(random, x, at_a, at_b);
        PostAnything(random, y, at_b, at_a);
      }
      ends.insert(ends.end(), {x, y});
      cluster.RunFor(Pick(random, {0, 30, 300}) * kMicrosecond);
    }
    cluster.RunFor(kMillisecond);
    cluster.network().SetTap(nullptr);
    cluster.RunFor(kPairs * kOrphanTime);

    EXPECT_TRUE(at_a.GuardsAreIntact() && at_b.GuardsAreIntact());
    for (const End& end : ends) {
      const Statuses statuses = StatusesAt(end);
      EXPECT_EQ(statuses.size(), kRequests);
      succeeded += std::ranges::count(statuses, IBV_WC_SUCCESS);
    }
    for (Host* host : {&a, &b}) {
      EXPECT_EQ(host->counters[Counter::kDropBadCrc], 0);
      EXPECT_EQ(host->nic.uet().pdcs().size(), 0) << testing::Summary(host->counters);
      EXPECT_EQ(host->nic.deadline(), kNever);
      refused += host->counters[Counter::kAccessErrors];
    }
    ++runs;
  });
  if (runs < 60) return;
  EXPECT_GT(refused, 0);
  EXPECT_GT(succeeded, runs * kPairs);
}

}  // namespace
}  // namespace spraynic::uet
