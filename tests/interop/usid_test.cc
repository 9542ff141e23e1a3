// The guest's kernel as a uSID switch: between two of our NICs, and beside our own switch.
#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "tests/interop/guest.h"

namespace spraynic::testing {
namespace {

using ::testing::SizeIs;

class Usid : public GuestTest {
 protected:
  void SetUp() override {
    GuestTest::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    static const std::string once = OutputOf(guest().Inside({.argv = {InteropFile("usid/linux")}}));
  }

  // What comes out, a line for each frame, when usid_frames.py sends the frames of `form`.
  static std::vector<std::string> Forward(const Site& site, const std::string& form,
                                          const std::string& in, const std::string& out) {
    return absl::StrSplit(OutputOf(site.Inside(Python("usid_frames.py", {form, in, out}))), '\n',
                          absl::SkipEmpty());
  }

  // `form` names both a set of frames and a file for our switch.
  static void ExpectTheSameFrames(const std::string& form, const std::string& guest_in,
                                  const std::string& guest_out, size_t count) {
    const std::vector<std::string> by_linux = Forward(outside(), form, guest_in, guest_out);
    const Site hosts, middle;
    hosts.Join("in", middle, "west");
    hosts.Join("out", middle, "east");
    middle.Shell(R"(
      ip link set west address 02:00:00:00:01:fe
      ip link set east address 02:00:00:00:02:fe)");
    const std::unique_ptr<Process> ours =
        StartSwitch(middle, {InteropFile("usid/" + form + ".toml")});
    const std::vector<std::string> by_us = Forward(hosts, form, "in", "out");
    ASSERT_THAT(by_linux, SizeIs(count));
    ASSERT_THAT(by_us, SizeIs(count));
    for (size_t i = 0; i < count; ++i) EXPECT_EQ(by_us[i], by_linux[i]);
  }
};

TEST_F(Usid, LinuxCarriesMrcAndUetBetweenOurNics) {
  for (const char* options : {"mrc --ev-mode srv6", "mrc --ev-mode srv6-srh",
                              "mrc --ev-mode srv6 --gid-index 1", "uet --ev-mode srv6"}) {
    SCOPED_TRACE(options);
    const auto nic = [&](const char* link, int host) {
      return GeneratorEnd{outside(),
                          absl::Substitute("--transport $2 --topology multiplane:planes=1,radix=4 "
                                           "--port af_packet:$0 --address 10.3.0.$1/24,fd03::$1/64 "
                                           "--gateway fe80::1",
                                           link, host + 1, options)};
    };
    const auto frames_through_spines = [] {
      const std::string counts = guest().Shell(
          "for n in 0 1; do ip netns exec spine$n cat /sys/class/net/leaf1/statistics/tx_packets; "
          "done");
      const std::pair<std::string, std::string> each = absl::StrSplit(counts, '\n');
      return std::pair(std::stoi(each.first), std::stoi(each.second));
    };
    const auto before = frames_through_spines();
    Transfer(nic("left", 0), nic("right", 2), "127.0.0.1", "--size 65001 --count 100 --depth 4")
        .ExpectIntact();
    // Of 1,600 packets. Linux has no route that would spread them.
    const auto after = frames_through_spines();
    EXPECT_GT(after.first - before.first, 400);
    EXPECT_GT(after.second - before.second, 400);
  }
}

TEST_F(Usid, OurTopologyForwardsAsLinuxLeavesAndSpinesDo) {
  guest().Shell("ip -n leaf1 neighbour replace fd03::3 lladdr 02:00:00:00:02:01 dev right");
  ExpectTheSameFrames("topology", "left", "right", 16);
  guest().Shell("ip -n leaf1 neighbour delete fd03::3 dev right");
}

TEST_F(Usid, OurSwitchForwardsAsALinuxRouterDoes) {
  ExpectTheSameFrames("router", "west", "east", 16);
}

}  // namespace
}  // namespace spraynic::testing
