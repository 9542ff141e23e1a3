// `spraynic top`, `stat` and `doctor`, run as their users run them.
#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <functional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "apps/gen/endpoint.h"
#include "tests/gen/commands.h"
#include "tests/support/status.h"

namespace spraynic::gen {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using testing::Eventually;
using testing::Finish;
using ::testing::HasSubstr;
using testing::Must;
using ::testing::Not;
using testing::Start;

constexpr winsize kSmallTerminal{.ws_row = 24, .ws_col = 80};
constexpr char kLeaveScreen[] = "\x1b[?1049l";

class Watching : public ::testing::Test {
 protected:
  static std::unique_ptr<Process> Generate(const std::string& options) {
    return Start(Spraynic("gen --seconds 300 " + options));
  }

  static Json Top() { return Json::parse(Succeed(Spraynic("top --json -n 1 -d 0.2")).out); }

  // The first row of `table` to pass `test`, once there is one. Its update is left in `update_`.
  Json Await(const char* table, const std::function<bool(const Json&)>& test) {
    Json found;
    EXPECT_TRUE(Eventually([&] {
      if (!update_.is_null()) {
        const auto row = std::find_if(update_[table].begin(), update_[table].end(), test);
        if (row != update_[table].end()) return found = *row, true;
      }
      update_ = Top();
      return false;
    })) << update_;
    return found;
  }

  Json Await(const char* table, const char* key, const Json& value) {
    return Await(table, [&](const Json& row) { return row[key] == value; });
  }

  const testing::TemporaryDirectory directory_;
  Json update_;
};

TEST_F(Watching, TopShowsAQpOfEachTransport) {
  Succeed(Spraynic("fabric create rough --loss 0.01"));
  for (const std::string transport : {"uet", "mrc", "roce"}) {
    const auto sender = Generate("--fabric rough --rate 100Mbps --transport " + transport);
    const auto at_rate = [](const Json& gbps) { return gbps > 0.08 && gbps < 0.12; };
    const Json qp = Await("qps", [&](const Json& row) {
      return row["pid"] == sender->pid() && at_rate(row["tx_gbps"]) && row["retransmits"] > 0;
    });
    EXPECT_EQ(qp["transport"], transport);
    EXPECT_EQ(qp["state"], "RTS");
    EXPECT_EQ(qp["window_packets"], 1024);
    EXPECT_EQ(qp["cwnd_bytes"].is_null(), transport == "roce");
    EXPECT_GT(qp["rtt_us"], 0);
    Await("qps", [&](const Json& row) {
      return row["qpn"] == qp["peer_qpn"] && row["peer_qpn"] == qp["qpn"] &&
             at_rate(row["rx_gbps"]);
    });
  }
}

TEST_F(Watching, TopShowsFaultsAndQueues) {
  Succeed(Spraynic("fabric create slow --link-gbps 0.1"));
  Succeed(Spraynic("fabric down slow plane:5 spine:2.3"));
  const auto sender = Generate("--fabric slow --transport uet");
  EXPECT_EQ(Await("paths", "health", "bad")["plane"], 2);
  EXPECT_EQ(Await("planes", "health", "down")["plane"], 5);
  EXPECT_EQ(Await("devices", "planes", "++~++X++")["health"], "degraded");
  EXPECT_EQ(Await("networks", "network", "fabric:slow")["down"], "plane:5 spine:2.3");
  Await("queues", [](const Json& row) {
    return row["queue"] == "host:0>leaf:0.0" && row["depth_bytes"] > 0;
  });
}

TEST_F(Watching, TopShowsTheQueuesOfASwitchAndOutlastsIt) {
  const auto forwarder =
      Start(Spraynic("switch --port fabric:lab --topology multiplane:planes=2,radix=4 "
                     "--link-gbps 0.1"));
  const std::string name = absl::StrCat("switch:", forwarder->pid());
  Await("networks", "network", name);
  const auto sender = Generate("--fabric lab");
  Await("queues", [&](const Json& row) {
    return row["owner"] == name && row["peak_bytes"] > 0 && row["limit_bytes"] > 0;
  });
  forwarder->Kill(SIGSTOP);
  Await("networks",
        [&](const Json& row) { return row["network"] == name && row["health"] == "silent"; });
  forwarder->Kill();
  Finish(*forwarder);
  EXPECT_THAT(Top()["networks"].dump(), Not(HasSubstr(name)));
}

TEST_F(Watching, TopShowsAStoppedProcessAndTheRingThatWaitsForIt) {
  const auto sender = Generate("--transport uet");
  const pid_t receiver = Await("qps", [](const Json& row) { return row["rx_gbps"] > 0; })["pid"];
  kill(receiver, SIGSTOP);
  update_ = Top();
  EXPECT_EQ(Await("devices", "pid", receiver)["health"], "silent");
  EXPECT_GT(Await("queues", "queue", absl::StrCat("ring>process:", receiver))["depth_bytes"], 0);
}

// If a watcher took this, stopping it would keep every program from starting.
TEST_F(Watching, TakesNoLocks) {
  const Device device = Must(Device::Open(0));
  const int fabrics = open((directory_.path() / "fabrics/.lock").c_str(), O_RDWR);
  ASSERT_EQ(lockf(fabrics, F_TLOCK, 0), 0);
  EXPECT_EQ(Top()["networks"].size(), 1);
  EXPECT_THAT(Succeed(Spraynic("stat")).out, HasSubstr("fabric default"));
  close(fabrics);
}

TEST_F(Watching, TopScrollsThroughTenThousandQps) {
  const Device device = Must(Device::Open(0));
  std::vector<std::unique_ptr<Endpoint>> endpoints(10);
  for (auto& endpoint : endpoints) {
    endpoint = Must(Endpoint::Create(device, {.size = 1, .depth = 1, .qps = 1000}));
    Must(endpoint->Connect(endpoint->Describe()));
  }
  Await("devices", "qps", 10000);
  EXPECT_EQ(update_["qps"].size(), 10000);
  EXPECT_THAT(Succeed(Spraynic("top -n 1 -d 0.1 --show QPs,devices --rows 2")).out,
              ContainsRegex("\n# qps\n *PID [^\n]*\n([^\n]* RTS [^\n]*\n){2}\n# devices\n"));

  const Terminal terminal("top --show qps", kSmallTerminal);
  EXPECT_THAT(terminal.Type("", "1-21 of 10000"), AllOf(HasSubstr("TX-Gb/s"), HasSubstr("CWND"),
                                                        HasSubstr("RTT-us"), HasSubstr("RETX/s")));
  terminal.Type("\x1bOF", "9980-10000");
  terminal.Type("4", "HEALTH");
}

TEST_F(Watching, TopRestoresTheTerminalHoweverItEnds) {
  for (const int ending : {0, SIGINT, SIGTERM, SIGQUIT}) {
    const Terminal terminal("top", kSmallTerminal);
    terminal.Type("", "q: quit");
    EXPECT_FALSE(terminal.Echoes());
    terminal.process->Kill(ending);
    terminal.Type(ending == 0 ? "q" : "", kLeaveScreen);
    EXPECT_EQ(Finish(*terminal.process).exit_code, 0);
    EXPECT_TRUE(terminal.Echoes());
  }
  Terminal lost("top", kSmallTerminal);
  lost.Type("", "q: quit");
  lost.HangUp();
  EXPECT_EQ(Finish(*lost.process).exit_code, 0);
}

TEST_F(Watching, RefusesBadOptions) {
  const std::pair<std::string, std::string> cases[] = {
      {"top -d 0", "from 0.1"},
      {"top -d nan", "from 0.1"},
      {"top --show flows", "no table 'flows'; choose from devices"},
      {"top 1", "process 1 has no device"},
      {"stat --json --prometheus", "excludes"}};
  for (const auto& [words, complaint] : cases) {
    const ProcessResult result = Finish(Spraynic(words));
    EXPECT_NE(result.exit_code, 0) << words;
    EXPECT_THAT(result.err, HasSubstr(complaint)) << words;
  }
}

TEST_F(Watching, AProgramsNameStaysText) {
  static char name[] = "a\"b\\c\n\x1b[2J\xff\xc3\xa9";
  char* const own_name = std::exchange(program_invocation_short_name, name);
  const Device device = Must(Device::Open(0));
  program_invocation_short_name = own_name;
  const std::string repaired = "a\"b\\c\n\x1b[2J\ufffd\u00e9";
  EXPECT_EQ(Top()["devices"][0]["program"], repaired);
  EXPECT_THAT(Succeed(Spraynic("top -n 1 -d 0.1")).out, HasSubstr(R"( a"b\c??[2J??? )"));

  constexpr char kParse[] = R"(
import json, sys
from prometheus_client.parser import text_string_to_metric_families as parse
families = parse(sys.stdin.buffer.read().decode())
print(json.dumps({f.name: [f.type, [s.labels for s in f.samples]] for f in families})))";
  const ProcessResult parsed = Finish({.argv = {"/usr/bin/python3", "-c", kParse},
                                       .input = Succeed(Spraynic("stat --prometheus")).out});
  ASSERT_EQ(parsed.exit_code, 0) << parsed;
  const Json families = Json::parse(parsed.out);
  EXPECT_EQ(families["spraynic_pdcs_opened"][0], "counter");
  EXPECT_EQ(families["spraynic_pdcs_opened"][1][0]["program"], repaired);
  EXPECT_EQ(families["spraynic_plane_rx_bytes"][1].at(7)["plane"], "7");
}

TEST_F(Watching, DoctorTriesEachPartAndLeavesNothingBehind) {
  Succeed(Spraynic("fabric create unused"));
  Succeed(Spraynic("fabric create broken"));
  std::ofstream(directory_.path() / "fabrics/broken/state") << "cut short";
  Command doctor = Spraynic("doctor");
  doctor.environment = {{"SPRAYNIC_PORT", "memif:/absent/socket"}, {"SPRAYNIC_FABRIC", "absent"}};
  const std::string report = Succeed(doctor).out;
  for (const std::string part : {"directory", "UET", "MRC", "RoCEv2", "verbs", "rdmacm", "memif"}) {
    EXPECT_THAT(report, ContainsRegex("ok +" + part));
  }
  EXPECT_THAT(report, AllOf(HasSubstr("`spraynic fabric delete broken`"),
                            HasSubstr("`spraynic fabric delete unused`")));
  if (!testing::VethPair::Unavailable()) {
    EXPECT_THAT(report, ContainsRegex("ok +af_packet +a port opened"));
  }
  for (const auto& entry : std::filesystem::directory_iterator(directory_.path())) {
    EXPECT_THAT(entry.path().filename().string(), Not(HasSubstr("doctor")));
  }
}

TEST_F(Watching, DoctorGivesRemedies) {
  std::filesystem::permissions(directory_.path(), std::filesystem::perms::all);
  Command doctor = Spraynic("doctor");
  if (geteuid() == 0) {
    doctor.argv.insert(doctor.argv.begin(), {"setpriv", "--bounding-set=-all", "--inh-caps=-all"});
  }
  const ProcessResult result = Finish(doctor);
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(result.out, AllOf(ContainsRegex("NO +directory .*0700"),
                                ContainsRegex("NO +af_packet +it needs CAP_NET_RAW; run as root"),
                                ContainsRegex("NO +tap +it needs CAP_NET_ADMIN")));
}

}  // namespace
}  // namespace spraynic::gen
