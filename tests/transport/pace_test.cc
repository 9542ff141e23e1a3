// The timers and the congestion window.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "lib/base/random.h"
#include "lib/transport/nscc.h"
#include "lib/transport/recovery.h"
#include "lib/transport/retry_timer.h"
#include "lib/transport/tail_probe_timer.h"
#include "tests/support/seeds.h"

namespace spraynic {
namespace {

using ::testing::ElementsAre;

constexpr Nanos kLongestWait = 17'179'869'184;  // 1.024 µs × 2^24.

// Every wait, until the timer gives up or there have been `most`.
std::vector<Nanos> Waits(const RetryPolicy& policy, size_t most = 100) {
  RetryTimer timer(policy);
  Nanos now = kSecond;
  timer.EnsureRunning(now);
  std::vector<Nanos> waits;
  do {
    waits.push_back(timer.deadline() - now);
    now = timer.deadline();
  } while (waits.size() < most && timer.OnTimeout(now));
  return waits;
}

TEST(RetryTimer, HasTheBaseValuesOfTable71) {
  EXPECT_THAT(Waits({0, 0, 0}), ElementsAre(1024));
  EXPECT_THAT(Waits({8, 0, 0}), ElementsAre(262'144));
  EXPECT_THAT(Waits({24, 0, 0}), ElementsAre(kLongestWait));
}

TEST(RetryTimer, IsLinearAndThenExponential) {
  EXPECT_THAT(Waits({0, 2, 3}), ElementsAre(1024, 1024, 1024, 2048, 4096, 8192));
  EXPECT_THAT(Waits({0, 0, 2}), ElementsAre(1024, 2048, 4096));
  EXPECT_EQ(Waits({0, 7, 24}).size(), 32U);
}

TEST(RetryTimer, CapsTheWaitAndCanRetryForEver) {
  EXPECT_THAT(Waits({23, 0, 2}), ElementsAre(kLongestWait / 2, kLongestWait, kLongestWait));
  const std::vector<Nanos> waits = Waits({0, 7, RetryPolicy::kUnlimited}, 1000);
  EXPECT_EQ(waits.size(), 1000U);
  EXPECT_EQ(waits.back(), kLongestWait);
}

TEST(RetryTimer, ANackSpendsARetryAndGoesBackToTheBase) {
  RetryTimer timer({0, 0, 3});
  timer.EnsureRunning(0);
  ASSERT_TRUE(timer.OnTimeout(1024) && timer.OnTimeout(3072));
  EXPECT_TRUE(timer.OnNack(5000));
  EXPECT_EQ(timer.deadline(), 5000 + 1024);
  EXPECT_FALSE(timer.OnNack(5001));
}

TEST(RetryTimer, ProgressRestoresTheRetriesAndSendingDoesNot) {
  RetryTimer timer({0, 1, 0});
  EXPECT_EQ(timer.deadline(), kNever);
  timer.EnsureRunning(0);
  timer.EnsureRunning(500);
  EXPECT_EQ(timer.deadline(), 1024);
  EXPECT_TRUE(timer.OnTimeout(1024));
  timer.Restart(1500);
  EXPECT_TRUE(timer.OnTimeout(2524));
  EXPECT_FALSE(timer.OnTimeout(3548));
  timer.Stop();
  EXPECT_EQ(timer.deadline(), kNever);
}

TEST(RetryTimer, GivesUpWhenRcWould) {
  EXPECT_EQ(Waits(RetryPolicy::ForRc(14, 7, 0)), std::vector<Nanos>(8, 4096 << 14));
  EXPECT_EQ(Waits(RetryPolicy::ForRc(14, 7, 0, true)), std::vector<Nanos>(32, 4096 << 14));
  EXPECT_THAT(Waits(RetryPolicy::ForRc(1, 0, 0)), ElementsAre(8192));
  EXPECT_THAT(Waits(RetryPolicy::ForRc(1, 1, 50 * kMillisecond)), ElementsAre(1 << 26, 1 << 26));
  EXPECT_EQ(Waits(RetryPolicy::ForRc(24, 0, 0)), std::vector<Nanos>(4, kLongestWait));
  EXPECT_EQ(Waits(RetryPolicy::ForRc(0, 0, 0), 1000).size(), 1000U);
}

TEST(RetryTimer, NacksDoNotSpendAnRcRetryCount) {
  RetryTimer timer(RetryPolicy::ForRc(14, 0, 0));
  timer.EnsureRunning(0);
  for (Nanos now = 1; now < 1000; ++now) ASSERT_TRUE(timer.OnNack(now));
  EXPECT_FALSE(timer.OnNack(4096 << 14));
}

TEST(RetryTimer, ANackAfterTheProcessWasStoppedDoesNotEndItsPatience) {
  RetryTimer timer(RetryPolicy::ForRc(14, 7, 0));
  timer.EnsureRunning(0);
  EXPECT_TRUE(timer.OnNack(60 * kSecond));
  EXPECT_TRUE(timer.OnTimeout(timer.deadline()));
}

struct Recovering : ::testing::Test {
  const DriverInfo link{};
  Counters counters;
  TxBurst burst{false};
  ReorderPool pool{1 << 20, false};
  Scheduler scheduler;
  const Node node{.link = link,
                  .counters = counters,
                  .tx_burst = burst,
                  .reorder_pool = pool,
                  .scheduler = scheduler};
};

TEST_F(Recovering, OnlyProbesThatWereSentAddCopies) {
  Recovery recovery(node, kMicrosecond, 0, 128, node.UsualRetry(kNever));
  const EvSet evs(8, 1, 0);
  recovery.Launch(Ev{}, 0);
  recovery.OnSent(0, 1, 0);
  for (int expiry = 0; expiry < 3; ++expiry) recovery.OnTimer(true, recovery.deadline());
  EXPECT_EQ(recovery.ProbeCopies(evs, 0), 1);
  EXPECT_TRUE(recovery.TakeProbe());
  recovery.OnTimer(true, recovery.deadline());
  EXPECT_EQ(recovery.ProbeCopies(evs, 0), 2);
}

TEST_F(Recovering, ATimeoutProbesForAPacketThatArrivedAndHadNoResponse) {
  Recovery recovery(node, kMicrosecond, 0, 128, {});
  recovery.Launch(Ev{}, 0);
  recovery.retry_timer().EnsureRunning(0);
  recovery.window().AckBitmap(0, 1);
  EXPECT_EQ(recovery.OnTimer(false, recovery.deadline()), Recovery::Expiry::kTimeout);
  EXPECT_TRUE(recovery.TakeProbe());
  // RUDI's probe is a resend, so this must not make another due.
  EXPECT_FALSE(recovery.ResendOldest());
  EXPECT_FALSE(recovery.probe_due());
}

TEST(TailProbeTimer, StaysFarBelowTheRetryTimeAfterAWindowOfAnswersHasWaitedOutAStop) {
  TailProbeTimer timer(10 * kMicrosecond);
  for (int answer = 0; answer < 1000; ++answer) timer.OnRoundTrip(0, kSecond);
  timer.Restart(0, 0);
  EXPECT_LE(timer.deadline(), 8 * kMillisecond);
}

TEST(TailProbeTimer, LearnsAPathThatIsFarLongerThanExpected) {
  constexpr Nanos kPath = 40 * kMillisecond;
  TailProbeTimer timer(10 * kMicrosecond);
  for (Nanos sent_at = 0; sent_at < 10 * kPath; sent_at += kMillisecond) {
    timer.OnRoundTrip(sent_at, sent_at + kPath);
  }
  EXPECT_NEAR(timer.round_trip(), kPath, kMicrosecond);
}

TEST(TailProbeTimer, WaitsTwoRoundTripsAndThenBacksOff) {
  TailProbeTimer timer(100);
  EXPECT_EQ(timer.deadline(), kNever);
  timer.Restart(0, 50);
  std::vector<Nanos> deadlines;
  for (int i = 0; i < 6; ++i) {
    deadlines.push_back(timer.deadline());
    timer.BackOff(timer.deadline(), 1500);
  }
  EXPECT_THAT(deadlines, ElementsAre(250, 500, 1000, 2000, 3500, 5000));
  timer.Restart(10'000, 50);
  timer.Hasten(20'000);
  EXPECT_EQ(timer.deadline(), 10'250);
  timer.Hasten(10'100);
  EXPECT_EQ(timer.deadline(), 10'100);
  timer.Stop();
  EXPECT_EQ(timer.deadline(), kNever);
}

TEST(TailProbeTimer, FollowsTheRoundTripButNotOneOutlier) {
  TailProbeTimer timer(10 * kMicrosecond);
  timer.OnRoundTrip(0, kSecond);
  EXPECT_LT(timer.round_trip(), 15 * kMicrosecond);
  for (int i = 0; i < 100; ++i) timer.OnRoundTrip(0, kMillisecond);
  EXPECT_NEAR(timer.round_trip(), kMillisecond, kMicrosecond);
}

// UET's reference network, where the target delay is 9 µs, alpha is 1365.3 B/µs, fi is 20480 B,
// eta is 614.4 B, and quick adapt looks at intervals of 21 µs.
constexpr Nanos kRtt = 12 * kMicrosecond;
constexpr Nscc::Config kReference{.gbps = 100, .base_rtt = kRtt, .mtu = 4096, .trimming = true};

Nscc WithWindow(uint32_t window) {
  Nscc nscc(kReference);
  nscc.OnSend(225'000 - window);
  nscc.OnInferredLoss(225'000 - window);
  return nscc;
}

Nscc::Ack Ack(uint32_t bytes, int delay_us, bool congested = false) {
  return {.received_bytes = bytes, .rtt = kRtt + delay_us * kMicrosecond, .congested = congested};
}

int64_t WindowAfter(const Nscc::Ack& ack, Nanos now = 0) {
  Nscc nscc = WithWindow(100'000);
  nscc.OnAck(ack, now);
  return nscc.window();
}

TEST(Nscc, StartsAtOneAndAHalfBdpAndSendsWhileTheWindowExceedsInflight) {
  Nscc nscc(kReference);
  EXPECT_EQ(nscc.window(), 225'000);
  nscc.OnSend(224'999);
  EXPECT_TRUE(nscc.CanSend());
  nscc.OnSend(1);
  EXPECT_FALSE(nscc.CanSend());
  nscc.OnAck({.received_bytes = 225'024}, 0);
  EXPECT_EQ(nscc.inflight(), -24);
}

TEST(Nscc, IncreasesInProportionWhenUnmarkedAndQuick) {
  EXPECT_EQ(WindowAfter(Ack(40'960, 3)), 103'355);  // alpha × n × (9 − 3) / W
}

TEST(Nscc, IncreasesFairlyWhenUnmarkedAndSlow) {
  EXPECT_EQ(WindowAfter(Ack(40'960, 9)), 108'388);  // fi × n / W
}

TEST(Nscc, HoldsWhenMarkedAndQuick) { EXPECT_EQ(WindowAfter(Ack(40'960, 8, true)), 100'000); }

TEST(Nscc, DecreasesOncePerRoundTripWhenMarkedAndSlow) {
  // 1 − 0.8 × (18 − 9) / 18, and then the floor of one half. Eta is due as well.
  for (const auto& [delay, window] : {std::pair(18, 60'614), std::pair(90, 50'614)}) {
    Nscc nscc = WithWindow(100'000);
    for (int i = 0; i < 2000; ++i) nscc.OnAck(Ack(0, delay, true), 0);
    nscc.OnAck(Ack(0, delay, true), kRtt + 1);
    EXPECT_EQ(nscc.window(), window);
    nscc.OnAck(Ack(0, delay, true), 2 * kRtt);
    EXPECT_EQ(nscc.window(), window);
  }
  EXPECT_EQ(WindowAfter(Ack(0, 90, true), kRtt + 1), 100'614) << "the average is still low";
}

TEST(Nscc, AppliesGrowthAfterEightMtusOrOneRoundTrip) {
  EXPECT_EQ(WindowAfter(Ack(32'768, 9), kRtt - 1), 100'000);
  EXPECT_EQ(WindowAfter(Ack(10'000, 9), kRtt), 100'000 + 2048 + 614);
  EXPECT_EQ(WindowAfter({.received_bytes = 40'960}, kRtt), 100'000) << "no round trip was measured";
}

TEST(Nscc, IncreasesFastAfterAWindowWithNoDelay) {
  Nscc nscc = WithWindow(100'000);
  nscc.OnAck(Ack(104'000, 0), 0);
  EXPECT_EQ(nscc.window(), 126'000);
  nscc.OnAck(Ack(4000, 0), 0);
  EXPECT_EQ(nscc.window(), 127'000);
  nscc.OnAck(Ack(4000, 2), 0);
  nscc.OnAck(Ack(4000, 0), 0);
  EXPECT_EQ(nscc.window(), 127'000);
}

TEST(Nscc, FollowsALowerBaseRttAndCoversHostDelay) {
  Nscc nscc(kReference);
  nscc.OnAck(Ack(0, -4), 0);
  EXPECT_EQ(nscc.window(), 150'000);
  Nscc::Config software = kReference;
  software.host_delay = kRtt;
  EXPECT_EQ(Nscc(software).window(), 450'000);
}

TEST(Nscc, TrimsAndLossesCutTheWindowAndOtherNacksDoNot) {
  Nscc nscc(kReference);
  nscc.OnSend(3 * 4096);
  nscc.OnNack(4096, false, 0);
  EXPECT_EQ(nscc.window(), 225'000);
  nscc.OnNack(4096, true, 0);
  nscc.OnInferredLoss(4096);
  EXPECT_EQ(nscc.window(), 225'000 - 2 * 4096);
  EXPECT_EQ(nscc.inflight(), 0);
  nscc.OnLossUndone(4096);
  EXPECT_EQ(nscc.inflight(), 4096);
  EXPECT_EQ(WithWindow(1).window(), 4096);
}

// With 100,000 bytes sent, of which `delivered` arrive in the first interval.
Nscc AfterOneInterval(const Nscc::Config& config, uint32_t delivered) {
  Nscc nscc(config);
  nscc.OnSend(100'000);
  nscc.OnAck(Ack(0, 2), 0);
  nscc.OnAck(Ack(delivered, 2), 1);
  return nscc;
}

TEST(Nscc, QuickAdaptDropsToWhatWasDeliveredAndThenHoldsOff) {
  Nscc nscc = AfterOneInterval(kReference, 20'000);
  nscc.OnNack(4000, true, 21'001);
  EXPECT_EQ(nscc.window(), 20'000);
  for (int i = 0; i < 18; ++i) nscc.OnNack(4000, true, 21'002);
  EXPECT_EQ(nscc.window(), 20'000);
  nscc.OnNack(4000, true, 21'003);
  EXPECT_EQ(nscc.window(), 16'000);
}

TEST(Nscc, QuickAdaptNeedsPoorGoodput) {
  Nscc nscc = AfterOneInterval(kReference, 225'000 / 8);
  nscc.OnNack(4000, true, 21'001);
  EXPECT_EQ(nscc.window(), 221'000);
}

TEST(Nscc, QuickAdaptActsOnDelayOnlyWithoutTrimmingOrSoftwareHosts) {
  const auto adapts = [](bool trimming, Nanos host_delay, int delay_us) {
    Nscc nscc = AfterOneInterval({100, kRtt, host_delay, 4096, trimming}, 20'000);
    nscc.OnAck(Ack(0, delay_us), kMillisecond);
    return nscc.window() == 20'000;
  };
  EXPECT_TRUE(adapts(false, 0, 49));
  EXPECT_FALSE(adapts(false, 0, 48));
  EXPECT_FALSE(adapts(true, 0, 500));
  EXPECT_FALSE(adapts(false, kMicrosecond, 500));
}

TEST(Nscc, APenaltyShrinksTheWindowUntilItIsRestored) {
  for (const bool restore : {true, false}) {
    Nscc nscc(kReference);
    nscc.OnSend(100'000);
    nscc.OnAck({.received_bytes = 12'800, .rtt = kRtt, .penalty = 64}, kRtt);
    EXPECT_EQ(nscc.window(), 87'200 - 6400);
    nscc.OnAck({.received_bytes = 64'000, .rtt = kRtt, .penalty = 127}, 2 * kRtt);
    EXPECT_EQ(nscc.window(), 4096);
    nscc.OnAck({.restore = restore}, 3 * kRtt);
    EXPECT_EQ(nscc.window(), restore ? 225'000 : 4096);
  }
}

TEST(Nscc, StaysWithinBoundsAndCountsEveryByte) {
  testing::ForEachSeed(20, [](uint64_t seed) {
    Random random(seed);
    Nscc nscc(kReference);
    int64_t inflight = 0;
    for (Nanos now = 0; now < 2 * kMillisecond; now += random.Below(2000)) {
      for (; nscc.CanSend(); inflight += 4096) nscc.OnSend(4096);
      inflight -= 4096;
      if (random.Chance(0.05)) {
        nscc.OnNack(4096, random.Chance(0.5), now);
      } else {
        nscc.OnAck({4096, kRtt - 100 + random.Below(40'000), random.Chance(0.3),
                    static_cast<uint8_t>(random.Chance(0.02) ? 127 : 0), random.Chance(0.5)},
                   now);
      }
      ASSERT_EQ(nscc.inflight(), inflight);
      ASSERT_TRUE(nscc.window() >= 4096 && nscc.window() <= nscc.max_window());
    }
  });
}

}  // namespace
}  // namespace spraynic
