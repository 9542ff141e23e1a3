// A small or full file system gives a working device or a clear error.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include <cstring>
#include <list>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "lib/control/store.h"
#include "lib/runtime/counter_page.h"
#include "lib/sysfs/tree.h"
#include "tests/soak/peer.h"
#include "tests/support/child.h"
#include "tests/verbs/loopback.h"

namespace spraynic::testing {
namespace {

constexpr char kRemedy[] = "No space left on device; make room there";

// The user's directory is a tmpfs that only this process and its children see.
class SmallMemory : public ::testing::Test {
 protected:
  void SetUp() override {
    if (unshare(CLONE_NEWNS) != 0 ||
        mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) {
      GTEST_SKIP() << "cannot make a mount namespace: " << std::strerror(errno);
    }
  }
  void TearDown() override { umount2(directory_.path().c_str(), MNT_DETACH); }

  // In place of any earlier one.
  void Mount(size_t kib) const {
    umount2(directory_.path().c_str(), MNT_DETACH);
    const std::string options = absl::StrCat("mode=0700,size=", kib, "k");
    if (mount("spraynic-test", directory_.path().c_str(), "tmpfs", 0, options.c_str()) != 0) {
      throw std::runtime_error(absl::StrCat("cannot mount a tmpfs: ", std::strerror(errno)));
    }
  }

  uint64_t FreeBytes() const { return std::filesystem::space(directory_.path()).available; }
  void FillUp() const { Must(Must(SharedFile::Create(ballast_, 0)).Reserve(0, FreeBytes())); }

  // Fails soon if its frames cannot be sent.
  static ibv_wc_status HastyWrite(Loopback& link) {
    for (const auto& [from, to] :
         {std::pair(&link.sender, &link.receiver), std::pair(&link.receiver, &link.sender)}) {
      ibv_qp_attr attributes = Towards(GidOf(to->context), to->qp->qp_num);
      attributes.timeout = 10;
      attributes.retry_cnt = 1;
      Connect(from->qp, attributes);
    }
    return link.Write();
  }

  const TemporaryDirectory directory_;
  const std::filesystem::path ballast_ = directory_.path() / "ballast";
};

TEST_F(SmallMemory, EachAmountOfItGivesADeviceOrSaysWhyNot) {
  const auto board = Scoreboard::Create();
  const auto use_everything = [&] {
    alarm(kPatience / kSecond);
    Must(sysfs::ProvideTree());
    Loopback link;
    const auto fabric = Must(LocalFabric::Peek(kDefaultFabric));
    // As `spraynic fabric show` reads them. Nothing has been sent yet.
    for (uint32_t seat = 0; seat < fabric->seats_used(); ++seat) {
      if (fabric->CountersOf(seat).fabric[FabricCounter::kDropNoMemory] != 0) std::abort();
    }
    const auto store = Must(control::Store::Open(fabric->directory() / "control"));
    const auto claim = Must(store->MakeClaim<control::CcRecord>({}, 1));
    Must(store->Write({}, 1, control::CcRecord{}));
    Must(CounterPage::InspectAll({}, 10 * kMillisecond));
    if (HastyWrite(link) != IBV_WC_SUCCESS) throw std::runtime_error("the write failed");
    RunPeer({.targets = {0}, .once = true}, *board);
  };
  for (size_t kib = 4;; kib += 4) {
    ASSERT_LT(kib, 1024) << "the device never worked";
    Mount(kib);
    Child child(use_everything);
    if (child.Wait() == 0) break;
    ASSERT_EQ(child.Wait(), 1) << kib << " KiB: " << child.err();
    ASSERT_THAT(child.err(), ::testing::HasSubstr(kRemedy)) << kib << " KiB";
  }
}

TEST_F(SmallMemory, ADeviceOutlastsItsFillingUp) {
  Mount(4096);
  Child child([&] {
    alarm(kPatience / kSecond);
    const auto require = [](bool holds, const char* what) {
      if (!holds) throw std::runtime_error(what);
    };
    Loopback link(1 << 20);
    for (int count = 0; count < 100; ++count) Made(link.sender.Create(link.sender.QpRequest()));
    FillUp();
    require(HastyWrite(link) == IBV_WC_RETRY_EXC_ERR, "a write with no ring did not fail");
    require(Must(CounterPage::InspectAll({}, 100 * kMillisecond)).size() == 1, "no counters");
    std::filesystem::remove(ballast_);
    Join(link.sender.qp, link.receiver.qp);
    require(link.Write() == IBV_WC_SUCCESS, "a write failed after room was made");
    FillUp();
    std::ranges::fill(link.receiver.memory, 0);
    require(link.Write() == IBV_WC_SUCCESS && link.Delivered(), "a write that had its ring failed");
  });
  EXPECT_EQ(child.Wait(), 0) << child.err();
  EXPECT_THAT(child.err(), ::testing::AllOf(::testing::HasSubstr("are being dropped"),
                                            ::testing::HasSubstr(kRemedy)));
}

TEST_F(SmallMemory, SixteenProgramsAllTalkInThatOfAContainer) {
  constexpr uint64_t kSize = 64 << 20;
  for (const char* transport : {"uet", "mrc", "roce"}) {
    SCOPED_TRACE(transport);
    Mount(kSize >> 10);
    const auto board = Scoreboard::Create();
    std::vector<uint32_t> everyone(kMaxPeers);
    std::iota(everyone.begin(), everyone.end(), 0);
    std::list<Child> peers;
    for (const uint32_t index : everyone) {
      peers.emplace_back([&] {
        setenv("SPRAYNIC_TRANSPORT", transport, 1);
        RunPeer(
            {.index = index, .targets = everyone, .pace = 20 * kMillisecond, .longest_stream = 100},
            *board);
      });
    }
    const auto all_have_talked = [&] {
      return std::ranges::all_of(board->rows, [](const Scoreboard::Row& row) {
        return std::ranges::all_of(row.messages_from, [](uint64_t count) { return count >= 8; });
      });
    };
    const auto one_has_ended = [&] {
      return std::ranges::any_of(peers, [](Child& each) { return each.ExitCode().has_value(); });
    };
    Eventually([&] { return all_have_talked() || one_has_ended(); });
    EXPECT_TRUE(all_have_talked());
    // One that could not make a ring would have said so.
    for (const Child& peer : peers) EXPECT_EQ(peer.err(), "");
  }
}

}  // namespace
}  // namespace spraynic::testing
