// `spraynic ctl` acting on other processes, and programs linked to an installed tree.
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_cat.h"
#include "tests/cli/installation.h"

namespace spraynic::testing {
namespace {

using Json = nlohmann::json;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;
using Names = std::set<std::string>;

class Ctl : public InstalledTest {
 protected:
  // Host 0 sends to host 8, under the next leaf.
  static std::string Generator(const std::string& options) {
    return "gen --transport mrc --verify " + options;
  }

  std::string Refusal(const std::string& line) const {
    const ProcessResult result = Finish(Installed(line));
    EXPECT_NE(result.exit_code, 0) << line;
    return result.err;
  }

  // The different values of `field` in the Writes that host 0 sent.
  Names OnTheWire(const std::string& field) const {
    Names values;
    for (const Json& frame : Objects(Succeed("decode --json", {File("pcap")}))) {
      const std::string source = frame.value("src", "");
      if (!frame.contains("rkey") || (source != "10.200.0.1" && !source.ends_with("::1"))) continue;
      values.insert(frame[field].is_string() ? frame[field].get<std::string>()
                                             : frame[field].dump());
    }
    return values;
  }

  static std::vector<Json> Objects(const std::string& lines) {
    std::vector<Json> objects;
    for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
      objects.push_back(Json::parse(line));
    }
    return objects;
  }

  // Those that have carried more than acknowledgements could account for.
  Names BusySpines() const {
    Names names;
    const Json report = Json::parse(Succeed("fabric show default --json"));
    for (const Json& spine : report["spines"]) {
      if (spine["bytes"] > 20'000) names.insert(spine["name"].get<std::string>());
    }
    return names;
  }

  Json Evs() const { return Json::parse(Succeed("ctl show ev 1 --json"))["evs"]; }
};

TEST_F(Ctl, ExplicitSourceRoutesDecideTheFramesAndTheSpines) {
  Succeed("ctl --host 0 create format 1 srv6");
  Succeed(
      "ctl --host 0 create ev 1 --format 1 1/fcbb:bb00:4000:8005:4001:c000:: "
      "3/FCBB:BB00:5000:9002:5001:D000::");
  Succeed("ctl create ev 1");  // For every other host.
  Succeed(Generator("--host 0 --ev-profile 1 --count 8 --pcap"), {File("pcap")});
  EXPECT_THAT(OnTheWire("srv6_dst"), UnorderedElementsAre("fcbb:bb00:4000:8005:4001:c000::",
                                                          "fcbb:bb00:5000:9002:5001:d000::"));
  EXPECT_THAT(BusySpines(), UnorderedElementsAre("spine:0.5", "spine:2.2"));
}

TEST_F(Ctl, AWideFormatPutsTheRestOfTheRouteInAnSrh) {
  Succeed("ctl --host 0 create format 1 srv6 128 128");
  Succeed("ctl --host 0 create ev 1 --format 1 2/fcbb:bb00:4800:8803::+fcbb:bb00:4801:c800::");
  Succeed("ctl create ev 1");
  Succeed(Generator("--host 0 --ev-profile 1 --count 8 --pcap"), {File("pcap")});
  EXPECT_THAT(OnTheWire("srh_segments"), ElementsAre(R"(["fcbb:bb00:4801:c800::"])"));
  EXPECT_THAT(BusySpines(), ElementsAre("spine:1.3"));
}

TEST_F(Ctl, GeneratedSourceRoutesKeepToTheirRange) {
  Succeed("ctl --host 0 create format 1 srv6 32 16 16");
  Succeed(
      "ctl --host 0 create ev 1 --format 1 --count 16 --port-step 0x800 "
      "--field 32,init=0xfcbbbb00 --field 16,init=0x4000 --field "
      "16,init=0x8000,mask=7,min=4,max=5");
  Succeed("ctl create ev 1");
  Succeed(Generator("--host 0 --ev-profile 1 --count 32"));
  Names expected;
  for (int index = 0; index < 16; ++index) {
    expected.insert(absl::StrCat("spine:", index / 2, ".", 4 + index % 2));
  }
  EXPECT_EQ(BusySpines(), expected);
}

TEST_F(Ctl, AStructuredEvFillsTheFlowLabelAndThePort) {
  Succeed("ctl create format 1 structured");
  Succeed("ctl create ev 1 --format 1 1/0x1234c008 2/0xabcdc011");
  Succeed(Generator("--host 0 --ev-profile 1 --gid-index 1 --count 8 --pcap"), {File("pcap")});
  EXPECT_THAT(OnTheWire("entropy"),
              UnorderedElementsAre(std::to_string(0x1234c008), std::to_string(0xabcdc011)));
}

// Every EV has the same value, so only the record of what was sent can tell them apart.
TEST_F(Ctl, FollowsAndSteersARunningProgram) {
  Succeed("fabric create default --forwarding structured");  // So that value is spine 1 each way.
  Succeed("ctl create format 1 udp");
  Succeed("ctl create ev 1 --format 1 1/0xc008 2/0xc008 3/0xc008");
  const auto watcher = Start(Installed("ctl watch --json"));
  ASSERT_TRUE(Eventually([&] { return !watcher->err().empty(); }));
  const auto traffic = Start(Installed(Generator("--ev-profile 1 --seconds none --rate 200")));
  ASSERT_TRUE(Eventually([&] { return BusySpines().size() == 3; }));
  EXPECT_THAT(Refusal("ctl delete ev 1"), HasSubstr("in use"));

  const auto reported = [&](const std::string& state) {
    return Eventually([&] {
      return watcher->out().find(R"("ev":"2/0xc008","state":")" + state) != std::string::npos;
    });
  };
  Succeed("fabric down default spine:1.1");
  EXPECT_TRUE(reported("assumed-bad")) << watcher->out();
  Succeed("fabric up default spine:1.1");
  EXPECT_TRUE(reported("good")) << watcher->out();

  Succeed("ctl deny ev 1 1/0xc008");
  EXPECT_EQ(Evs()[0]["state"], "denied");
  Succeed("ctl replace 1 3/0xc008 8/0xc008");
  EXPECT_TRUE(Eventually([&] { return BusySpines().contains("spine:7.1"); }));

  traffic->Kill(SIGINT);
  EXPECT_EQ(Finish(*traffic).exit_code, 0);
  Succeed("ctl delete ev 1");
}

TEST_F(Ctl, AKilledProgramLetsGoOfItsProfileAndAnsweredProbesUntilThen) {
  Succeed("ctl create cc 2 max_cwnd=100000 gamma=0.7");
  const auto user = Start(Installed("ctl --host 8 --cc-profile 2 watch"));
  ASSERT_TRUE(Eventually([&] { return !user->err().empty(); }));
  EXPECT_THAT(Refusal("ctl delete cc 2"), HasSubstr("in use"));

  Succeed("ctl --host 8 deny port 3");
  const ProcessResult probed = Finish(Installed("ctl probe 10.200.0.9 --json --timeout-ms 1000"));
  EXPECT_EQ(probed.exit_code, 1);
  const Json probes = Json::parse(probed.out)["probes"];
  for (int plane = 0; plane < 8; ++plane) EXPECT_EQ(probes[plane]["answered"], plane != 2);

  user->Kill();
  Finish(*user);
  EXPECT_THAT(Succeed("ctl list"), HasSubstr("gamma=0.7 max_cwnd=100000"));
  Succeed("ctl delete cc 2");
}

TEST_F(Ctl, ADeniedPortIsAvoidedByAVerbsProgram) {
  Succeed("ctl deny port 1 2 3 4 5 6");
  Succeed("ctl allow port 6");
  Succeed(Generator("--count 32"));
  const Json planes = Json::parse(Succeed("fabric show default --json"))["planes"];
  for (int plane = 0; plane < 8; ++plane) EXPECT_EQ(planes[plane]["frames"] != 0, plane >= 5);
}

TEST_F(Ctl, ExplainsMistakesAndLeavesNothingHalfMade) {
  Succeed("ctl create format 1 UDP");
  EXPECT_THAT(Refusal("ctl create format 1 udp"), HasSubstr("exists"));
  EXPECT_THAT(Refusal("ctl create ev 1 --format 1 1/0x12345"), HasSubstr("16 bits"));
  EXPECT_THAT(Refusal("ctl create ev 1 --format 1 50000"), HasSubstr("PORT/VALUE"));
  EXPECT_THAT(Refusal("ctl create cc 1 speed=9"), HasSubstr("max_cwnd"));
  EXPECT_THAT(Refusal("ctl show ev 1"), HasSubstr("does not exist"));
  EXPECT_THAT(Refusal(Generator("--ev-profile 1")), HasSubstr("ev profile 1 is not ONLINE"));
  EXPECT_EQ(Json::parse(Succeed("ctl list --json"))["profiles"].size(), 1);
}

using Linking = InstalledTest;

TEST_F(Linking, TheVerbsExampleRuns) {
  EXPECT_EQ(BuildAndRunExample("verbs_send", "spraynic-verbs"),
            "spray0 received: Hello over verbs\n");
}

TEST_F(Linking, TheMrcExampleRuns) {
  EXPECT_EQ(BuildAndRunExample("mrc_write", "spraynic-mrc"),
            "1048576 bytes arrived intact, with immediate 42\n");
}

TEST_F(Linking, EveryNameIsTheOneLibraryAndNoneIsInTheLoadersPath) {
  for (const char* name : {"libmrc.so", "lib_mrc.so", "libnv_mrc.so"}) {
    EXPECT_TRUE(
        equivalent(libraries_ / "spraynic" / name, libraries_ / "spraynic/libibverbs.so.1"));
  }
  for (const auto& entry : std::filesystem::directory_iterator(libraries_)) {
    EXPECT_TRUE(entry.is_directory()) << entry;
  }
}

}  // namespace
}  // namespace spraynic::testing
