// The parts that keep track of PSNs, alone and against naive models.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>
#include <vector>

#include "lib/base/random.h"
#include "lib/transport/bit_ring.h"
#include "lib/transport/out_of_order_tracker.h"
#include "lib/transport/reorder_buffer.h"
#include "lib/transport/retransmitter.h"
#include "lib/transport/sack_window.h"
#include "lib/wire/frame.h"
#include "tests/support/seeds.h"

namespace spraynic {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Arrival = OutOfOrderTracker::Arrival;

// Runs `property(random, first)` from just before the wraps at 2^24, 2^31 and 2^32. The models
// count from 0 in 64 bits, and so never wrap.
template <typename Property>
void AcrossEachWrap(Property property) {
  testing::ForEachSeed(12, [&](uint64_t seed) {
    Random random(seed);
    for (const Psn wrap : {1U << 24, 1U << 31, 0U}) property(random, wrap - random.Below(300));
  });
}

template <typename Predicate>
uint64_t BitsWhere(int64_t base, Predicate is_set) {
  uint64_t bits = 0;
  for (int i = 0; i < 64; ++i) bits |= uint64_t{is_set(base + i)} << i;
  return bits;
}

TEST(Psn, ComparesAcrossTheWrap) {
  EXPECT_EQ(Distance(0xfffffffe, 3), 5);
  EXPECT_EQ(Distance(3, 0xfffffffe), -5);
  EXPECT_TRUE(Before(0xffffffff, 0));
  EXPECT_FALSE(Before(7, 7));
  EXPECT_EQ(Later(1, 0xffffffff), 1U);
}

TEST(Psn, WidensToTheNearestNumber) {
  for (const Psn near : {0U, 0xffffffU, 0x1000000U, 0x7fffffffU, 0xffffffffU}) {
    for (const int distance : {-0x7fffff, -1, 0, 1, 0x7fffff}) {
      EXPECT_EQ(Widen24((near + distance) & 0xffffff, near), near + distance);
    }
  }
}

TEST(BitRing, VisitsBitsLowestFirst) {
  std::vector<Psn> seen;
  ForEachBit(0xffffffff, 0x8000000000000005, [&](Psn psn) { seen.push_back(psn); });
  EXPECT_THAT(seen, ElementsAre(0xffffffff, 1, 62));
  EXPECT_THAT((std::vector{LowBits(-3), LowBits(0), LowBits(3), LowBits(64), LowBits(99)}),
              ElementsAre(0, 0, 7, UINT64_MAX, UINT64_MAX));
}

TEST(BitRing, MatchesASet) {
  AcrossEachWrap([](Random& random, Psn first) {
    constexpr int kCapacity = 384;
    BitRing ring(kCapacity);
    std::set<int64_t> model;
    for (int step = 0; step < 300; ++step) {
      const int64_t at = random.Below(kCapacity - 64);
      const uint64_t flips = random.Next();
      ring.Flip64(first + at, flips);
      ForEachBit(at, flips, [&](Psn n) {
        if (model.erase(n) == 0) model.insert(n);
      });

      const int64_t set = random.Below(kCapacity);
      const int64_t cleared = random.Below(kCapacity);
      ring.Set(first + set);
      model.insert(set);
      ring.Clear(first + cleared);
      model.erase(cleared);
      ASSERT_EQ(ring.Test(first + at), model.contains(at));
      ASSERT_EQ(ring.Get64(first + at),
                BitsWhere(at, [&](int64_t n) { return model.contains(n); }));

      const int64_t begin = random.Below(kCapacity - 150);
      const int64_t end = begin + random.Below(150);
      ASSERT_EQ(ring.ClearRange(first + begin, first + end),
                std::erase_if(model, [&](int64_t n) { return n >= begin && n < end; }));
    }
  });
}

TEST(SackWindow, AdmitsUpToALimitThatCanShrinkAndGrowBack) {
  const Psn first = 0xfffffff0;
  SackWindow window(first, 256);
  EXPECT_TRUE(window.Admits(first + 255));
  EXPECT_FALSE(window.Admits(first + 256));
  window.SetLimit(128);
  EXPECT_FALSE(window.Admits(first + 128));
  window.AckBefore(window.TakeNext() + 1);
  EXPECT_TRUE(window.Admits(first + 128));
  window.SetLimit(4096);
  EXPECT_EQ(window.limit(), 256U);
}

TEST(SackWindow, MatchesASetUnderStaleAndRepeatedAcks) {
  AcrossEachWrap([](Random& random, Psn first) {
    SackWindow window(first, 128 * (1 + random.Below(3)));
    std::set<int64_t> outstanding;
    int64_t oldest = 0;
    int64_t next = 0;
    for (int step = 0; step < 300; ++step) {
      for (int count = random.Below(40); count != 0 && window.Admits(window.next()); --count) {
        ASSERT_EQ(window.TakeNext(), static_cast<Psn>(first + next));
        outstanding.insert(next++);
      }
      const int64_t base = oldest - 200 + random.Below(700);
      const uint64_t bits = random.Next();
      window.AckBitmap(first + base, bits);
      ForEachBit(0, bits, [&](Psn i) { outstanding.erase(base + i); });

      const int64_t end = std::min(oldest - 50 + random.Below(random.Chance(0.1) ? 400 : 70), next);
      ASSERT_EQ(window.AckBefore(first + end), end > oldest);
      oldest = std::max(oldest, end);
      outstanding.erase(outstanding.begin(), outstanding.lower_bound(oldest));

      const int64_t at = oldest - 200 + random.Below(700);
      ASSERT_EQ(window.IsOutstanding(first + at), outstanding.contains(at));
      ASSERT_EQ(window.Outstanding64(first + at),
                BitsWhere(at, [&](int64_t n) { return outstanding.contains(n); }));
      ASSERT_EQ(window.sacked_count(), next - oldest - std::ssize(outstanding));
      ASSERT_EQ(window.empty(), oldest == next);
    }
  });
}

TEST(OutOfOrderTracker, StartsJustBeforeTheFirstPsn) {
  OutOfOrderTracker tracker(0, 128);
  EXPECT_EQ(tracker.cumulative(), 0xffffffff);
  const auto [base, bits] = tracker.NextBitmap();
  EXPECT_EQ(base, 0xffffffff);
  EXPECT_EQ(bits, 1U);
  EXPECT_EQ(tracker.Classify(0xffffffff), Arrival::kDuplicate);
  EXPECT_EQ(tracker.Classify(0), Arrival::kInOrder);
  EXPECT_EQ(tracker.Classify(127), Arrival::kEarly);
  EXPECT_EQ(tracker.Classify(128), Arrival::kOutOfWindow);
}

// The example of §7.5.2.2 holds only if something beyond 673 + 64 has arrived.
TEST(OutOfOrderTracker, FollowsTheSpecificationsExample) {
  OutOfOrderTracker tracker(406, 1024);
  tracker.Accept(900);
  while (tracker.NextBitmap().base + 64 <= 673) continue;
  for (const Psn psn : {673, 704, 705}) tracker.Accept(psn);
  tracker.Accept(680, true);
  const auto [base, bits] = tracker.NextBitmap();
  EXPECT_EQ(base - tracker.cumulative(), 268U);
  EXPECT_EQ(bits, 1ULL | 1ULL << 7 | 1ULL << 31 | 1ULL << 32);
}

// Table 7-5 and §7.5.2.2, word for word, with the base kept from falling below cack_psn.
struct ResponderModel {
  void Accept(int64_t psn, bool causes_sack) {
    arrived.insert(psn);
    highest = std::max(highest, psn);
    const int64_t former = cumulative;
    while (arrived.erase(cumulative + 1) != 0) ++cumulative;
    if (cumulative == former && !causes_sack) lowest_unsacked = std::min(lowest_unsacked, psn);
    lowest_unsacked = std::max(lowest_unsacked, cumulative);
  }
  int64_t NextBase() {
    int64_t base = lowest_unsacked;
    if (base + 64 >= highest) base = std::max(highest - 64, cumulative);
    lowest_unsacked = base + 64;
    return base;
  }
  bool Has(int64_t psn) const { return psn <= cumulative || arrived.contains(psn); }
  Arrival Classify(int64_t psn, int64_t capacity) const {
    if (Has(psn)) return Arrival::kDuplicate;
    if (psn > cumulative + capacity) return Arrival::kOutOfWindow;
    return psn == cumulative + 1 ? Arrival::kInOrder : Arrival::kEarly;
  }

  int64_t cumulative = -1;
  int64_t highest = -1;
  int64_t lowest_unsacked = -1;
  std::set<int64_t> arrived;
};

TEST(OutOfOrderTracker, MatchesTheSpecificationsRules) {
  AcrossEachWrap([](Random& random, Psn first) {
    const uint32_t capacity = 128 * (1 + random.Below(3));
    OutOfOrderTracker tracker(first, capacity);
    ResponderModel model;
    for (int step = 0; step < 4000; ++step) {
      const int64_t psn =
          model.cumulative + (random.Chance(0.02) ? 1 : int64_t{random.Below(capacity + 20)} - 5);
      const Arrival arrival = model.Classify(psn, capacity);
      ASSERT_EQ(tracker.Classify(first + psn), arrival);
      const bool causes_sack = random.Chance(0.2);
      if (arrival == Arrival::kInOrder || arrival == Arrival::kEarly) {
        tracker.Accept(first + psn, causes_sack);
        model.Accept(psn, causes_sack);
      }
      ASSERT_EQ(tracker.cumulative(), static_cast<Psn>(first + model.cumulative));
      ASSERT_EQ(tracker.early_count(), model.arrived.size());
      if (!causes_sack) continue;
      const OutOfOrderTracker::Bitmap bitmap = tracker.NextBitmap();
      const int64_t base = model.NextBase();
      ASSERT_EQ(bitmap.base, static_cast<Psn>(first + base));
      ASSERT_EQ(bitmap.bits, BitsWhere(base, [&](int64_t n) { return model.Has(n); }));
    }
  });
}

TEST(ReorderPool, StopsAtItsLimitAndReusesTheNewestBlock) {
  constexpr size_t kLarge = ReorderPool::kHeaderSize + kMaxPathMtu;
  ReorderPool pool(kLarge + ReorderPool::kHeaderSize + ReorderPool::kSmallPayload);
  void* large = pool.Take(ReorderPool::kSmallPayload + 1);
  EXPECT_EQ(pool.Take(kMaxPathMtu), nullptr);
  void* small = pool.Take(ReorderPool::kSmallPayload);
  ASSERT_TRUE(large != nullptr && small != nullptr);
  EXPECT_EQ(pool.occupancy(), 1);
  EXPECT_EQ(pool.Take(0), nullptr);
  pool.Give(large, ReorderPool::kSmallPayload + 1);
  EXPECT_EQ(pool.Take(kMaxPathMtu), large);
  pool.Give(large, kMaxPathMtu);
  pool.Give(small, 0);
  EXPECT_EQ(pool.occupancy(), 0);
}

TEST(ReorderBuffer, RefusesWhatThePoolCannotHold) {
  ReorderPool pool(0);
  ReorderBuffer<int> buffer(pool);
  EXPECT_FALSE(buffer.Insert(1, 0, {}));
  EXPECT_EQ(buffer.front(), nullptr);
}

TEST(ReorderBuffer, MatchesAMapAndGivesEverythingBack) {
  ReorderPool pool(16 << 20);
  AcrossEachWrap([&](Random& random, Psn first) {
    ASSERT_EQ(pool.occupancy(), 0);
    ReorderBuffer<int64_t> buffer(pool);
    std::map<int64_t, std::vector<uint8_t>> model;
    for (int step = 0; step < 600; ++step) {
      const int64_t n = step / 2 + random.Below(200);
      const size_t size = random.Below(random.Chance(0.8) ? 200 : kMaxPathMtu + 1);
      if (model.try_emplace(n, size, static_cast<uint8_t>(step)).second) {
        ASSERT_TRUE(buffer.Insert(first + n, n, model[n]));
      }
      for (; !model.empty() && random.Chance(0.3); model.erase(model.begin()), buffer.PopFront()) {
        ASSERT_EQ(buffer.front()->psn, static_cast<Psn>(first + model.begin()->first));
        ASSERT_EQ(buffer.front()->note, model.begin()->first);
        ASSERT_TRUE(std::ranges::equal(buffer.front()->payload(), model.begin()->second));
      }
      ASSERT_EQ(buffer.front() == nullptr, model.empty());
    }
  });
}

// A sender whose packets are numbered from 0, which is just before the PSN wraps.
struct Sender {
  static constexpr Psn kFirst = 0xfffffffd;
  static constexpr Nanos kReorderWindow = 12'800;
  static constexpr Nanos kGap = 1'280;

  // Packet n leaves at n * gap.
  explicit Sender(uint16_t count, Nanos spacing = kGap) : gap(spacing) {
    for (uint16_t n = 0; n < count; ++n) {
      retransmitter.OnFirstSend(window.next(), {.plane = 1, .slot = n}, n * gap);
      window.TakeNext();
    }
  }

  std::vector<int> Losses(const Retransmitter::Evidence& evidence) {
    std::vector<int> lost;
    doubt = retransmitter.DetectLosses(evidence, [&](Psn psn) { lost.push_back(psn - kFirst); });
    return lost;
  }
  // Packet n has arrived, and the SACK accounts for every other.
  std::vector<int> Arrive(int n) {
    window.AckBitmap(kFirst + n, 1);
    return Losses({.sent_at = n * gap, .complete = true});
  }

  // Every twentieth packet before `end` is lost, and the rest arrive in order.
  void LoseEveryTwentieth(int end) {
    for (int n = 0; n < end; ++n) {
      if (n % 20 != 0) Arrive(n);
    }
  }

  Nanos gap;
  SackWindow window{kFirst, 4096};
  Retransmitter retransmitter{window, kReorderWindow};
  Retransmitter::Doubt doubt{};
};

TEST(Retransmitter, CondemnsOnlyWhatIsAWholeReorderWindowLate) {
  Sender sender(20);
  EXPECT_THAT(sender.Arrive(10), IsEmpty());
  EXPECT_EQ(sender.doubt, Retransmitter::Doubt::kOvertaken);
  EXPECT_THAT(sender.Arrive(12), ElementsAre(0, 1));
  EXPECT_THAT(sender.Arrive(12), IsEmpty());
  EXPECT_EQ(sender.retransmitter.queued_count(), 2U);
  EXPECT_EQ(sender.retransmitter.OldestQueued(), Sender::kFirst);
}

TEST(Retransmitter, ReorderingIsNotLossAndEveryLossIsFoundOnce) {
  testing::ForEachSeed(30, [](uint64_t seed) {
    Random random(seed);
    // A reorder window holds 10 packets, or 100 and so several losses.
    Sender sender(2000, seed % 2 == 0 ? Sender::kGap : Sender::kGap / 10);
    std::multimap<Nanos, int> arrivals;
    std::vector<int> dropped;
    for (int n = 0; n < 2000; ++n) {
      if (n < 1800 && random.Chance(0.05)) {
        dropped.push_back(n);
      } else {
        arrivals.emplace(n * sender.gap + random.Below(Sender::kReorderWindow), n);
      }
    }
    std::vector<int> condemned;
    for (const auto& [time, n] : arrivals) {
      for (const int lost : sender.Arrive(n)) condemned.push_back(lost);
    }
    EXPECT_EQ(condemned, dropped);
  });
}

constexpr int kLastWatched = 31 * 20, kFirstTrusted = 32 * 20;

TEST(Retransmitter, TakesAGapForALossOnce32InARowWere) {
  Sender sender(kFirstTrusted + 20);
  sender.LoseEveryTwentieth(kLastWatched);
  EXPECT_THAT(sender.Arrive(kLastWatched + 1), IsEmpty());
  for (int n = 2; n < 20; ++n) sender.Arrive(kLastWatched + n);
  EXPECT_THAT(sender.Arrive(kFirstTrusted + 1), ElementsAre(kFirstTrusted));
  sender.retransmitter.OnSpuriousLoss(kMicrosecond);
  EXPECT_THAT(sender.Arrive(kFirstTrusted + 3), IsEmpty());
}

TEST(Retransmitter, WatchesAGapAgainAfter64OnTrust) {
  constexpr int kWatched = kFirstTrusted + 64 * 20;
  Sender sender(kWatched + 40);
  sender.LoseEveryTwentieth(kWatched);
  EXPECT_THAT(sender.Arrive(kWatched + 1), IsEmpty());
  for (int n = 2; n < 20; ++n) sender.Arrive(kWatched + n);
  EXPECT_THAT(sender.Arrive(kWatched + 21), ElementsAre(kWatched + 20));
}

TEST(Retransmitter, ALatePacketStartsTheCountOfGapsAgain) {
  Sender sender(kFirstTrusted + 20);
  sender.LoseEveryTwentieth(kLastWatched);
  for (const int n : {1, 0}) EXPECT_THAT(sender.Arrive(kLastWatched + n), IsEmpty());
  for (int n = 3; n < 20; ++n) sender.Arrive(kLastWatched + n);
  EXPECT_THAT(sender.Arrive(kFirstTrusted + 1), IsEmpty());
}

TEST(Retransmitter, CondemnsNothingThatTheSackDoesNotShow) {
  Sender sender(200);
  sender.window.AckBitmap(Sender::kFirst + 100, ~uint64_t{0b100});
  EXPECT_THAT(sender.Losses({.sent_at = 199 * Sender::kGap,
                             .first_gap = Sender::kFirst,
                             .bitmap_base = Sender::kFirst + 100}),
              ElementsAre(0, 102));
}

TEST(Retransmitter, ASackCondemnsAPacketOnceAndOnlyAProbeAgain) {
  Sender sender(1);
  ASSERT_THAT(sender.Losses({.sent_at = kMillisecond, .complete = true}), ElementsAre(0));
  sender.retransmitter.OnResend(Sender::kFirst, {}, 2 * kMillisecond);
  EXPECT_THAT(sender.Losses({.sent_at = kSecond, .complete = true}), IsEmpty());
  EXPECT_EQ(sender.doubt, Retransmitter::Doubt::kNeedsProbe);
  EXPECT_THAT(sender.Losses({.sent_at = 2 * kMillisecond, .from_probe = true, .complete = true}),
              IsEmpty());
  EXPECT_THAT(sender.Losses({.sent_at = kSecond, .from_probe = true, .complete = true}),
              ElementsAre(0));
}

TEST(Retransmitter, UnqueuesWhatTurnsOutToHaveArrived) {
  Sender sender(200);
  for (const int n : {150, 1, 70, 130}) EXPECT_TRUE(sender.retransmitter.Queue(Sender::kFirst + n));
  EXPECT_FALSE(sender.retransmitter.Queue(Sender::kFirst + 70));
  sender.window.AckBefore(Sender::kFirst + 5);
  sender.window.AckBitmap(Sender::kFirst + 70, 1 | 1ULL << 60);
  std::vector<int> dropped;
  sender.retransmitter.DropArrived(Sender::kFirst,
                                   [&](Psn psn) { dropped.push_back(psn - Sender::kFirst); });
  EXPECT_THAT(dropped, ElementsAre(1, 70, 130));
  EXPECT_EQ(sender.retransmitter.OldestQueued(), Sender::kFirst + 150);
}

TEST(Retransmitter, GivesASendTimeOnlyWhenTheCopyIsCertain) {
  Sender sender(100);
  Retransmitter& retransmitter = sender.retransmitter;
  const Psn psn = Sender::kFirst + 7;
  const auto times = [&] {
    return std::vector{retransmitter.SendTime(psn, false, 1'280'000),
                       retransmitter.SendTime(psn, true, 1'280'000)};
  };
  EXPECT_EQ(retransmitter.EvOf(psn), (Ev{1, 7}));
  EXPECT_THAT(times(), ElementsAre(7 * Sender::kGap, std::nullopt));
  retransmitter.Queue(psn);
  retransmitter.OnResend(psn, {2, 3}, 256'000);
  EXPECT_EQ(retransmitter.EvOf(psn), (Ev{2, 3}));
  EXPECT_THAT(times(), ElementsAre(std::nullopt, 256'000));
  retransmitter.Queue(psn);
  retransmitter.OnResend(psn, {2, 3}, 512'000);
  EXPECT_THAT(times(), ElementsAre(std::nullopt, std::nullopt));
}

TEST(Retransmitter, KeepsTimeAcrossTheWrapOfItsClock) {
  Sender sender(0);
  const Nanos before_wrap = (Nanos{128} << 30) - 128;
  sender.retransmitter.OnFirstSend(Sender::kFirst, {}, before_wrap);
  sender.window.TakeNext();
  EXPECT_EQ(sender.retransmitter.SendTime(Sender::kFirst, false, before_wrap + 1280), before_wrap);
}

TEST(Retransmitter, AdaptsItsReorderWindowWithinBounds) {
  Sender sender(0);
  for (int i = 0; i < 50; ++i) sender.retransmitter.OnSpuriousLoss(kMicrosecond);
  EXPECT_EQ(sender.retransmitter.reorder_window(), 4 * Sender::kReorderWindow);
  for (int i = 0; i < 500; ++i) sender.retransmitter.OnRealLoss();
  EXPECT_EQ(sender.retransmitter.reorder_window(), Sender::kReorderWindow);
}

TEST(Retransmitter, FreesItsRecordsWhenIdle) {
  Sender sender(1000);
  sender.window.AckBefore(sender.window.next());
  sender.retransmitter.Shrink();
  EXPECT_EQ(sender.retransmitter.state_bytes(), Sender(0).retransmitter.state_bytes());
}

}  // namespace
}  // namespace spraynic
