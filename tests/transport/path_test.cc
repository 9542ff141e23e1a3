// The EV set, and the map from EVs to header fields.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include "lib/transport/ev_set.h"
#include "lib/transport/ev_survey.h"
#include "lib/transport/path_map.h"
#include "lib/transport/probe_rounds.h"
#include "tests/support/seeds.h"

namespace spraynic {
namespace {

using ::testing::ElementsAre;
using enum EvState;

constexpr PortMask kAll = FirstPorts(kMaxPorts);
constexpr Ev kEv{.plane = 1, .slot = 2};

int IdOf(Ev ev) { return ev.slot * kMaxPorts + ev.plane; }

std::vector<int> Draw(EvSet& evs, int count, PortMask reachable = kAll) {
  std::vector<int> drawn(count);
  for (int& id : drawn) id = IdOf(evs.Next(evs.UsablePlanes(reachable)));
  return drawn;
}

int Uses(EvSet& evs, Ev ev, int draws) { return std::ranges::count(Draw(evs, draws), IdOf(ev)); }

TEST(EvSet, UsesEveryEvOncePerLap) {
  testing::ForEachSeed(200, [](uint64_t seed) {
    Random random(seed);
    const uint32_t count = seed == 1 ? EvSet::kMaxCount : 1 + random.Below(300);
    const uint32_t planes = seed == 1 ? 1 : 1 + random.Below(kMaxPorts);
    EvSet evs(count, planes, seed);
    ASSERT_EQ(evs.size(), count < planes ? count : count - count % planes);
    std::set<int> all;
    for (uint32_t index = 0; index < evs.size(); ++index) all.insert(IdOf(evs.At(index)));
    ASSERT_EQ(all.size(), evs.size());
    for (int lap = 0; lap < 4; ++lap) {
      const std::vector<int> drawn = Draw(evs, evs.size());
      ASSERT_EQ(std::set(drawn.begin(), drawn.end()), all);
    }
  });
}

TEST(EvSet, OrderDiffersBetweenSeedsAndLaps) {
  EvSet evs(256, 8, 1);
  EvSet same(256, 8, 1);
  EvSet other(256, 8, 2);
  const std::vector<int> lap = Draw(evs, 256);
  EXPECT_EQ(Draw(same, 256), lap);
  EXPECT_NE(Draw(other, 256), lap);
  EXPECT_NE(Draw(evs, 256), lap);
}

TEST(EvSet, KeepsPlanesEvenWhenOneHasFewEvs) {
  EvSet evs(64, 4, 1);
  for (uint16_t slot = 1; slot < 16; ++slot) evs.Retire({.plane = 2, .slot = slot});
  std::array<int, 4> by_plane{};
  for (const int id : Draw(evs, 400)) ++by_plane[id % kMaxPorts];
  EXPECT_THAT(by_plane, ElementsAre(100, 100, 100, 100));
  evs.Retire({.plane = 2, .slot = 0});
  EXPECT_EQ(evs.UsablePlanes(kAll), 0b1011U);
  EXPECT_EQ(evs.UsablePlanes(0b0110), 0b0010U);
}

// The sets of many QPs, of which an overflowing queue has retired most EVs.
class ManySets : public ::testing::Test {
 protected:
  static constexpr Nanos kRtt = 10 * kMicrosecond, kRound = 128 * kRtt;
  static constexpr uint32_t kSets = 100, kBad = 200;

  ManySets() {
    for (uint32_t i = 0; i < kSets; ++i) {
      EvSet& evs = sets_.emplace_back(256, 1, i);
      for (uint32_t index = 0; index < kBad; ++index) evs.Retire(evs.At(index));
    }
  }

  // Returns how many tests were sent. Those of the `alive` EVs are answered.
  uint32_t Round(const std::function<bool(Ev)>& alive) {
    now_ += kRound;
    uint32_t count = 0;
    for (uint32_t i = 0; i < kSets; ++i) {
      std::vector<Ev> tested;
      rounds_[i].SendDue(sets_[i], 1, allowance_, now_, [&](Ev ev) {
        tested.push_back(ev);
        return true;
      });
      for (const Ev ev : tested) {
        if (alive(ev)) rounds_[i].OnAnswer(sets_[i], ev, allowance_, false);
      }
      count += tested.size();
    }
    return count;
  }

  TestAllowance allowance_;
  std::vector<EvSet> sets_;
  std::vector<ProbeRounds> rounds_{kSets, ProbeRounds(kRtt)};
  Nanos now_ = 0;
};

TEST_F(ManySets, TestsThatGoUnansweredAreKeptToAShareOfTheData) {
  const auto none = [](Ev) { return false; };
  EXPECT_LE(Round(none), 1024 + kSets);
  EXPECT_EQ(Round(none), kSets);
  allowance_.OnDataSent(4000);
  EXPECT_NEAR(Round(none), 4000.0 / 8 + kSets, 5);
  EXPECT_EQ(rounds_[0].Survey(sets_[0], 1, allowance_, now_, now_,
                              [](Ev) {
                                ADD_FAILURE();
                                return true;
                              }),
            0);
}

TEST_F(ManySets, ThoseThatAreAnsweredCostNothing) {
  Round([](Ev) { return true; });
  for (const EvSet& evs : sets_) EXPECT_EQ(evs.bad_count(), 0);
}

TEST_F(ManySets, AnEvThatWorksComesBackAmongAnyNumberOfDeadOnes) {
  for (uint32_t round = 0; round < 2 * kBad; ++round) Round([](Ev ev) { return ev.slot == 0; });
  for (const EvSet& evs : sets_) EXPECT_EQ(evs.bad_count(), kBad - 1);
}

class Survey : public ::testing::Test {
 protected:
  static constexpr Nanos kRtt = 1000;

  void Lose(int count) {
    while (count-- > 0) evs_.Retire({.plane = 1, .slot = next_slot_++});
  }
  uint32_t Hear(Nanos sent_at, Nanos delay = kRtt) {
    probed_.clear();
    return survey_.OnEvidence(evs_, kAll, sent_at, sent_at + delay,
                              [&](Ev ev) { probed_.push_back(ev); });
  }

  EvSet evs_{128, 2, 1};
  EvSurvey survey_{kRtt};
  std::vector<Ev> probed_;
  uint16_t next_slot_ = 0;
};

TEST_F(Survey, RetiresTheSilentEvsOfAnAilingPlane) {
  Lose(8);
  Hear(0);
  ASSERT_EQ(probed_.size(), 56U);
  for (const Ev ev : probed_) {
    if (ev.slot % 2 == 0) survey_.OnAnswer(evs_, ev);
  }
  EXPECT_EQ(evs_.StateOf({1, 8}), kGood);
  EXPECT_EQ(evs_.StateOf({1, 9}), kSkip);
  // However late it comes, an answer to something sent with the probes proves nothing.
  EXPECT_EQ(Hear(2 * kRtt, kSecond), 0U);
  EXPECT_EQ(Hear(2 * kRtt + 1), 28U);
  EXPECT_EQ(evs_.StateOf({1, 8}), kGood);
  EXPECT_EQ(evs_.StateOf({1, 9}), kAssumedBad);
  EXPECT_FALSE(survey_.Concerns(evs_));
}

TEST_F(Survey, NeedsEightBadEvsAndShortQueues) {
  Lose(7);
  Hear(0);
  EXPECT_EQ(probed_.size(), 0U);
  evs_.Renew({1, 0});
  Lose(1);
  Hear(0);
  EXPECT_EQ(probed_.size(), 0U);
  Lose(1);
  Hear(0, 2 * kRtt + 1);
  EXPECT_EQ(probed_.size(), 0U);
  Hear(0, 2 * kRtt);
  EXPECT_EQ(probed_.size(), 56U);
}

TEST_F(Survey, NeedsTwiceAsManySoonAfterAnother) {
  Lose(8);
  Hear(0);
  for (const Ev ev : probed_) survey_.OnAnswer(evs_, ev);
  EXPECT_EQ(Hear(3 * kRtt), 0U);
  Lose(15);
  Hear(255 * kRtt);
  EXPECT_EQ(probed_.size(), 0U);
  Hear(256 * kRtt);
  EXPECT_EQ(probed_.size(), 41U);
}

TEST(EvSet, PassesOverASkippedEvOnce) {
  EvSet evs(16, 2, 1);
  evs.Skip(kEv);
  EXPECT_EQ(std::ranges::count(Draw(evs, 7, 0b10), IdOf(kEv)), 0);
  EXPECT_GT(Uses(evs, kEv, 32), 0);
  EXPECT_EQ(evs.StateOf(kEv), kGood);
}

TEST(EvSet, OnePacketResetsOneSkippedEv) {
  EvSet evs(8, 1, 1);
  for (uint32_t index = 0; index < 8; ++index) evs.Skip(evs.At(index));
  const Ev used = evs.Next(1);
  for (uint32_t index = 0; index < 8; ++index) {
    EXPECT_EQ(evs.StateOf(evs.At(index)), evs.At(index) == used ? kGood : kSkip);
  }
}

TEST(EvSet, FollowsEveryEdgeOfTheStateDiagram) {
  using Event = void (*)(EvSet&);
  const Event skip = [](EvSet& evs) { evs.Skip(kEv); };
  const Event retire = [](EvSet& evs) { evs.Retire(kEv); };
  const Event deny = [](EvSet& evs) { evs.Deny(kEv); };
  const Event allow = [](EvSet& evs) { evs.Allow(kEv); };
  const Event answer = [](EvSet& evs) {
    evs.OnProbeAnswered(evs.TakeProbe().value_or(kEv), false);
  };
  const Event marked = [](EvSet& evs) { evs.OnProbeAnswered(evs.TakeProbe().value_or(kEv), true); };
  const auto after = [&](Event event) {
    std::vector<EvState> states;
    for (const Event start : {allow, skip, retire, deny}) {
      EvSet evs(16, 2, 1);
      start(evs);
      event(evs);
      states.push_back(evs.StateOf(kEv));
      EXPECT_EQ(evs.bad_count(), uint32_t{states.back() == kAssumedBad});
    }
    return states;
  };
  // From good, skip, assumed bad and denied.
  EXPECT_THAT(after(skip), ElementsAre(kSkip, kSkip, kAssumedBad, kDenied));
  EXPECT_THAT(after(retire), ElementsAre(kAssumedBad, kAssumedBad, kAssumedBad, kDenied));
  EXPECT_THAT(after(deny), ElementsAre(kDenied, kDenied, kDenied, kDenied));
  EXPECT_THAT(after(allow), ElementsAre(kGood, kSkip, kAssumedBad, kGood));
  EXPECT_THAT(after(answer), ElementsAre(kGood, kSkip, kGood, kDenied));
  EXPECT_THAT(after(marked), ElementsAre(kGood, kSkip, kSkip, kDenied));
}

TEST(EvSet, AnEvThatMissedAProbeMustAnswerSeveral) {
  EvSet evs(16, 2, 1);
  evs.Retire(kEv);
  EXPECT_FALSE(evs.OnProbeAnswered(kEv, false)) << "nothing was asked yet";
  EXPECT_EQ(evs.TakeProbe(), kEv);
  EXPECT_EQ(evs.TakeProbe(), std::nullopt);
  evs.StartProbeRound();
  for (int answers = 1; answers <= EvSet::kProbesToReturn; ++answers) {
    EXPECT_EQ(Uses(evs, kEv, 64), 0);
    ASSERT_EQ(evs.TakeProbe(), kEv);
    EXPECT_EQ(evs.OnProbeAnswered(kEv, false), answers == EvSet::kProbesToReturn);
    EXPECT_FALSE(evs.OnProbeAnswered(kEv, false)) << "a duplicate counts for nothing";
  }
  EXPECT_GT(Uses(evs, kEv, 64), 0);
}

TEST(EvSet, WhileLossesAreByChanceItTakesTwoToRetireAnEv) {
  EvSet evs(16, 2, 1);
  const auto lose_by_chance = [&] {
    if (!evs.OnLoss(kEv)) return false;
    EXPECT_EQ(evs.TakeProbe(), kEv);
    return evs.OnProbeAnswered(kEv, false);
  };
  for (int loss = 0; loss < 16; ++loss) ASSERT_TRUE(lose_by_chance());
  EXPECT_FALSE(lose_by_chance());
  EXPECT_EQ(evs.StateOf(kEv), kGood);
  EXPECT_TRUE(lose_by_chance());

  EXPECT_GT(Uses(evs, kEv, 4096), 0);
  EXPECT_TRUE(lose_by_chance()) << "there has been no loss for a long time";
}

TEST(EvSet, AnOutageThatEndsIsNotTakenForChance) {
  EvSet evs(64, 2, 1);
  for (uint32_t index = 0; index < 64; index += 2) ASSERT_TRUE(evs.OnLoss(evs.At(index)));
  while (evs.TakeProbe()) continue;
  evs.StartProbeRound();
  while (const std::optional<Ev> ev = evs.TakeProbe()) evs.OnProbeAnswered(*ev, false);
  ASSERT_EQ(evs.bad_count(), 0);
  EXPECT_TRUE(evs.OnLoss(kEv));
}

TEST(EvSet, ADeadPathIsSoonRetiredAmongChanceLosses) {
  testing::ForEachSeed(20, [](uint64_t seed) {
    Random random(seed);
    EvSet evs(256, 8, seed);
    int lost_on_dead_path = 0;
    for (int packet = 0; packet < 20'000; ++packet) {
      const Ev ev = evs.Next(evs.UsablePlanes(kAll));
      const bool died = packet >= 10'000;
      lost_on_dead_path += died && ev == kEv ? 1 : 0;
      if ((died && ev == kEv) || random.Chance(0.05)) evs.OnLoss(ev);
      const std::optional<Ev> probed = evs.TakeProbe();
      if (probed && !(died && probed == kEv)) evs.OnProbeAnswered(*probed, false);
    }
    EXPECT_EQ(evs.StateOf(kEv), kAssumedBad);
    EXPECT_LE(lost_on_dead_path, 12);
  });
}

TEST(EvSet, TriesBadEvsAgainWhenNoneIsLeftButNeverDeniedOnes) {
  EvSet evs(2, 2, 1);
  EXPECT_TRUE(evs.Deny(evs.At(0)));
  EXPECT_FALSE(evs.Deny(evs.At(1)));
  evs.Retire(evs.At(1));
  EXPECT_EQ(evs.UsablePlanes(0b01), 0b10U);
  EXPECT_EQ(evs.StateOf(evs.At(0)), kDenied);
  EXPECT_EQ(evs.StateOf(evs.At(1)), kGood);
}

TEST(EvSet, AvoidsAnEvIfThereIsAnyOther) {
  testing::ForEachSeed(50, [](uint64_t seed) {
    EvSet evs(2 + seed % 5, 1 + seed % 2, seed);
    for (int i = 0; i < 50; ++i) ASSERT_NE(evs.NextExcept(evs.UsablePlanes(kAll), {}), Ev{});
  });
  EXPECT_EQ(EvSet(1, 1, 1).NextExcept(1, {}), Ev{});
}

TEST(EvSet, NeverPicksAnInactiveEvWhateverHappens) {
  testing::ForEachSeed(40, [](uint64_t seed) {
    Random random(seed);
    EvSet evs(1 + random.Below(40), 1 + random.Below(kMaxPorts), seed);
    const auto any = [&] { return evs.At(random.Below(evs.size())); };
    for (int step = 0; step < 500; ++step) {
      evs.Skip(any());
      if (random.Chance(0.5)) evs.Retire(any());
      if (random.Chance(0.1)) evs.Deny(any());
      if (random.Chance(0.1)) evs.Allow(any());
      if (random.Chance(0.1)) evs.StartProbeRound();
      if (const auto ev = evs.TakeProbe(); ev && random.Chance(0.5))
        evs.OnProbeAnswered(*ev, false);

      const PortMask planes = evs.UsablePlanes(random.Below(kAll + 1));
      const Ev ev = evs.Next(planes);
      ASSERT_TRUE(evs.Contains(ev) && HasPort(planes, ev.plane));
      ASSERT_EQ(evs.StateOf(ev), kGood);
      uint32_t bad = 0;
      for (uint32_t i = 0; i < evs.size(); ++i) bad += evs.StateOf(evs.At(i)) == kAssumedBad;
      ASSERT_EQ(evs.bad_count(), bad);
    }
  });
}

// From leaf 3 to downlink 18 of leaf 65, over any of 256 spines.
constexpr Route kRoute{
    .usids =
        {.block = 0xfcbbbb00,
         .hops = {{{0x4003, 0x800, 0}, {0x8000, 0x800, 1}, {0x4041, 0x800, 0}, {0xc012, 0x800, 0}}},
         .hop_count = 4},
    .choices = 256};
constexpr Ev kPlane2Spine7{.plane = 2, .slot = 7};

TEST(PathMap, PutsThePlaneInEveryUsidAndTheChoiceInTheSpines) {
  const Path path = PathMap(kRoute, EvMode::kSrv6, true, 0).PathOf(kPlane2Spine7);
  EXPECT_THAT(path.usids, ElementsAre(0xfcbb'bb00'5003'9007, 0x5041'd012'0000'0000));
  EXPECT_EQ(path.segment, Segment{});
  EXPECT_EQ(path.port, 2);
  EXPECT_EQ(SourcePortIn(path.entropy), 0xc000 | 7 << 3 | 2);
}

TEST(PathMap, SplitsTheRouteBetweenTheAddressAndTheSrh) {
  const Path path = PathMap(kRoute, EvMode::kSrv6Srh, true, 0).PathOf(kPlane2Spine7);
  EXPECT_THAT(path.usids, ElementsAre(0xfcbb'bb00'5003'9007, 0));
  EXPECT_THAT(path.segment, ElementsAre(0xfcbb'bb00'5041'd012, 0));
}

TEST(PathMap, SpreadsEvsEvenlyOverThePaths) {
  Route route = kRoute;
  route.choices = 8;
  const PathMap paths(route, EvMode::kSrv6, true, 2040);
  const EvSet evs(256, 8, 1);
  std::map<Segment, int> uses;
  for (uint32_t index = 0; index < evs.size(); ++index) ++uses[paths.PathOf(evs.At(index)).usids];
  EXPECT_EQ(uses.size(), 64U);
  EXPECT_THAT(uses, ::testing::Each(::testing::Pair(::testing::_, 4)));
}

TEST(PathMap, RepliesOverTheSameSpineOnThePlaneOfArrival) {
  const Entropy entropy = PathMap(kRoute, EvMode::kSrv6, true, 0).PathOf(kPlane2Spine7).entropy;
  const Path reply = PathMap(kRoute, EvMode::kSrv6, true, 0x12345).ReplyPath(entropy, 3);
  EXPECT_EQ(reply.port, 3);
  EXPECT_EQ(reply.usids[0], 0xfcbb'bb00'5803'9807);
}

TEST(PathMap, FindsTheEvOfEveryEchoAndOfNothingElse) {
  testing::ForEachSeed(40, [](uint64_t seed) {
    Random random(seed);
    const bool has_flow_label = seed / 4 % 2 == 0;
    const PathMap paths(kRoute, static_cast<EvMode>(seed % 4), has_flow_label, random.Next());
    const EvSet evs(EvSet::kMaxCount, 1 + random.Below(kMaxPorts), seed);
    for (uint32_t index = 0; index < evs.size(); ++index) {
      const Entropy entropy = paths.PathOf(evs.At(index)).entropy;
      ASSERT_EQ(paths.EvOf(entropy), evs.At(index));
      ASSERT_TRUE(has_flow_label || FlowLabelIn(entropy) == 0);
      ASSERT_EQ(paths.EvOf(entropy ^ 1U << (14 + random.Below(18))), std::nullopt);
    }
  });
}

}  // namespace
}  // namespace spraynic
