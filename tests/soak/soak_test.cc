// Processes talk in real time while frames are lost, parts of the fabric flap, and the processes
// themselves are stopped, killed and started again.
#include <gtest/gtest.h>

#include <chrono>
#include <iostream>
#include <map>
#include <thread>

#include "absl/strings/str_format.h"
#include "drivers/local/local_fabric.h"
#include "lib/base/random.h"
#include "tests/soak/footprint.h"
#include "tests/soak/peer.h"
#include "tests/support/child.h"
#include "tests/support/process.h"
#include "tests/support/seeds.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

// Each transport has a group of three, which all talk to each other. The last of each is mortal,
// and the first of all three share a host.
constexpr std::array kTransports = {"uet", "mrc", "roce"};
constexpr uint32_t kGroupSize = 3, kPeers = kTransports.size() * kGroupSize;
constexpr char kSharedHost[] = "1";

// One fault begins in each tick. The others are short enough that no QP or CM runs out of retries.
constexpr Nanos kTick = 100 * kMillisecond;
constexpr int kLongestStop = 15, kRestAfterStop = 10, kLongestOutage = 4, kLongestDeath = 5;
constexpr int kLongestRound = 300, kFewestRounds = 4;

// Pools fill in the first half of a run, so only the second must be flat.
constexpr uint64_t kSpareAnonymousKib = 1024, kSpareDirectoryKib = 16;

constexpr bool IsMortal(uint32_t peer) { return peer % kGroupSize == kGroupSize - 1; }

std::vector<uint32_t> PartnersOf(uint32_t peer) {
  std::vector<uint32_t> partners;
  for (uint32_t other = 0; other < kPeers; ++other) {
    if (other != peer && other / kGroupSize == peer / kGroupSize) partners.push_back(other);
  }
  return partners;
}

class Chaos {
 public:
  explicit Chaos(uint64_t seed) : seed_(seed), random_(seed) {
    FabricConfig config = LocalFabricDefaults();
    config.topology = {.planes = 4, .radix = 6};
    Must(LocalFabric::Create(kDefaultFabric, config));
    fabric_ = Must(LocalFabric::Open(kDefaultFabric));
    // The sharers first, so that no other takes their host.
    for (uint32_t peer = 0; peer < kPeers; peer += kGroupSize) Launch(peer);
    Eventually([&] { return fabric_->Members().size() == kTransports.size(); });
    for (uint32_t peer = 0; peer < kPeers; ++peer) {
      if (!peers_[peer]) Launch(peer);
    }
  }

  // Then undoes every fault but the impairments.
  void Rage(int ticks) {
    for (const int last = tick_ + ticks; tick_ < last || !agenda_.empty(); ++tick_) {
      if (tick_ < last) Strike();
      std::this_thread::sleep_for(std::chrono::nanoseconds(kTick));
      while (!agenda_.empty() && agenda_.begin()->first <= tick_)
        agenda_.extract(agenda_.begin()).mapped()();
      CheckPeers();
    }
  }

  // Until every peer has checked a new message from each of its partners.
  void AwaitProgress() {
    std::map<std::pair<uint32_t, uint32_t>, uint64_t> awaited;
    for (uint32_t peer = 0; peer < kPeers; ++peer) {
      for (const uint32_t from : PartnersOf(peer))
        awaited[{peer, from}] = board_->rows[peer].messages_from[from];
    }
    Eventually([&] {
      CheckPeers();
      std::erase_if(awaited, [&](const auto& each) {
        return board_->rows[each.first.first].messages_from[each.first.second] > each.second;
      });
      return awaited.empty();
    });
    if (!awaited.empty())
      throw std::runtime_error("these have stalled: " + ::testing::PrintToString(awaited));
  }

  const LocalFabric& fabric() const { return *fabric_; }
  pid_t PidOf(uint32_t peer) const { return peers_[peer]->pid(); }

  std::string Totals() const {
    uint64_t messages = 0, bytes = 0, streams = 0;
    for (const Scoreboard::Row& row : board_->rows) {
      for (const uint64_t count : row.messages_from) messages += count;
      bytes += row.bytes;
      streams += row.streams_sent;
    }
    return absl::StrFormat("%d messages, %d MB, %d connections; %d deaths, %d stops, %d flaps",
                           messages, bytes / 1'000'000, streams, deaths_, stops_, flaps_);
  }

 private:
  void Launch(uint32_t peer) {
    peers_[peer].emplace([&] {
      // Or the kernel would hang up on a run in the background, when its shell ends during a stop.
      setpgid(0, 0);
      setenv("SPRAYNIC_TRANSPORT", kTransports[peer / kGroupSize], 1);
      if (peer % kGroupSize == 0) setenv("SPRAYNIC_HOST", kSharedHost, 1);
      RunPeer({peer, PartnersOf(peer), 40 * kMillisecond, 3000, false, seed_}, *board_);
    });
  }

  void CheckPeers() {
    for (uint32_t peer = 0; peer < kPeers; ++peer) {
      if (!peers_[peer]) continue;
      const std::optional<int> code = peers_[peer]->ExitCode();
      const std::string said = peers_[peer]->err();
      if (code.value_or(0) != 0 || !said.empty()) {
        throw std::runtime_error(absl::StrFormat("peer %d, on %s, in tick %d: exit code %d: %s",
                                                 peer, kTransports[peer / kGroupSize], tick_,
                                                 code.value_or(0), said));
      }
    }
  }

  void After(int ticks, std::function<void()> action) {
    agenda_.emplace(tick_ + ticks, std::move(action));
  }

  void Strike() {
    const uint32_t kind = random_.Below(10), peer = random_.Below(kPeers);
    if (kind < 2) return Impair();
    if (kind < 6) return Flap();
    if (tick_ < spared_until_[peer]) return;
    IsMortal(peer) && kind < 9 ? End(peer) : Stop(peer);
  }

  void Impair() {
    const auto up_to = [&](double most) {
      return random_.Chance(0.5) ? most * random_.Below(100) / 100 : 0;
    };
    Must(fabric_->EditImpairments([&](FabricConfig& config) {
      config.impairments = {.loss = up_to(0.03),
                            .reorder = up_to(0.1),
                            .duplicate = up_to(0.02),
                            .corrupt = up_to(0.01),
                            .trim = up_to(0.05)};
      return absl::OkStatus();
    }));
  }

  // Planes and switches come first among the parts, and would seldom be picked from all of them.
  void Flap() {
    const Topology& topology = fabric_->topology();
    const std::string part = topology.PartName(
        random_.Below(random_.Chance(0.5) ? topology.LinkPart(0) : topology.part_count()));
    Must(fabric_->SetUp({{part}}, false));
    After(random_.Below(kLongestOutage), [=, this] { Must(fabric_->SetUp({{part}}, true)); });
    ++flaps_;
  }

  void Stop(uint32_t peer) {
    const int ticks = random_.Below(kLongestStop);
    peers_[peer]->Signal(SIGSTOP);
    // It may hold the lock that the next fault needs, so it is continued by the clock.
    wakers_[peer] = std::jthread([pid = PidOf(peer), ticks] {
      std::this_thread::sleep_for(std::chrono::nanoseconds(ticks * kTick));
      kill(pid, SIGCONT);
    });
    After(ticks, [=, this] { wakers_[peer].join(); });
    spared_until_[peer] = tick_ + ticks + kRestAfterStop;
    ++stops_;
  }

  void End(uint32_t peer) {
    Scoreboard::Row& row = board_->rows[peer];
    if (random_.Chance(0.25)) {
      row.exiting_life = row.life.load();
    } else {
      ++row.life;
      peers_[peer].reset();
    }
    const int ticks = random_.Below(kLongestDeath);
    After(ticks, [=, this] {
      ++board_->rows[peer].life;
      Launch(peer);
    });
    spared_until_[peer] = tick_ + ticks + 1;
    ++deaths_;
  }

  const uint64_t seed_;
  Random random_;
  const std::shared_ptr<Scoreboard> board_ = Scoreboard::Create();
  std::unique_ptr<LocalFabric> fabric_;
  std::array<std::optional<Child>, kPeers> peers_;
  std::array<std::jthread, kPeers> wakers_;
  std::array<int, kPeers> spared_until_{};
  std::multimap<int, std::function<void()>> agenda_;  // By tick.
  int tick_ = 0;
  int deaths_ = 0, stops_ = 0, flaps_ = 0;
};

// Of the peers that are never killed, and of the directory.
struct Holdings {
  static Holdings Of(const Chaos& chaos, const std::filesystem::path& path) {
    Holdings holdings{.directory = DirectoryFootprint::Of(path)};
    for (uint32_t peer = 0; peer < kPeers; ++peer) {
      if (IsMortal(peer)) continue;
      const ProcessFootprint footprint = ProcessFootprint::Of(chaos.PidOf(peer), path);
      holdings.descriptors += footprint.descriptors;
      holdings.other_files += footprint.other_files;
      holdings.rings += footprint.rings.size();
      holdings.rings_of_the_dead += std::ranges::count_if(footprint.rings, [&](const auto& ends) {
        return !chaos.fabric().IsPresent(ends[0]) || !chaos.fabric().IsPresent(ends[1]);
      });
      holdings.anonymous_kib.push_back(footprint.anonymous_kib);
    }
    return holdings;
  }

  bool IsWithin(const Holdings& first) const {
    return descriptors <= first.descriptors && other_files <= first.other_files &&
           rings_of_the_dead == 0 && rings <= 2 * kPeers * anonymous_kib.size() &&
           directory.names.size() <= first.directory.names.size() &&
           directory.kib <= first.directory.kib + kSpareDirectoryKib;
  }

  std::string ToString() const {
    return absl::StrFormat(
        "%d descriptors, %d rings (%d dead), %d other mappings, %d names of %d KiB, KiB of memory "
        "%s",
        descriptors, rings, rings_of_the_dead, other_files, directory.names.size(), directory.kib,
        ::testing::PrintToString(anonymous_kib));
  }

  DirectoryFootprint directory;
  size_t descriptors = 0;
  size_t other_files = 0;
  // More appear as peers first broadcast to each other, up to one each way for each pair.
  size_t rings = 0;
  size_t rings_of_the_dead = 0;
  std::vector<uint64_t> anonymous_kib;
};

TEST(Soak, SurvivorsStayCorrectAndFlat) {
  const char* seconds = std::getenv("SPRAYNIC_SOAK_SECONDS");
  const int ticks = (seconds == nullptr ? 6 : std::stoi(seconds)) * kSecond / kTick;
  const int rounds = std::max(kFewestRounds, ticks / kLongestRound);
  ForEachSeed(1, [&](uint64_t seed) {
    std::cout << "seed " << seed << '\n';
    const TemporaryDirectory directory;
    Chaos chaos(seed);
    chaos.AwaitProgress();
    const Holdings first = Holdings::Of(chaos, directory.path());
    Holdings middle, latest;
    for (int round = 1; round <= rounds; ++round) {
      chaos.Rage(ticks / rounds);
      chaos.AwaitProgress();
      Eventually([&] { return (latest = Holdings::Of(chaos, directory.path())).IsWithin(first); },
                 10 * kSecond);
      std::cout << "round " << round << ": " << chaos.Totals() << "\n  " << latest.ToString()
                << '\n'
                << std::flush;
      ASSERT_TRUE(latest.IsWithin(first)) << "at first: " << first.ToString();
      if (round == rounds / 2) middle = latest;
    }
    for (size_t peer = 0; peer < latest.anonymous_kib.size(); ++peer) {
      EXPECT_LE(latest.anonymous_kib[peer], middle.anonymous_kib[peer] + kSpareAnonymousKib);
    }
  });
}

}  // namespace
}  // namespace spraynic::testing
