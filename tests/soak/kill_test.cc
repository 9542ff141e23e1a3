// A process is killed at each system call of its life, and at instructions between them.
#include <gtest/gtest.h>

#include <iostream>

#include "lib/base/random.h"
#include "lib/control/store.h"
#include "lib/sysfs/tree.h"
#include "tests/soak/footprint.h"
#include "tests/soak/peer.h"
#include "tests/soak/tracer.h"
#include "tests/support/child.h"
#include "tests/support/seeds.h"
#include "tests/verbs/loopback.h"

namespace spraynic::testing {
namespace {

// Any kStride seeds in a row kill at every call, and as often a few instructions after one.
constexpr int kStride = 16;
constexpr int kStepBits = 10;
// The counters of seats that were taken and the table of ports do not shrink, but are used again.
constexpr uint64_t kSpareKib = 16;

class Killed : public ::testing::Test {
 protected:
  void SetUp() override {
    if (const auto reason = TracingUnavailable()) GTEST_SKIP() << *reason;
  }

  // `trial` says whether the process lived as long as the point.
  static void AtEachPoint(const std::function<bool(KillPoint)>& trial) {
    int kills = 0;
    ForEachSeed(1, [&](uint64_t seed) {
      Random random(seed);
      bool reached = true;
      for (int call = 1 + seed % kStride; reached && !HasFailure(); call += kStride) {
        for (const int steps : {0U, 1 + random.Below(2 << random.Below(kStepBits))}) {
          SCOPED_TRACE(::testing::Message() << "killed " << steps << " steps after call " << call);
          reached = trial({call, steps});
          kills += reached ? 1 : 0;
        }
      }
    });
    std::cout << "killed at " << kills << " points\n";
    EXPECT_GT(kills, 4);
  }

  static void RunToEnd(const std::function<void()>& body) {
    Child child([&] {
      alarm(kPatience / kSecond);
      body();
    });
    EXPECT_EQ(child.Wait(), 0) << child.err();
  }

  static void Visit() { ibv_close_device(Made(OpenDevice())); }

  // Takes part in every protocol that the user's directory has for a program.
  void Live(uint32_t target) const {
    Must(sysfs::ProvideTree());
    Visit();
    const auto store = Must(
        control::Store::Open(Must(LocalFabric::Open(kDefaultFabric))->directory() / "control"));
    const auto claim = Must(store->MakeClaim<control::CcRecord>({}, 1));
    {
      const ExclusiveSection lock = Must(store->Lock());
      Must(store->Write({}, 1, control::CcRecord{}));
    }
    RunPeer({.index = kMortal, .targets = {target}, .once = true}, *board_);
  }

  bool Kill(KillPoint point, uint32_t target) const {
    return KillAt(point, [&] { Live(target); }, [&] { ++board_->rows[kMortal].life; });
  }

  // A newcomer takes the dead process's host and port. Since it exits with its device open, one
  // more program comes after it.
  void Succeed(uint32_t target) const {
    RunToEnd([&] { Live(target); });
    RunToEnd(Visit);
  }

  static void ExpectBackTo(const DirectoryFootprint& usual, const TemporaryDirectory& directory) {
    DirectoryFootprint found;
    Eventually(
        [&] { return (found = DirectoryFootprint::Of(directory.path())).names == usual.names; },
        5 * kSecond);
    EXPECT_EQ(found.names, usual.names);
    EXPECT_LE(found.kib, usual.kib + kSpareKib);
  }

  static constexpr uint32_t kMortal = 0, kSurvivor = 1;
  const std::shared_ptr<Scoreboard> board_ = Scoreboard::Create();
};

TEST_F(Killed, TheFirstProgramLeavesNothingHalfMade) {
  const DirectoryFootprint usual = [&] {
    const TemporaryDirectory directory;
    Succeed(kMortal);
    return DirectoryFootprint::Of(directory.path());
  }();
  AtEachPoint([&](KillPoint point) {
    const TemporaryDirectory directory;
    const bool reached = Kill(point, kMortal);
    Succeed(kMortal);
    ExpectBackTo(usual, directory);
    return reached;
  });
}

TEST_F(Killed, AProgramLeavesItsPeerWorking) {
  const TemporaryDirectory directory;
  Child survivor([&] { RunPeer({.index = kSurvivor, .targets = {kMortal}}, *board_); });
  ASSERT_TRUE(Eventually([&] { return board_->rows[kSurvivor].listening_life != 0; }));
  const auto held = [&] { return ProcessFootprint::Of(survivor.pid(), directory.path()); };
  const ProcessFootprint alone = held();
  Succeed(kSurvivor);
  const DirectoryFootprint usual = DirectoryFootprint::Of(directory.path());
  AtEachPoint([&](KillPoint point) {
    const bool reached = Kill(point, kSurvivor);
    Succeed(kSurvivor);
    EXPECT_EQ(survivor.ExitCode(), std::nullopt) << survivor.err();
    ExpectBackTo(usual, directory);
    return reached;
  });
  EXPECT_TRUE(Eventually([&] { return held().rings.empty(); }));
  EXPECT_TRUE(Eventually([&] { return held().descriptors == alone.descriptors; }));
}

TEST_F(Killed, AFabricIsWholeOrGone) {
  const TemporaryDirectory directory;
  const auto manage = [] {
    Must(LocalFabric::Create("lab", LocalFabricDefaults()));
    Must(Must(LocalFabric::Join("lab", 0))->SetUp({{"plane:1"}}, false));
    Must(LocalFabric::Delete("lab"));
  };
  manage();
  const DirectoryFootprint usual = DirectoryFootprint::Of(directory.path());
  AtEachPoint([&](KillPoint point) {
    const bool reached = KillAt(point, manage);
    for (const std::string& name : Must(LocalFabric::List())) {
      EXPECT_OK(Must(LocalFabric::Join(name, 0))->SetUp({{"plane:1"}}, true));
      EXPECT_OK(LocalFabric::Delete(name));
    }
    EXPECT_TRUE(absl::IsNotFound(LocalFabric::Open("other").status()));
    ExpectBackTo(usual, directory);
    return reached;
  });
}

}  // namespace
}  // namespace spraynic::testing
