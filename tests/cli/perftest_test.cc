// Debian's perftest, with the device's counters as proof that the device carried the data.
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "tests/cli/installation.h"

namespace spraynic::testing {
namespace {

using Json = nlohmann::json;
using ::testing::HasSubstr;

constexpr uint64_t kMebibyte = 1 << 20;

uint64_t Count(const Json& device, const char* name) { return device.at("counters").at(name); }

class Perftest : public InstalledTest {
 protected:
  Command Side(const std::string& name, const std::string& options, const std::string& test) const {
    return Installed(absl::StrCat("run ", transport_.empty() ? "" : "--transport ", transport_,
                                  " --stats ", File(name), " ", options, " -- ", test, " -F -p ",
                                  port_));
  }

  void StartBoth(const Command& server, Command client, const char* address = "127.0.0.1") {
    server_ = Start(server);
    if (!WaitUntilListening(*server_, port_)) throw std::runtime_error(server_->err());
    client.argv.emplace_back(address);
    client_ = Start(client);
  }
  void StartBoth(const std::string& options, const std::string& test) {
    StartBoth(Side("server", options, test), Side("client", options, test));
  }

  // Waits for both ends, which must succeed, and reads their final counters.
  void FinishBoth() {
    for (Process* process : {client_.get(), server_.get()}) {
      const ProcessResult result = Finish(*process);
      ASSERT_EQ(result.exit_code, 0) << result;
    }
    sent_ = Json::parse(std::ifstream(File("client")));
    received_ = Json::parse(std::ifstream(File("server")));
  }

  void ExpectCarried(uint64_t bytes) {
    ASSERT_NO_FATAL_FAILURE(FinishBoth());
    EXPECT_EQ(Count(sent_, "tx_payload_bytes"), bytes);
    EXPECT_EQ(Count(received_, "rx_payload_bytes"), bytes);
    EXPECT_EQ(Count(sent_, "qp_errors"), 0);
  }

  void ExpectSprayed(uint64_t bytes) {
    constexpr size_t kPlanes = 8;
    ASSERT_NO_FATAL_FAILURE(ExpectCarried(bytes));
    ASSERT_EQ(received_.at("planes").size(), kPlanes);
    for (const Json& plane : received_.at("planes")) {
      EXPECT_GT(plane.at("rx_bytes").get<uint64_t>(), bytes / kPlanes / 4);
    }
  }

  std::vector<Json> Decode(const std::string& name) const {
    std::vector<Json> frames;
    std::istringstream lines(Succeed("decode --json", {File(name)}));
    for (std::string line; std::getline(lines, line);) frames.push_back(Json::parse(line));
    return frames;
  }

  uint64_t LiveCount(const char* name) const {
    const Json devices = Json::parse(Succeed("stat --json"));
    for (const Json& device : devices) {
      if (device.at("pid") == client_->pid()) return Count(device, name);
    }
    return 0;
  }

  // Returns once the client has completed more writes than its queue holds.
  void AwaitProgress() const {
    const uint64_t goal = LiveCount("tx_messages") + 200;
    Eventually([&] { return LiveCount("tx_messages") >= goal || !client_->Running(); });
    ASSERT_TRUE(client_->Running()) << client_->out() << client_->err();
  }

  void StartEndlessWrites(const std::string& more = "") {
    StartBoth("", "ib_write_bw --run_infinitely " + more);
    AwaitProgress();
  }

  std::string transport_ = "mrc";
  uint16_t port_ = FreeTcpPort();
  std::unique_ptr<Process> server_;
  std::unique_ptr<Process> client_;
  Json sent_;
  Json received_;
};

TEST_F(Perftest, WritesMebibytes) {
  StartBoth("", "ib_write_bw -s 1048576");
  ExpectSprayed(5000 * kMebibyte);
}

struct Variant {
  const char* name;
  const char* options;
  const char* test;
  uint64_t bytes;
};

class PerftestVariant : public Perftest, public ::testing::WithParamInterface<Variant> {};

TEST_P(PerftestVariant, CarriesEveryByteOverAllPlanes) {
  StartBoth(GetParam().options, GetParam().test);
  ExpectSprayed(GetParam().bytes);
}

constexpr const char* kShortRun = "ib_write_bw -s 65536 -n 256";
constexpr uint64_t kShortRunBytes = 16 * kMebibyte;

INSTANTIATE_TEST_SUITE_P(
    , PerftestVariant,
    ::testing::Values(Variant{"EightBytes", "", "ib_write_bw -s 8 -n 5000", 40'000},
                      Variant{"BothWays", "", "ib_write_bw -n 256 -b", kShortRunBytes},
                      Variant{"FourQps", "", "ib_write_bw -n 256 -q 4", 4 * kShortRunBytes},
                      Variant{"Ipv6", "", "ib_write_bw -n 256 -x 1", kShortRunBytes},
                      Variant{"Latency", "", "ib_write_lat -s 8 -n 64", 512},
                      Variant{"Udp", "--ev-mode udp", kShortRun, kShortRunBytes},
                      Variant{"Structured", "--ev-mode structured", kShortRun, kShortRunBytes},
                      Variant{"Srv6", "--ev-mode srv6", kShortRun, kShortRunBytes},
                      Variant{"Srh", "--ev-mode srv6-srh", kShortRun, kShortRunBytes},
                      Variant{"OtherSettings",
                              "--evs 16 --mpr 1 --udp-port 5000 --timestamps on --dynamic-mpr off "
                              "--service-time off --mrc-retry 16,7,25",
                              kShortRun, kShortRunBytes}),
    [](const auto& instance) { return instance.param.name; });

TEST_F(Perftest, RecoversFromLossAndReordering) {
  Succeed("fabric create lossy --loss 0.01 --reorder 0.05");
  StartBoth("--fabric lossy", kShortRun);
  ExpectSprayed(kShortRunBytes);
  EXPECT_GT(Count(sent_, "tx_retransmits"), 0);
  EXPECT_GT(Count(received_, "rx_out_of_order"), 0);
}

TEST_F(Perftest, ACaptureShowsMrcOverSrv6) {
  const std::string test = "ib_write_bw -s 16384 -n 16";
  StartBoth(Side("server", "", test), Side("client", "--pcap " + File("sent.pcap"), test));
  ASSERT_NO_FATAL_FAILURE(FinishBoth());
  const std::vector<Json> frames = Decode("sent.pcap");
  EXPECT_GT(frames.size(), 64);
  for (const Json& frame : frames) {
    ASSERT_TRUE(frame.at("protocol") == "mrc" && frame.at("crc_ok") == true &&
                frame.contains("srv6_dst"))
        << frame;
  }
}

TEST_F(Perftest, ACaptureShowsRoce) {
  transport_ = "roce";
  const std::string test = "ib_read_bw -s 5000 -n 16";
  StartBoth(Side("server", "", test), Side("client", "--pcap " + File("sent.pcap"), test));
  ASSERT_NO_FATAL_FAILURE(FinishBoth());
  std::set<std::string> opcodes;
  for (const Json& frame : Decode("sent.pcap")) {
    ASSERT_TRUE(frame.at("protocol") == "roce" && frame.at("crc_ok") == true) << frame;
    opcodes.insert(frame.at("opcode"));
  }
  EXPECT_THAT(opcodes, ::testing::IsSupersetOf(
                           {"rc_read_request", "rc_read_response_first", "rc_read_response_last"}));
}

TEST_F(Perftest, AnAtomicOnMrcIsRefusedWithTheRemedy) {
  StartBoth("", "ib_atomic_bw -n 16");
  const ProcessResult result = Finish(*client_);
  EXPECT_NE(result.exit_code, 0);
  EXPECT_THAT(result.err, HasSubstr("--transport uet or roce"));
}

TEST_F(Perftest, SendIsRefusedWithTheReason) {
  StartBoth("", "ib_send_bw -n 16");
  const ProcessResult result = Finish(*client_);
  EXPECT_NE(result.exit_code, 0);
  EXPECT_THAT(result.err, HasSubstr("MRC does not have Send"));
}

class PerftestOnEach : public Perftest, public ::testing::WithParamInterface<const char*> {
 protected:
  PerftestOnEach() { transport_ = GetParam(); }
};

INSTANTIATE_TEST_SUITE_P(, PerftestOnEach, ::testing::Values("uet", "roce", "mrc"),
                         [](const auto& instance) { return instance.param; });

TEST_P(PerftestOnEach, AKilledSharerOfAHostDisturbsOnlyItsPeer) {
  const auto start_pair = [&](const char* test) {
    port_ = FreeTcpPort();
    StartBoth(Side("server", "--host 1", test), Side("client", "--host 9", test));
  };
  start_pair("ib_write_bw --run_infinitely");
  AwaitProgress();
  const std::unique_ptr<Process> victim = std::move(server_), bereaved = std::move(client_);
  start_pair("ib_write_bw --run_infinitely");
  AwaitProgress();

  victim->Kill();
  const ProcessResult result = Finish(*bereaved);
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(result.err, HasSubstr("Failed status 12"));  // IBV_WC_RETRY_EXC_ERR
  AwaitProgress();
  EXPECT_EQ(LiveCount("qp_errors"), 0);

  const std::unique_ptr<Process> server = std::move(server_), client = std::move(client_);
  std::filesystem::remove(File("client"));
  start_pair(kShortRun);
  ExpectCarried(kShortRunBytes);
  EXPECT_EQ(received_.at("description"), "host 1 of fabric default");
  EXPECT_TRUE(client->Running()) << client->err();
}

TEST_F(Perftest, APausedPeerIsNotTakenForAFault) {
  // With a timer of a second, a busy machine cannot stretch the pause into a timeout.
  StartEndlessWrites("-u 18");
  server_->Kill(SIGSTOP);
  usleep(30'000);
  server_->Kill(SIGCONT);
  AwaitProgress();
  for (const char* name : {"qp_errors", "timeouts", "evs_retired"}) {
    EXPECT_EQ(LiveCount(name), 0) << name;
  }
}

TEST_F(Perftest, OutlivesASpineAndThenAPlane) {
  StartEndlessWrites();
  Succeed("fabric down default spine:2.3");
  AwaitProgress();
  EXPECT_GT(LiveCount("evs_retired"), 0);
  Succeed("fabric down default plane:5");
  AwaitProgress();
  EXPECT_EQ(LiveCount("qp_errors"), 0);
}

TEST_P(PerftestOnEach, RunsOverMemif) {
  const std::string port = "--port memif:" + File("memif.sock");
  StartBoth(Side("server", port + " --address 10.9.0.1/24", kShortRun),
            Side("client", port + " --address 10.9.0.2/24", kShortRun));
  ExpectCarried(kShortRunBytes);
}

TEST_P(PerftestOnEach, RunsOverVeth) {
  if (const auto reason = VethPair::Unavailable()) GTEST_SKIP() << *reason;
  const VethPair wire(9000);
  const TemporaryDirectory of_root;  // A packet socket needs privilege.
  const auto side = [&](int index, const char* name) {
    wire.AddAddress(index, absl::StrCat("10.8.0.", index + 1, "/24"));
    Command command =
        Side(name,
             absl::StrCat("--port af_packet:", VethPair::kInterface, " --address 10.9.0.",
                          index + 1, "/24 --pcap ", File(name), ".pcap"),
             kShortRun);
    command.uid.reset();
    command.environment.clear();
    return wire.Inside(index, command);
  };
  StartBoth(side(0, "server"), side(1, "client"), "10.8.0.1");
  ExpectCarried(kShortRunBytes);
  EXPECT_GE(wire.Statistic(1, "tx_bytes"), kShortRunBytes);
  EXPECT_NE(sent_.at("addresses"), received_.at("addresses"));

  // A packet socket has no checksum offload.
  const ProcessResult checked =
      Finish({.argv = {"tshark", "-r", File("server.pcap"), "-c", "100", "-o",
                       "ip.check_checksum:TRUE", "-o", "udp.check_checksum:TRUE", "-T", "fields",
                       "-e", "ip.checksum.status", "-e", "udp.checksum.status"}});
  const std::set<std::string> verdicts = absl::StrSplit(checked.out, '\n', absl::SkipEmpty());
  EXPECT_THAT(verdicts, ::testing::ElementsAre("1\t3")) << checked;  // Good, and not in use.
}

}  // namespace
}  // namespace spraynic::testing
