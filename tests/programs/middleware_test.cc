// libfabric, UCX and Open MPI, which find the device by themselves.
#include <cstdlib>
#include <set>

#include "absl/strings/str_cat.h"
#include "tests/programs/programs.h"

namespace spraynic::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr uint64_t kRounds = 200;

Pair FabricPingPong(const std::string& endpoint, uint64_t size, const char* provider = "verbs") {
  const std::string command =
      absl::StrCat("fi_pingpong -p ", provider, " -c -e ", endpoint, " -I ", kRounds, " -S ", size);
  return {.server = command + " -B PORT",
          .client = command + " -P PORT 127.0.0.1",
          .to_server = kRounds * size,
          .to_client = kRounds * size,
          .client_says = "MB/sec"};
}

TEST_P(Programs, Libfabric) {
  if (Succeed("run -- ls /sys/class/infiniband/spray0/device/net") == "lo\n") {
    GTEST_SKIP() << "libfabric needs an interface other than loopback, and none is up";
  }
  ExpectToWork({FabricPingPong("msg", 64), FabricPingPong("msg", 65536), FabricPingPong("rdm", 64),
                FabricPingPong("rdm", 300'000)});
}

// The provider speaks UET whatever QPs do.
auto UetFabrics() { return ::testing::Values(Fabric::kClean, Fabric::kFaulty); }

using OwnProvider = Programs;

TEST_P(OwnProvider, IsListedAndPlaysPingPong) {
  EXPECT_THAT(Succeed("run -- fi_info -p spraynic"),
              AllOf(HasSubstr("FI_EP_RDM"), HasSubstr("FI_EP_DGRAM"), Not(HasSubstr("ofi_rx"))));
  Pair datagrams = FabricPingPong("dgram", 4096, "spraynic");
  datagrams.reliable = false;
  ExpectToWork({FabricPingPong("rdm", 8, "spraynic"), datagrams,
                FabricPingPong("rdm -m tagged", 300'000, "spraynic")});
}

INSTANTIATE_TEST_SUITE_P(, OwnProvider, UetFabrics(), FabricName);

Pair UcxPerftest(const std::string& test, uint64_t size, bool reads = false) {
  return {.server = "ucx_perftest -p PORT",
          .client = absl::StrCat("ucx_perftest 127.0.0.1 -p PORT -w 10 -n ", kRounds, " -s ", size,
                                 " -t ", test),
          .to_server = reads ? 0 : kRounds * size,
          .to_client = reads ? kRounds * size : 0,
          .client_says = "Final:"};
}

TEST_P(Programs, Ucx) {
  EXPECT_THAT(Succeed("run -- ucx_info -d"),
              AllOf(ContainsRegex("Transport: rc_verbs\n# +Device: spray0:1"),
                    ContainsRegex("Transport: ud_verbs\n# +Device: spray0:1")));
  const std::string over_rc = " -d spray0:1 -x rc_verbs";
  ExpectToWork({UcxPerftest("am_lat" + over_rc, 8), UcxPerftest("put_bw -D zcopy" + over_rc, 65536),
                UcxPerftest("get -D zcopy" + over_rc, 65536, true),
                UcxPerftest("fadd" + over_rc, 8), UcxPerftest("am_lat -d spray0:1 -x ud_verbs", 8),
                UcxPerftest("tag_lat", 8), UcxPerftest("tag_bw", 300'000),
                UcxPerftest("tag_lat -E sleep", 8), UcxPerftest("tag_bw -E sleep", 8)});
}

TEST_F(InstalledTest, TwoQpsOfOneProcessTalkOnADpdkPortWithNoLink) {
  Succeed(absl::StrCat(
      "run --port memif:", File("socket"), " --address 10.9.0.1/24 --stats ", File("stats"),
      " -- ucx_perftest -l -d spray0:1 -x rc_verbs -t put_bw -D zcopy -s 65536 -w 1 -n ", kRounds));
  EXPECT_GE(Total(ReadStats(File("stats")), "rx_payload_bytes"), kRounds * 65536);
}

TEST_F(InstalledTest, UcxSendsALongMessageOnAPortInOnePiece) {
  const std::string on_port =
      absl::StrCat("run --port memif:", File("socket"), " --address 10.9.0.1/24");
  EXPECT_THAT(Succeed(on_port + " -- ucx_info -e -u t"),
              ContainsRegex("tag_send: .*65536..<rndv>"));
}

class Mpi : public Programs {
 protected:
  // An ordinary user may be unable to reach the build tree.
  Mpi() { std::filesystem::copy_file(SPRAYNIC_RANKS, File("ranks")); }

  // The devices of the ranks, once all have checked their results.
  std::vector<DeviceStats> RunRanks(int ranks, const std::string& options, const std::string& job,
                                    Nanos timeout = 2 * kPatience) const {
    const ProcessResult result = Finish(
        Run(File("stats"), options,
            absl::StrCat("mpirun --oversubscribe --mca oob_tcp_if_include lo --mca btl self ",
                         layers_, " -n ", ranks, " ", File("ranks"), " ", job)),
        timeout);
    EXPECT_EQ(result.exit_code, 0) << result;
    EXPECT_THAT(result.out, HasSubstr("all correct"));
    ExpectFaultsAsAsked();
    std::vector<DeviceStats> devices = ReadStats(File("stats"));
    // Open MPI also opens devices only to look at them.
    std::erase_if(devices, [](const auto& each) { return each.counters.at("rx_messages") == 0; });
    EXPECT_EQ(devices.size(), ranks);
    return devices;
  }

  // Returns the hosts that the ranks were on.
  std::set<std::string> RunCollectives(const std::string& options) const {
    std::set<std::string> hosts;
    for (const DeviceStats& rank : RunRanks(4, options, "collectives")) {
      // The largest alltoall alone brings a mebibyte from each of the others.
      EXPECT_GT(rank.counters.at("rx_payload_bytes"), 3 << 20);
      hosts.insert(rank.description);
    }
    return hosts;
  }

  std::string layers_;  // Options of mpirun.
};

TEST_P(Mpi, CollectivesWithAHostForEachRank) { EXPECT_EQ(RunCollectives("").size(), 4); }

TEST_P(Mpi, CollectivesOnOneHost) {
  EXPECT_THAT(RunCollectives("--host 5"), ::testing::ElementsAre("host 5 of fabric lab"));
}

TEST_P(Mpi, TwoSendersKeepGoingInFlatMemory) {
  const char* chosen = std::getenv("SPRAYNIC_SOAK_SECONDS");
  const int seconds = chosen != nullptr ? std::stoi(chosen) : GetParam() == Fabric::kClean ? 3 : 10;
  RunRanks(3, "", absl::StrCat("incast ", seconds), seconds * kSecond + 2 * kPatience);
}

INSTANTIATE_TEST_SUITE_P(, Mpi, EveryFabric(), FabricName);

class MpiOnOwnProvider : public Mpi {
 protected:
  MpiOnOwnProvider() { layers_ = "--mca pml cm --mca mtl ofi"; }
};

TEST_P(MpiOnOwnProvider, Collectives) {
  EXPECT_EQ(RunCollectives(GetParam() == Fabric::kClean ? "--host 5" : "").size(),
            GetParam() == Fabric::kClean ? 1 : 4);
  // QPs never keep a message for later, so this shows that it was not the verbs provider.
  EXPECT_GT(Total(ReadStats(File("stats")), "rx_unexpected"), 0);
}

TEST_P(MpiOnOwnProvider, TwoSendersKeepGoingInFlatMemory) { RunRanks(3, "", "incast 3"); }

INSTANTIATE_TEST_SUITE_P(, MpiOnOwnProvider, UetFabrics(), FabricName);

}  // namespace
}  // namespace spraynic::testing
