// When posted requests leave, with no helper thread to send the rest, and how a poll waits.
#include "lib/runtime/device.h"

#include <gtest/gtest.h>

#include "lib/base/clock.h"
#include "lib/runtime/crowding.h"
#include "lib/runtime/waking.h"
#include "tests/support/scripted_driver.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

// A QP whose peer never answers.
class Posting : public ::testing::Test {
 protected:
  static constexpr uint32_t kSize = 8;

  Posting() {
    const Device::Access nic = device_.Lock();
    key_ = Must(nic->memory().Add({.data = data_.data(), .length = data_.size()}));
    qp_ = Connect(*nic);
  }

  QueuePair* Connect(Nic& nic) {
    QueuePair* qp =
        Must(nic.CreateQp({.send_cq = &cq_, .receive_cq = &cq_, .capacity = {256, 1, 2, 1}}));
    ibv_qp_attr change{.qp_state = IBV_QPS_INIT,
                       .path_mtu = IBV_MTU_1024,
                       .ah_attr = {.is_global = 1},
                       .port_num = 1};
    StoreRaw(change.ah_attr.grh.dgid.raw, AddressOf(2, false));
    Must(nic.ModifyQp(*qp, change,
                      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    change.qp_state = IBV_QPS_RTR;
    Must(nic.ModifyQp(*qp, change,
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    change.qp_state = IBV_QPS_RTS;
    Must(nic.ModifyQp(*qp, change,
                      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                          IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
    return qp;
  }

  // Returns how many of all so far have been sent.
  uint64_t Post(int count, unsigned flags, int pieces = 1) {
    std::array<ibv_sge, 2> segments = {{{0, kSize, key_}, {0, 0, key_}}};
    for (; count != 0; --count) {
      Must(device_.PostSend(
          *qp_, {.sg_list = segments.data(), .num_sge = pieces, .send_flags = flags}, nullptr));
    }
    return counters_[Counter::kTxPayloadBytes] / kSize;
  }

  std::unique_ptr<Driver> MakeDriver() const {
    auto driver = std::make_unique<ScriptedDriver>(1, kMicrosecond, ports_, ports_);
    driver->on_sent = [](const std::vector<uint8_t>&, uint8_t, Nanos) {};
    return driver;
  }

  const PortMask ports_ = 1;
  std::array<uint8_t, kSize> data_{};
  Counters counters_;
  CompletionQueue cq_{256};
  Device device_{
      MakeDriver(),
      {.transport = Transport::kRoce, .key_source = [key = 0U]() mutable { return key += 0x100; }},
      counters_,
      std::nullopt,
      Device::Helper::kNone};
  uint32_t key_ = 0;
  QueuePair* qp_ = nullptr;
};

TEST_F(Posting, ABusyQueueSendsInBurstsAndAtEachPoll) {
  EXPECT_EQ(Post(8, IBV_SEND_SIGNALED), 8);
  EXPECT_EQ(Post(31, IBV_SEND_SIGNALED), 8);
  EXPECT_EQ(Post(3, IBV_SEND_SIGNALED), 40);
  ibv_wc completion;
  EXPECT_EQ(device_.PollCq(cq_, {&completion, 1}), 0);
  EXPECT_EQ(Post(0, 0), 42);
}

TEST_F(Posting, ARequestThatAsksForARareCompletionIsNotHeld) {
  EXPECT_EQ(Post(20, 0), 8);
  EXPECT_EQ(Post(1, IBV_SEND_SIGNALED), 21);
  EXPECT_EQ(Post(3, 0), 21);
  EXPECT_EQ(Post(1, IBV_SEND_SIGNALED), 21);
  EXPECT_EQ(Post(20, 0, 2), 21);
  EXPECT_EQ(Post(1, IBV_SEND_SIGNALED, 2), 46);
}

TEST_F(Posting, NorIsOneThatEndsAList) {
  EXPECT_EQ(Post(10, IBV_SEND_SIGNALED), 8);
  ibv_sge segment{0, kSize, key_};
  std::array<ibv_send_wr, 18> list;
  for (size_t i = 0; i < list.size(); ++i)
    list[i] = {.next = list.data() + i + 1, .sg_list = &segment, .num_sge = 1};
  list.back().next = nullptr;
  list.back().send_flags = IBV_SEND_SIGNALED;
  Must(device_.PostSend(*qp_, list[0], nullptr));
  EXPECT_EQ(Post(0, 0), 28);
}

TEST_F(Posting, ShortTurnsOfManyQpsReachTheDriverTogether) {
  const Device::Access nic = device_.Lock();
  std::array<uint8_t, 2048> payload{};  // Two packets.
  ibv_sge segment{0, payload.size(),
                  Must(nic->memory().Add({.data = payload.data(), .length = payload.size()}))};
  for (int i = 0; i < 20; ++i)
    Must(nic->PostSend(*Connect(*nic), {.sg_list = &segment, .num_sge = 1}));
  nic->Transmit(MonotonicNow());
  EXPECT_EQ(static_cast<ScriptedDriver&>(nic->driver()).bursts, (std::vector<size_t>{16, 16, 8}));
}

// Takes four completions, and posts one request in their place.
class Replacing : public ::testing::Test {
 protected:
  static constexpr Nanos kLong = kMillisecond;

  Replacing() { EXPECT_TRUE(StartsABurst(0)); }

  bool StartsABurst(Nanos now) {
    batcher_.OnCompletions(4, now);
    return Holds();
  }
  bool Holds() { return !batcher_.OnPosted(0, 1, true); }

  PostBatcher batcher_;
};

TEST_F(Replacing, AProgramThatWasOnlyKeptFromRunningKeepsItsBursts) {
  batcher_.OnSentByHelper(kLong, kLong);
  EXPECT_TRUE(Holds());
  EXPECT_TRUE(Holds());
  EXPECT_FALSE(Holds());
  EXPECT_TRUE(StartsABurst(2 * kLong));
}

TEST_F(Replacing, OneThatNeverPostsTheRestLosesThemForAWhile) {
  batcher_.OnSentByHelper(kLong, kLong);
  EXPECT_FALSE(StartsABurst(2 * kLong));
  EXPECT_TRUE(StartsABurst(2 * kSecond));
}

TEST_F(Replacing, SoDoesOneThatWaitsAfterEachRequest) {
  batcher_.OnSentByHelper(kLong, kLong);
  EXPECT_TRUE(Holds());
  batcher_.OnSentByHelper(kLong, 2 * kLong);
  EXPECT_FALSE(Holds());
  EXPECT_FALSE(StartsABurst(3 * kLong));
}

TEST(ReplyWatch, StaysOnlyForAProgramThatLeavesRepliesToTheHelper) {
  ReplyWatch watch;
  const auto stays = [&](bool alone = true) {
    watch.OnPosted(alone, 0);
    return watch.OnCompletions();
  };
  EXPECT_FALSE(stays());
  watch.OnReplyPlaced();
  EXPECT_FALSE(stays(false));
  EXPECT_FALSE(watch.OnCompletions());
  int in_vain = 0;
  for (; in_vain < 100 && stays(); ++in_vain) watch.OnStayedInVain();
  EXPECT_EQ(in_vain, 4);

  watch.OnReplyPlaced();
  EXPECT_TRUE(stays());
  EXPECT_FALSE(watch.OnCompletions()) << "only once for a request";
  watch.OnReceivePosted();
  EXPECT_FALSE(stays());
}

TEST(EarlyCatch, GoesOnOnlyWhileItNearlyAlwaysSucceeds) {
  constexpr int kWaits = 10'000;
  const auto tries = [](int one_miss_in) {
    EarlyCatch record;
    int count = 0;
    for (int wait = 0; wait < kWaits; ++wait) {
      if (!record.IsWorthTrying(0)) continue;
      record.OnTried(++count % one_miss_in != 0);
    }
    return count;
  };
  EXPECT_GT(tries(20), kWaits - 20);
  EXPECT_LT(tries(4), kWaits / 50);
  EXPECT_LT(tries(1), kWaits / 200);
}

// Of a minute of waits, those that were left to a helper that had not been woken.
int StallsOf(int one_untried_wait_in) {
  EarlyCatch record;
  int stalls = 0, waits = 0;
  for (Nanos now = 0; now < 60 * kSecond; now += 100 * kMicrosecond) {
    const bool spared = record.SparesHelper();
    const bool untried = ++waits % one_untried_wait_in == 0;
    if (!untried && record.IsWorthTrying(now)) {
      record.OnTried(true);
    } else {
      record.OnRaisedByHelper(now);
      stalls += spared ? 1 : 0;
    }
  }
  return stalls;
}

TEST(EarlyCatch, AProgramThatWaitsUntriedIsTrustedEverLessOften) {
  for (const int one_in : {2, 20, 2000}) {
    EXPECT_GT(StallsOf(one_in), 0);
    EXPECT_LT(StallsOf(one_in), 15) << one_in;
  }
  EXPECT_EQ(StallsOf(25'000), 24) << "one that seldom does is forgiven each time";
}

TEST(Waking, IsPutOffOnlyByAThreadThatWillFinishIt) {
  int calls = 0;
  const auto call = [&] { ++calls; };
  {
    Waking waking;
    Waking::Run(call);
    std::thread([&] { Waking::Run(call); }).join();
    EXPECT_EQ(calls, 1);
    EXPECT_TRUE(waking.Finish());
    EXPECT_FALSE(waking.Finish());
    EXPECT_EQ(calls, 2);
  }
  Waking::Run(call);
  EXPECT_EQ(calls, 3);
}

TEST(CoreUse, IsCrowdedByRivalsButNotByItsHelper) {
  const auto crowded = [](int percent_of_core, long lost, long sleeps, long helper_sleeps) {
    return CoreUse{4 * kMillisecond, 40 * kMicrosecond * percent_of_core, lost, sleeps,
                   sleeps + helper_sleeps}
        .WasCrowdedSince({});
  };
  EXPECT_TRUE(crowded(50, 1, 0, 0)) << "beside a process that computes";
  EXPECT_TRUE(crowded(95, 70, 0, 1)) << "beside one that yields";
  EXPECT_FALSE(crowded(99, 2, 0, 0)) << "now and then interrupted";
  EXPECT_FALSE(crowded(100, 70, 0, 70)) << "beside its own helper";
  EXPECT_FALSE(crowded(20, 3, 30, 0)) << "mostly asleep";
  EXPECT_FALSE(crowded(50, 0, 0, 0)) << "stopped by a hypervisor";
}

}  // namespace
}  // namespace spraynic::testing
