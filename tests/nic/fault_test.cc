// Seeded runs over random mixes of faults. Each byte must land once and in RC order, and each
// request must complete once.
#include <endian.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <vector>

#include "lib/transport/verbs_rules.h"
#include "tests/nic/cluster.h"
#include "tests/nic/random_faults.h"
#include "tests/nic/saboteur.h"
#include "tests/support/seeds.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

constexpr uint32_t kBufferSize = 96 << 10;

// One direction of one QP: random overlapping writes, and a model of the memory they go to.
class Stream {
 public:
  Stream(End sender, End receiver, const ConnectOptions& options, uint64_t seed)
      : sender_(sender),
        receiver_(receiver),
        ordered_(options.mrc->rc_ordering),
        first_psn_(options.first_psn),
        source_(sender.host->Register(kBufferSize)),
        // Without RC ordering, overlapping writes have no defined result.
        target_(receiver.host->Register(ordered_ ? kBufferSize : 32 * kBufferSize)),
        model_(target_.bytes),
        random_(seed) {
    FillRandomly(source_.bytes, random_);
    Plan(BytesOf(options.mtu));
  }

  uint64_t total_bytes() const { return total_bytes_; }
  bool done() const { return completed_ == messages_.size(); }

  void Step() {
    while (posted_ < messages_.size() && posted_ - completed_ < 200) Post(messages_[posted_++]);
    CheckMemory();
    CheckCompletions();
  }

  void CheckEnd() const {
    EXPECT_EQ(landed_, messages_.size());
    EXPECT_EQ(received_, immediates_.size());
    EXPECT_TRUE(target_.bytes == model_);
  }

 private:
  struct Message {
    uint32_t from, to, size;
    uint32_t packets_so_far;  // This message's included.
    bool immediate, signaled;
  };

  void Plan(uint32_t mtu) {
    uint32_t packets = 0, size = 8;
    const double repetition = Pick(random_, {0.0, 0.85});
    for (uint32_t count = 1 + random_.Below(Pick(random_, {8, 30, 120})); count > 0; --count) {
      if (!random_.Chance(repetition))
        size = Pick(random_, {0U, 1U, 8U, random_.Below(256), mtu - 1, mtu, mtu + 1,
                              random_.Below(8 * mtu), random_.Below(kBufferSize)});
      if (!ordered_ && total_bytes_ + size >= model_.size()) break;
      packets += std::max(1U, (size + mtu - 1) / mtu);
      messages_.push_back({.from = random_.Below(kBufferSize - size),
                           .to = ordered_ ? random_.Below(kBufferSize - size) : total_bytes_,
                           .size = size,
                           .packets_so_far = packets,
                           .immediate = random_.Chance(0.3),
                           .signaled = random_.Chance(0.7)});
      total_bytes_ += size;
    }
    messages_.back().signaled = true;
  }

  void Post(const Message& message) {
    const uint32_t id = posted_ - 1;
    if (message.immediate) {
      immediates_.push_back(id);
      Must(receiver_.qp->PostReceive({.wr_id = id}));
    }
    const uint32_t cut = random_.Chance(0.3) ? random_.Below(message.size + 1) : message.size;
    std::array<ibv_sge, 2> segments = {
        {{source_.address(message.from), cut, source_.key},
         {source_.address(message.from + cut), message.size - cut, source_.key}}};
    const bool is_inline = message.size <= 256 && random_.Chance(0.5);
    Must(sender_.host->nic.PostSend(
        *sender_.qp, {.wr_id = id,
                      .sg_list = segments.data(),
                      .num_sge = cut == message.size ? 1 : 2,
                      .opcode = message.immediate ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE,
                      .send_flags = (message.signaled ? unsigned{IBV_SEND_SIGNALED} : 0) |
                                    (is_inline ? unsigned{IBV_SEND_INLINE} : 0),
                      .imm_data = htobe32(id),
                      .wr = {.rdma = {target_.address(message.to), target_.key}}}));
  }

  // Memory shows every message that has arrived whole. Under RC ordering it shows nothing of those
  // after the next, and of the next, not its last byte.
  void CheckMemory() {
    const uint64_t placed = receiver_.host->counters[Counter::kRxDataPackets];
    if (std::exchange(placed_, placed) == placed) return;
    const uint32_t arrived = receiver_.qp->mrc()->responder().tracker().expected() - first_psn_;
    for (; landed_ < messages_.size() && messages_[landed_].packets_so_far <= arrived; ++landed_) {
      const Message& message = messages_[landed_];
      std::copy_n(&source_.bytes[message.from], message.size, &model_[message.to]);
      if (!ordered_) ExpectSame(message.to, message.to + message.size);
    }
    if (!ordered_ || landed_ == messages_.size()) return;
    const Message& next = messages_[landed_];
    ExpectSame(0, next.to);
    ExpectSame(next.to + std::max(next.size, 1U) - 1, model_.size());
  }

  void ExpectSame(size_t begin, size_t end) const {
    EXPECT_EQ(std::memcmp(&model_[begin], &target_.bytes[begin], end - begin), 0)
        << "bytes " << begin << " to " << end << " after " << landed_ << " messages";
  }

  void CheckCompletions() {
    for (const ibv_wc& completion : sender_.TakeSendCompletions()) {
      while (completed_ < posted_ && !messages_[completed_].signaled) ++completed_;
      ASSERT_EQ(completion.status, IBV_WC_SUCCESS);
      ASSERT_EQ(completion.wr_id, completed_++);
      ASSERT_LT(completion.wr_id, landed_);
    }
    for (const ibv_wc& completion : receiver_.TakeReceiveCompletions()) {
      ASSERT_EQ(completion.status, IBV_WC_SUCCESS);
      ASSERT_LT(received_, immediates_.size());
      ASSERT_EQ(completion.wr_id, immediates_[received_++]);
      ASSERT_EQ(be32toh(completion.imm_data), completion.wr_id);
      ASSERT_EQ(completion.byte_len, messages_[completion.wr_id].size);
      ASSERT_LT(completion.wr_id, landed_);
    }
  }

  End sender_;
  End receiver_;
  bool ordered_;
  Psn first_psn_;
  Buffer& source_;
  Buffer& target_;
  std::vector<uint8_t> model_;
  Random random_;
  std::vector<Message> messages_;
  std::vector<uint32_t> immediates_;
  uint32_t total_bytes_ = 0;
  uint64_t placed_ = 0;
  size_t posted_ = 0, landed_ = 0, completed_ = 0, received_ = 0;
};

ConnectOptions RandomConnection(Random& random) {
  const mrc::Capabilities capabilities{.mpr = Pick<uint8_t>(random, {1, 3, 8}),
                                       .max_immediates = Pick<uint16_t>(random, {1, 4, 128}),
                                       .dynamic_mpr = random.Chance(0.7),
                                       .trim_nacks = random.Chance(0.8),
                                       .service_time = random.Chance(0.7)};
  return {
      .mrc = mrc::ConnectionConfig{.local = capabilities,
                                   .peer = capabilities,
                                   .ev_mode = Pick(random, {EvMode::kUdpPort, EvMode::kStructured,
                                                            EvMode::kSrv6, EvMode::kSrv6Srh}),
                                   .ev_count = Pick(random, {100U, 256U}),
                                   .rc_ordering = random.Chance(0.75),
                                   .timestamps = random.Chance(0.3),
                                   .flow_control = random.Chance(0.7)},
      .mtu = Pick(random, {IBV_MTU_256, IBV_MTU_1024, IBV_MTU_4096}),
      .gid_index = Pick<uint8_t>(random, {0, 1}),
      .first_psn = RandomFirstPsn(random)};
}

void RunOneMix(uint64_t seed, std::array<uint64_t, kCounterCount>& totals) {
  Random random(seed);
  Cluster cluster(RandomFabric(random), seed);
  const NicConfig config{.reorder_memory = Pick<size_t>(random, {40 << 10, 64 << 20, 64 << 20})};
  std::vector<Host*> hosts;
  for (const int number : {0, 1, 4, 7}) hosts.push_back(&cluster.AddHost(number, config));

  // Every QP has one end on the first host, for incast; one may have both there.
  std::deque<Stream> streams;
  for (uint32_t count = 1 + random.Below(4); count > 0; --count) {
    const ConnectOptions options = RandomConnection(random);
    const auto [a, b] = Cluster::Connect(*hosts[random.Below(hosts.size())], *hosts[0], options);
    streams.emplace_back(a, b, options, random.Next());
    if (random.Chance(0.4)) streams.emplace_back(b, a, options, random.Next());
  }

  Saboteur saboteur(cluster, true, random.Next());
  ASSERT_TRUE(cluster.RunUntil([&] {
    saboteur.Step();
    for (Stream& stream : streams) stream.Step();
    return ::testing::Test::HasFailure() || std::ranges::all_of(streams, &Stream::done);
  })) << Summary(hosts[0]->counters);
  // Late duplicates must change nothing.
  cluster.RunFor(20 * kMillisecond);

  uint64_t bytes = 0;
  for (Stream& stream : streams) {
    stream.Step();
    stream.CheckEnd();
    bytes += stream.total_bytes();
  }
  for (const Host* host : hosts) {
    bytes -= host->counters[Counter::kRxPayloadBytes];
    EXPECT_EQ(host->counters[Counter::kQpErrors], 0) << Summary(host->counters);
    for (size_t i = 0; i < kCounterCount; ++i) {
      const bool excused = static_cast<Counter>(i) == Counter::kTimeouts && saboteur.has_held_up();
      totals[i] += excused ? 0 : host->counters.all[i].value();
    }
  }
  EXPECT_EQ(bytes, 0) << "a byte was placed twice, or never";
}

TEST(MrcFaultMixes, EachByteLandsOnceInOrderAndEachRequestCompletesOnce) {
  std::array<uint64_t, kCounterCount> totals{};
  uint64_t runs = 0;
  ForEachSeed(400, [&](uint64_t seed) {
    RunOneMix(seed, totals);
    ++runs;
  });
  if (runs < 100) return;
  // Probes find nearly every loss long before the retry timer would.
  EXPECT_LT(totals[static_cast<size_t>(Counter::kTimeouts)], runs / 50);
  // The mixes are worth something only if they reach these paths.
  for (const Counter counter :
       {Counter::kRxHeld, Counter::kRxDuplicates, Counter::kRxEcnMarked, Counter::kRxTrimmed,
        Counter::kDropBadIcrc, Counter::kDropNoBuffer, Counter::kLossesInferred,
        Counter::kSpuriousLosses, Counter::kEvsRetired, Counter::kEvsRestored,
        Counter::kRxEndpointRequests}) {
    EXPECT_GT(totals[static_cast<size_t>(counter)], 0) << CounterName(counter);
  }
}

TEST(Cluster, TheSameSeedGivesTheSameRun) {
  ForEachSeed(5, [](uint64_t seed) {
    std::array<uint64_t, kCounterCount> first{}, second{};
    RunOneMix(seed, first);
    RunOneMix(seed, second);
    EXPECT_EQ(first, second);
  });
}

}  // namespace
}  // namespace spraynic::testing
