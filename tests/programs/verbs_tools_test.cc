// The programs that use verbs directly: rdma-core's examples, perftest and qperf.
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/programs/programs.h"

namespace spraynic::testing {
namespace {

using ::testing::HasSubstr;

Pair PingPong(const std::string& service, uint64_t size, const std::string& more = "") {
  constexpr uint64_t kExchanges = 300;
  const std::string command = absl::StrCat("ibv_", service, "_pingpong -g 0 -p PORT -n ",
                                           kExchanges, " -s ", size, " ", more);
  return {.server = command,
          .client = command + " 127.0.0.1",
          .to_server = kExchanges * size,
          .to_client = kExchanges * size,
          .reliable = service != "uc" && service != "ud"};
}

TEST_P(Programs, PingPongs) {
  std::vector<Pair> pairs;
  for (const char* more : {"", "-e"}) {
    for (const char* service : {"rc", "srq", "xsrq"})
      pairs.push_back(PingPong(service, 5000, more));
    for (const char* service : {"uc", "ud"}) pairs.push_back(PingPong(service, 1000, more));
  }
  pairs.push_back(PingPong("rc", 5000, "-c -N -g 1"));
  ExpectToWork(pairs);
}

Pair Perftest(const std::string& verb, const std::string& measure, const std::string& flags) {
  const bool latency = measure == "lat";
  const uint64_t count = latency ? 60 : 200;
  const uint64_t size = verb == "atomic" ? 8 : latency ? 1000 : 10'000;
  const std::string command =
      absl::StrCat("ib_", verb, "_", measure, " -F -p PORT -n ", count,
                   verb == "atomic" ? "" : absl::StrCat(" -s ", size), flags);
  const bool both_ways =
      latency ? verb == "write" || verb == "send" : absl::StrContains(flags, "-b");
  return {.server = command,
          .client = command + " 127.0.0.1",
          .to_server = both_ways || verb != "read" ? count * size : 0,
          .to_client = both_ways || verb == "read" ? count * size : 0,
          .client_says = "#iterations",
          .listens_on_tcp = !absl::StrContains(flags, "-R"),
          .reliable = !absl::StrContains(flags, "-c U"),
          // ib_send_lat -e takes the next event for that of its send. If the first reply overtakes
          // the first ACK, it reads a completion that it never polled.
          .own_flaw =
              latency && verb == "send" && absl::StrContains(flags, "-e") ? "scnt=1, ccnt=1" : ""};
}

// perftest refuses -e for writes, and has -b only for bandwidth.
std::vector<Pair> EveryPerftest(const std::string& verb) {
  std::vector<Pair> pairs;
  for (const std::string cm : {"", " -R"}) {
    for (const std::string events : {"", " -e"}) {
      if (verb == "write" && !events.empty()) continue;
      pairs.push_back(Perftest(verb, "lat", cm + events));
      pairs.push_back(Perftest(verb, "bw", cm + events));
      pairs.push_back(Perftest(verb, "bw", cm + events + " -b"));
    }
  }
  return pairs;
}

TEST_P(Programs, PerftestWrite) { ExpectToWork(EveryPerftest("write")); }
TEST_P(Programs, PerftestSend) { ExpectToWork(EveryPerftest("send")); }
TEST_P(Programs, PerftestRead) { ExpectToWork(EveryPerftest("read")); }
TEST_P(Programs, PerftestAtomic) { ExpectToWork(EveryPerftest("atomic")); }

TEST_P(Programs, PerftestOtherServices) {
  ExpectToWork({Perftest("send", "lat", " -c UD"), Perftest("write", "lat", " -c UC"),
                Perftest("send", "bw", " --use-srq"), Perftest("write", "bw", " -c XRC"),
                Perftest("read", "bw", " -c XRC"), Perftest("atomic", "bw", " -A CMP_AND_SWAP")});
}

// Without -cm1 it names its peer by LID.
TEST_P(Programs, Qperf) {
  const uint16_t port = FreeTcpPort();
  const auto server = Start(Run(File("server"), "", absl::StrCat("qperf -lp ", port)));
  ASSERT_TRUE(WaitUntilListening(*server, port));
  for (const std::string test :
       {"rc_lat", "-cm1 rc_bw", "rc_rdma_read_bw", "-cm1 rc_rdma_write_lat"}) {
    std::filesystem::remove(File("client"));
    const ProcessResult result = Finish(
        Run(File("client"), "", absl::StrCat("qperf 127.0.0.1 -lp ", port, " -to 60 -t 1 ", test)));
    EXPECT_EQ(result.exit_code, 0) << result << server->err();
    EXPECT_THAT(result.out, HasSubstr(absl::EndsWith(test, "lat") ? "latency  =" : "bw  ="));
    const std::vector<DeviceStats> client = ReadStats(File("client"));
    EXPECT_GT(Total(client, "tx_messages"), 20) << test;
  }
  ExpectFaultsAsAsked();
}

}  // namespace
}  // namespace spraynic::testing
