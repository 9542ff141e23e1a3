#include "drivers/local/local_driver.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "drivers/local/local_fabric.h"
#include "drivers/local/ring_files.h"
#include "lib/base/clock.h"
#include "lib/base/random.h"
#include "tests/fabric/frames.h"
#include "tests/support/child.h"
#include "tests/support/process.h"
#include "tests/support/seeds.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class LocalDriverTest : public ::testing::Test {
 protected:
  static std::unique_ptr<Driver> Attach(std::optional<int> host = std::nullopt) {
    return Must(AttachToLocalFabric(kDefaultFabric, host));
  }
  static std::string Refusal(const std::string& name, std::optional<int> host = std::nullopt) {
    return std::string(AttachToLocalFabric(name, host).status().message());
  }
  static uint64_t Count(FabricCounter counter) {
    return Must(LocalFabric::Open(kDefaultFabric))->CountersOf(0).fabric[counter];
  }
  static void Sleep(Driver& driver) { driver.Wait(driver.PrepareToWait(MonotonicNow())); }

  // Rings that this process maps, and those still on offer.
  size_t RingsAlive() const {
    size_t count = std::distance(fs::directory_iterator(fabric_), {}) - 1;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      count += line.find((fabric_ / "ring-").string()) != std::string::npos;
    }
    return count;
  }

  TemporaryDirectory directory_;
  const fs::path fabric_ = directory_.path() / "fabrics" / kDefaultFabric;
};

TEST_F(LocalDriverTest, HandsOutHostsAndTakesThemBack) {
  auto first = Attach();
  const auto second = Attach();
  EXPECT_EQ(second->info().description, "host 8 of fabric default");
  EXPECT_EQ(second->info().gbps, 250);
  EXPECT_THAT(Refusal("default", 128), HasSubstr("from 0 to 127"));
  EXPECT_THAT(Refusal("default", -1), HasSubstr("from 0 to 127"));
  EXPECT_THAT(Refusal("other"), HasSubstr("spraynic fabric create other"));
  first.reset();
  EXPECT_EQ(Attach()->info().addresses[0], HostIpv4(0));
}

TEST_F(LocalDriverTest, SharersOfAHostDivideItsQpNumbers) {
  std::vector<std::unique_ptr<Driver>> sharers(64);
  uint32_t next = DriverInfo().first_qpn;
  for (auto& sharer : sharers) {
    sharer = Attach(8);
    EXPECT_EQ(sharer->info().addresses[0], HostIpv4(8));
    EXPECT_EQ(sharer->info().first_qpn, next);
    next = sharer->info().last_qpn + 1;
  }
  EXPECT_EQ(next, 0xffffff);
  EXPECT_THAT(Refusal("default", 8), HasSubstr("64 processes"));
  const uint32_t freed = sharers[5]->info().first_qpn;
  sharers[5].reset();
  EXPECT_EQ(Attach(8)->info().first_qpn, freed);
}

TEST_F(LocalDriverTest, AFrameGoesToTheOwnerOfItsQp) {
  const std::array drivers = {Attach(0), Attach(8), Attach(8), Attach(8)};
  const auto arrivals = [&](size_t sender, const FrameSpec& spec) {
    Send(*drivers[sender], spec);
    std::vector<int> counts;
    counts.reserve(drivers.size());
    for (const auto& each : drivers)
      counts.push_back(std::ranges::count(Drain(*each), true, &Arrival::intact));
    return counts;
  };
  EXPECT_THAT(arrivals(0, {.qpn = drivers[1]->info().last_qpn}), ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(arrivals(0, {.qpn = drivers[2]->info().first_qpn}), ElementsAre(0, 0, 1, 0));
  EXPECT_THAT(arrivals(1, {.from = 8, .qpn = drivers[3]->info().first_qpn}),
              ElementsAre(0, 0, 0, 1));
  EXPECT_THAT(arrivals(0, {.qpn = 1}), ElementsAre(0, 1, 1, 1));
  EXPECT_THAT(arrivals(1, {.from = 8, .qpn = 2}), ElementsAre(0, 1, 1, 1));
  EXPECT_THAT(arrivals(0, {.mode = EvMode::kUdpPort, .group = Must(IpAddress::Parse("ff0e::1"))}),
              ElementsAre(1, 1, 1, 1));
  EXPECT_THAT(arrivals(0, {.qpn = drivers[3]->info().last_qpn + 1}), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(arrivals(0, {.to = 9, .qpn = 1}), ElementsAre(0, 0, 0, 0));
  EXPECT_EQ(Count(FabricCounter::kDropNoHost), 2);

  const auto newcomer = Attach(8);
  Send(*drivers[0], {.qpn = 1});
  EXPECT_EQ(Drain(*newcomer).size(), 1);
}

TEST_F(LocalDriverTest, AFullSharerHoldsBackOnlyWhatIsForIt) {
  const std::array drivers = {Attach(0), Attach(8), Attach(8)};
  const auto room = [&](uint32_t qpn) {
    return drivers[0]->Room(drivers[0]->RouteTo(HostIpv4(8), qpn).next_hop, 0).bytes;
  };
  const uint32_t stuck = drivers[2]->info().first_qpn;
  while (Send(*drivers[0], {.qpn = stuck}) == 0) continue;
  EXPECT_EQ(room(stuck), 0);
  EXPECT_EQ(room(1), 0);
  EXPECT_GT(room(drivers[1]->info().first_qpn), 0);
}

TEST_F(LocalDriverTest, RefusesNamesThatAreNotPlain) {
  for (const char* name : {"", ".", "..", "../x", "a/b", "/tmp/x", ".lock", "-a", "a b", "a\nb"}) {
    EXPECT_THAT(Refusal(name), HasSubstr("cannot name a fabric"));
    EXPECT_EQ(LocalFabric::Delete(name).code(), absl::StatusCode::kInvalidArgument);
  }
  EXPECT_FALSE(LocalFabric::Create(std::string(65, 'a'), {}).ok());
}

TEST_F(LocalDriverTest, StatesItsLimits) {
  ASSERT_OK(LocalFabric::Create("tiny", {.topology = {.radix = 2}}));
  ASSERT_OK(LocalFabric::Create("wide", {.topology = {.planes = 1, .radix = 32}}));
  std::vector<std::unique_ptr<Driver>> drivers(kMaxAttachments + 2);
  for (size_t i = 0; i < drivers.size(); ++i)
    drivers[i] = Must(AttachToLocalFabric(i < 2 ? "tiny" : "wide"));
  EXPECT_THAT(Refusal("tiny"), HasSubstr("all 2 hosts"));
  EXPECT_THAT(Refusal("wide"), HasSubstr("256 programs"));
}

TEST_F(LocalDriverTest, FirstUsersRaceToOneFabric) {
  std::vector<std::future<std::unique_ptr<Driver>>> racers(8);
  for (auto& racer : racers) racer = std::async(std::launch::async, [] { return Attach(); });
  for (const auto& racer : racers) racer.wait();
  std::set<uint32_t> hosts;
  for (const Member& member : Must(LocalFabric::Open(kDefaultFabric))->Members())
    hosts.insert(member.host);
  EXPECT_EQ(hosts.size(), racers.size());
}

TEST_F(LocalDriverTest, ADamagedFabricCanBeDeleted) {
  for (const uintmax_t size : {0, 100'000}) {
    Attach();
    fs::resize_file(fabric_ / "state", size);
    EXPECT_THAT(Refusal("default"), HasSubstr("spraynic fabric delete default"));
    ASSERT_OK(LocalFabric::Delete(kDefaultFabric));
  }
}

TEST_F(LocalDriverTest, WhatRoomPromisesFitsAndLeavesSpaceForControl) {
  const auto sender = Attach();
  const auto receiver = Attach();
  for (const uint32_t payload_size : {0, 60, 512, 4096}) {
    const FrameSpec spec{.payload_size = payload_size, .mode = EvMode::kUdpPort, .ipv4 = true};
    const int size = MakeFrame({}, spec).size();
    size_t sent = 0;
    while (int room = sender->Room(8, 0).bytes) {
      for (; room > 0; room -= size, ++sent) ASSERT_EQ(Send(*sender, spec), 0);
    }
    EXPECT_GT(sent * size, kRingBytes / 3);
    for (int i = 0; i < 100; ++i, ++sent)
      ASSERT_EQ(Send(*sender, {.payload_size = 12, .dscp = kDscp.control}), 0);
    EXPECT_EQ(std::ranges::count(Drain(*receiver), true, &Arrival::intact), sent);
  }
}

TEST_F(LocalDriverTest, SmallFramesLeaveSpaceToAnswerAsManyAgain) {
  const auto sender = Attach();
  const auto receiver = Attach();
  size_t sent = 0;
  for (; sender->Room(8, 0).bytes != 0; ++sent) ASSERT_EQ(Send(*sender, {.payload_size = 8}), 0);
  EXPECT_GT(sent, 700);
  for (; sent != 0; --sent)
    ASSERT_EQ(Send(*sender, {.payload_size = 12, .dscp = kDscp.control}), 0);
  Drain(*receiver);
  EXPECT_GT(sender->Room(8, 0).bytes, 0);
}

TEST_F(LocalDriverTest, AStuckReceiverComesToLookEmptyAndLoseFrames) {
  const auto sender = Attach();
  const auto receiver = Attach();
  while (Send(*sender, {}) == 0) continue;
  EXPECT_EQ(Count(FabricCounter::kDropRingFull), 1);
  EXPECT_GT(sender->Room(8, 0).retry_at, 0);
  EXPECT_EQ(sender->Room(8, 99 * kMillisecond).bytes, 0);
  EXPECT_GT(sender->Room(8, 100 * kMillisecond).bytes, 0);

  // Any progress earns it more patience.
  RxFrame frame;
  ASSERT_EQ(receiver->Receive({&frame, 1}, 0), 1);
  receiver->Release();
  EXPECT_EQ(sender->Room(8, 101 * kMillisecond).bytes, 0);
  EXPECT_TRUE(std::ranges::all_of(Drain(*receiver), &Arrival::intact));
}

// Otherwise the NIC could hold its data back for good, and never learn that the peer is dead.
TEST_F(LocalDriverTest, OnlyAReceiverThatIsReadingHasABacklog) {
  const auto sender = Attach();
  const auto receiver = Attach();
  const auto read_one = [&] {
    RxFrame frame;
    ASSERT_EQ(receiver->Receive({&frame, 1}, 0), 1);
    receiver->Release();
  };
  for (int i = 0; i < 10; ++i) Send(*sender, {});
  EXPECT_EQ(sender->Backlog(8, 0), 0);
  read_one();
  EXPECT_GT(sender->Backlog(8, 10 * kMicrosecond), 9 * kMaxPathMtu);
  EXPECT_EQ(sender->Backlog(8, kMillisecond), 0);
  read_one();
  EXPECT_EQ(sender->Backlog(8, 2 * kMillisecond), 0);  // That may have been long ago.
}

TEST_F(LocalDriverTest, ARingThatCannotBeMadeIsACountedDrop) {
  const auto sender = Attach();
  const auto receiver = Attach();
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{kRingBytes - 1, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const size_t dropped = Send(*sender, {});
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(dropped, 1);
  EXPECT_EQ(Count(FabricCounter::kDropNoMemory), 1);
  EXPECT_EQ(RingsAlive(), 0);
  EXPECT_EQ(Send(*sender, {}, kSecond), 0);
}

TEST_F(LocalDriverTest, SourcesTakeTurns) {
  const auto receiver = Attach(8);
  const std::array senders = {Attach(0), Attach(16)};
  for (int i = 0; i < 40; ++i) Send(*senders[0], {.psn = 0});
  Send(*senders[1], {.from = 16, .psn = 1});
  EXPECT_EQ(Drain(*receiver).at(16).psn, 1);
}

TEST_F(LocalDriverTest, ShapedFramesArriveOnTimeAndInOrder) {
  ASSERT_OK(LocalFabric::Create("default", {.link_gbps = 10}));
  const auto receiver = Attach(8);
  const auto far = Attach(0);
  const auto near = Attach(9);
  EXPECT_EQ(far->info().gbps, 80);
  Send(*far, {.psn = 1}, kSecond);
  Send(*near, {.from = 9, .plane = 1, .psn = 0}, kSecond);
  constexpr Nanos kTwoLinks = 8'781;  // Each of 1 us and 3390.4 ns.
  EXPECT_TRUE(Drain(*receiver, kSecond + kTwoLinks - 1).empty());
  EXPECT_EQ(receiver->PrepareToWait(kSecond), kSecond + kTwoLinks);
  const std::vector<Arrival> arrivals = Drain(*receiver, 2 * kSecond);
  ASSERT_EQ(arrivals.size(), 2);
  EXPECT_EQ(arrivals[0].psn, 0);
  EXPECT_EQ(arrivals[1].time, kSecond + 2 * kTwoLinks);
}

TEST_F(LocalDriverTest, SendersShareTheQueues) {
  ASSERT_OK(LocalFabric::Create("default", {.queue_bytes = 64 << 10}));
  const auto receiver = Attach(8);
  const std::array senders = {Attach(0), Attach(16)};
  for (Nanos now = 0; now < 100 * 340; now += 340) {
    Send(*senders[0], {}, now);
    Send(*senders[1], {.from = 16, .choice = 1}, now);
  }
  EXPECT_NEAR(std::ranges::count(Drain(*receiver, kSecond), kDscp.trimmed_last_hop, &Arrival::dscp),
              87, 4);
}

// A lost wake-up would hang this test.
TEST_F(LocalDriverTest, SleepersWakeForEveryFrame) {
  const auto volley = [](Driver& driver, const FrameSpec& spec, bool serves) {
    if (serves) Send(driver, spec);
    for (int round = 0; round < 500; ++round) {
      while (Drain(driver, MonotonicNow()).empty()) Sleep(driver);
      if (round % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(2));
      Send(driver, spec);
    }
  };
  const auto a = Attach();
  const auto b = Attach();
  const std::jthread other([&] { volley(*b, {.from = 8, .to = 0}, false); });
  volley(*a, {}, true);
}

TEST_F(LocalDriverTest, AnIdleDriverSleepsUntilInterrupted) {
  const auto driver = Attach();
  Drain(*driver);
  const Nanos soon = driver->PrepareToWait(0);
  EXPECT_GT(soon, 0);
  EXPECT_EQ(driver->PrepareToWait(soon), kNever);
  const Nanos until = MonotonicNow() + kMillisecond;
  driver->Wait(until);
  EXPECT_GE(MonotonicNow(), until);
  const std::jthread sleeper([&] { driver->Wait(kNever); });
  driver->Interrupt();
}

TEST_F(LocalDriverTest, LastWordsArriveAndThenTheRingsGo) {
  const auto stayer = Attach(8);
  auto leaver = Attach(0);
  Send(*stayer, {.from = 8, .to = 0});
  Send(*leaver, {});
  EXPECT_EQ(RingsAlive(), 4);
  leaver.reset();
  EXPECT_EQ(Drain(*stayer).size(), 1);
  EXPECT_EQ(RingsAlive(), 0);
}

TEST_F(LocalDriverTest, AKilledPeersRingsGoWithoutHelpFromOthers) {
  const auto survivor = Attach(8);
  {
    std::unique_ptr<Driver> driver;
    const Child child([&] {
      Send(*(driver = Attach(0)), {});
      pause();
    });
    ASSERT_TRUE(Eventually([&] { return !Drain(*survivor).empty(); }));
    Send(*survivor, {.from = 8, .to = 0});
  }
  Drain(*survivor, kSecond);
  EXPECT_EQ(RingsAlive(), 0);
}

TEST_F(LocalDriverTest, AForkedChildThatExitsLeavesItsParentAttached) {
  auto driver = Attach(0);
  const fs::path done = directory_.path() / "done";
  const Child child([&] {
    driver.reset();
    fs::create_directory(done);
  });
  ASSERT_TRUE(Eventually([&] { return fs::exists(done); }));
  EXPECT_EQ(Attach()->info().addresses[0], HostIpv4(8));
}

TEST_F(LocalDriverTest, AForkedChildDoesNotKeepTheLocksOfAKilledParent) {
  std::array<int, 2> lifeline{};
  ASSERT_EQ(pipe(lifeline.data()), 0);
  const fs::path lock = directory_.path() / "lock", forked = directory_.path() / "forked";
  {
    const Child parent([&] {
      const auto driver = Attach(0);
      const ExclusiveSection section = Must(ExclusiveSection::Enter(lock));
      close(lifeline[1]);
      if (fork() == 0) fs::create_directory(forked);
      char end = 0;
      _exit(read(lifeline[0], &end, 1));
    });
    ASSERT_TRUE(Eventually([&] { return fs::exists(forked); }));
    EXPECT_FALSE(Must(FileLocks::Open(lock)).TryLock(0));
  }
  EXPECT_TRUE(Must(FileLocks::Open(lock)).TryLock(0));
  EXPECT_EQ(Attach()->info().addresses[0], HostIpv4(0));
  for (const int end : lifeline) close(end);
}

TEST_F(LocalDriverTest, ANewcomerSaysWhoseLockItWaitsFor) {
  Attach();
  std::optional held = Must(ExclusiveSection::Enter(fabric_.parent_path() / ".lock"));
  Child newcomer([] { Attach(); });
  EXPECT_TRUE(Eventually([&] { return !newcomer.err().empty(); }));
  EXPECT_THAT(newcomer.err(), HasSubstr("fabrics/.lock; if it is stopped, continue or end it"));
  held.reset();
  EXPECT_EQ(newcomer.Wait(), 0);
}

TEST_F(LocalDriverTest, AProcessKilledAtAnyMomentLeavesItsHostUsable) {
  const auto survivor = Attach(8);
  ForEachSeed(40, [&](uint64_t seed) {
    {
      const Child child([] {
        for (;;) {
          const auto driver = Attach(0);
          for (int i = 0; i < 50; ++i) Send(*driver, {});
          Drain(*driver);
        }
      });
      const Nanos end = MonotonicNow() + Random(seed).Below(5 * kMillisecond);
      while (MonotonicNow() < end) {
        Send(*survivor, {.from = 8, .to = 0});
        ASSERT_TRUE(std::ranges::all_of(Drain(*survivor), &Arrival::intact));
      }
    }
    const auto successor = Attach(0);
    ASSERT_TRUE(std::ranges::all_of(Drain(*survivor), &Arrival::intact));
    Send(*survivor, {.from = 8, .to = 0, .psn = 7});
    Send(*successor, {.psn = 7});
    for (Driver* driver : {survivor.get(), successor.get()}) {
      const std::vector<Arrival> arrivals = Drain(*driver);
      ASSERT_EQ(arrivals.size(), 1);
      EXPECT_EQ(arrivals[0].psn, 7);
    }
    EXPECT_EQ(RingsAlive(), 4);
  });
}

TEST(Ring, IsSmallerOnlyWhereMemoryIsShort) {
  EXPECT_EQ(RingCapacityFor(64 << 20, 2), kRingBytes);
  EXPECT_EQ(RingCapacityFor(64 << 20, 16), 64 << 10);
  EXPECT_EQ(RingCapacityFor(uint64_t{2} << 30, kMaxAttachments), kRingBytes);
  EXPECT_EQ(RingCapacityFor(0, 2), kSmallestRingBytes);
}

TEST(Ring, KeepsFramesWholeAsItsPositionsWrap) {
  const TemporaryDirectory directory;
  const SharedFile file =
      Must(SharedFile::Create(directory.path() / "ring", Ring::FileSize(kSmallestRingBytes)));
  RingWriter writer(Must(file.Map()));
  RingReader reader(Must(file.Map()));
  Random random(1);
  uint32_t written = 0;
  uint32_t taken = 0;
  uint32_t read = 0;  // Whole, and in its turn.
  for (uint64_t bytes = 0; bytes < (uint64_t{1} << 32) + kRingBytes;) {
    for (;; ++written) {
      const uint16_t size = kMaxFrameSize - random.Below(kMaxFrameSize - 8);
      uint8_t* place = writer.Append({.size = size}, random.Below(200));
      if (place == nullptr) break;
      Store32(place, written);
      Store32(place + size - 4, written);
      bytes += size;
    }
    writer.Publish();
    reader.Take(1 + random.Below(written - read), [&](const Ring::Entry& /*entry*/, Bytes frame) {
      read += Load32(frame.data()) == read && Load32(frame.last(4).data()) == read ? 1 : 0;
      ++taken;
    });
    ASSERT_EQ(read, taken);
    reader.Release();
  }
}

}  // namespace
}  // namespace spraynic::testing
