// Every transport between two of our NICs, over what Linux can put between them, while links fail.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tests/interop/place.h"

namespace spraynic::testing {
namespace {

constexpr const char* kTopology = "--topology multiplane:planes=2,radix=4";

// A script that makes nftables drop 1% of the IPv4 packets forwarded in `family`.
std::string Loss(const char* family) {
  return absl::Substitute(R"(
    nft 'add table $0 loss
         add chain $0 loss forward { type filter hook forward priority 0; }
         add rule $0 loss forward ip version 4 numgen random mod 100 < 1 counter drop')",
                          family);
}

// NIC a sends to NIC b. Their links end in `middle_`, at a0, a1, b0 and b1. A NIC on veth has a
// namespace of its own, and one on TAP runs in the middle, where the kernel's end of a tap is.
class Namespaces : public ::testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  void SetUp() override {
    static const std::optional<std::string> unavailable = UnlessNamespaceRuns(
        "ip tuntap add trial mode tap; ip link add type veth; ip link add type bridge" +
        Loss("bridge") + Loss("ip"));
    if (unavailable) GTEST_SKIP() << *unavailable;
    middle_.emplace();
  }

  GeneratorEnd AddNic(const std::string& name, const std::string& options, int planes = 2) {
    const Site& site = on_tap_ ? *middle_ : sites_[name];
    GeneratorEnd nic{site, absl::StrCat("--transport ", transport_, " ", options)};
    for (int plane = 0; plane < planes; ++plane) {
      const std::string link = absl::StrCat(name, plane);
      if (on_tap_) {
        site.Shell(absl::Substitute(
            "ip tuntap add $0 mode tap multi_queue; ip link set dev $0 mtu $1 up", link, kLinkMtu));
      } else {
        site.Join(link, *middle_, link);
      }
      absl::StrAppend(&nic.options, on_tap_ ? " --port tap:" : " --port af_packet:", link);
    }
    return nic;
  }

  // The generator's own TCP connection stays off the links under test.
  void StartTransfer(const GeneratorEnd& a, const GeneratorEnd& b) {
    if (!on_tap_) {
      const Site& b_site = sites_.contains("b") ? sites_["b"] : *middle_;
      sites_["a"].Join("control", b_site, "control");
      a.place.Shell("ip address add 192.0.2.1/24 dev control");
      b.place.Shell("ip address add 192.0.2.2/24 dev control");
    }
    transfer_.emplace(a, b, on_tap_ ? "127.0.0.1" : "192.0.2.2",
                      "--size 65001 --depth 8 --seconds none");
    transfer_->AwaitProgress();
  }

  // The data must flow with either link out.
  void PullEachLink() {
    for (const char* link : {"a0", "a1"}) {
      middle_->Shell(absl::Substitute("ip link set dev $0 down", link));
      transfer_->AwaitProgress();
      middle_->Shell(absl::Substitute("ip link set dev $0 up", link));
      transfer_->AwaitProgress();
    }
  }

  // For a QP with no other way. The links are back well before its retries run out.
  void PullForAMoment(const std::string& links) {
    middle_->Shell(absl::Substitute(R"(
      for link in $0; do ip link set dev $$link down; done
      sleep 0.2
      for link in $0; do ip link set dev $$link up; done)",
                                    links));
    transfer_->AwaitProgress();
  }

  // RoCEv2 keeps to one path, and only the NIC at the link knows that it is down.
  void PullLinksBehindASwitch() { transport_ == "roce" ? PullForAMoment("a0 a1") : PullEachLink(); }

  void ExpectRecoveryFromLoss() {
    EXPECT_GT(transfer_->Stop().retransmits, 0);
    EXPECT_THAT(middle_->Shell("nft list ruleset"), ::testing::ContainsRegex("packets [1-9]"));
  }

  const bool on_tap_ = std::get<0>(GetParam()) == "tap";
  const std::string transport_ = std::get<1>(GetParam());
  const TemporaryDirectory directory_;
  std::optional<Site> middle_;
  std::map<std::string, Site> sites_;
  std::optional<Transfer> transfer_;
};

TEST_P(Namespaces, NicToNic) {
  StartTransfer(AddNic("a", "--address 10.0.0.1/24"),
                {*middle_,
                 "--port af_packet:a0 --port af_packet:a1 --address 10.0.0.2/24 "
                 "--transport " +
                     transport_});
  PullEachLink();
  EXPECT_THAT(transfer_->Stop().frames_sent, ::testing::Each(::testing::Gt(100)));
}

TEST_P(Namespaces, ThroughOurSwitch) {
  const GeneratorEnd a = AddNic("a", absl::StrCat(kTopology, " --address 10.200.0.1/14"));
  const GeneratorEnd b = AddNic("b", absl::StrCat(kTopology, " --address 10.200.0.3/14"));
  const std::unique_ptr<Process> forwarder =
      StartSwitch(*middle_, Words({}, absl::StrCat(kTopology,
                                                   " --port af_packet:a0@0 --port af_packet:a1@0"
                                                   " --port af_packet:b0@2 --port af_packet:b1@2"))
                                .argv);
  StartTransfer(a, b);
  PullLinksBehindASwitch();
  transfer_->Stop();
}

TEST_P(Namespaces, ThroughLinuxBridgesThatDrop) {
  // These come first, to set the indexes of a veth's two ends apart. Otherwise the kernel can take
  // a second to tell a bridge that a link is back.
  middle_->Shell("for plane in 0 1; do ip link add name plane$plane up type bridge; done");
  const GeneratorEnd a = AddNic("a", "--address 10.0.0.1/24");
  const GeneratorEnd b = AddNic("b", "--address 10.0.0.2/24");
  middle_->Shell("for link in a0 a1 b0 b1; do ip link set dev $link master plane${link#?}; done" +
                 Loss("bridge"));
  StartTransfer(a, b);
  PullLinksBehindASwitch();
  ExpectRecoveryFromLoss();
}

TEST_P(Namespaces, ThroughALinuxRouterThatDrops) {
  const GeneratorEnd a = AddNic("a", "--address 10.0.1.1/24 --gateway 10.0.1.254", 1);
  const GeneratorEnd b = AddNic("b", "--address 10.0.2.1/24 --gateway 10.0.2.254", 1);
  middle_->Shell(R"(
    echo 1 >/proc/sys/net/ipv4/ip_forward
    ip address add 10.0.1.254/24 dev a0
    ip address add 10.0.2.254/24 dev b0)" +
                 Loss("ip"));
  StartTransfer(a, b);
  PullForAMoment("a0");
  ExpectRecoveryFromLoss();
}

INSTANTIATE_TEST_SUITE_P(, Namespaces,
                         ::testing::Combine(::testing::Values("veth", "tap"),
                                            ::testing::Values("mrc", "uet", "roce")),
                         [](const auto& test) {
                           return std::get<1>(test.param) + "_on_" + std::get<0>(test.param);
                         });

}  // namespace
}  // namespace spraynic::testing
