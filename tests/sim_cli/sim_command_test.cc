// `spraynic sim` as users run it, and the fault schedule and chart data behind it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "apps/sim/chart_data.h"
#include "apps/sim/faults.h"
#include "lib/fabric/settings.h"
#include "lib/fabric/topology.h"
#include "tests/gen/commands.h"
#include "tests/support/process.h"

namespace spraynic::sim {
namespace {

using Json = nlohmann::json;
using Words = std::vector<std::string>;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// 8 hosts, with a port in each of 2 planes.
constexpr char kSmall[] = "--topology multiplane:planes=2,radix=4 ";
constexpr char kPermutation[] = "--traffic permutation:size=1MB ";

std::string Contents(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

size_t Occurrences(const std::string& text, const std::string& part) {
  return Words(absl::StrSplit(text, part)).size() - 1;
}

class SimCommand : public ::testing::Test {
 protected:
  static ProcessResult Sim(const std::string& line, const Words& more = {}) {
    Command command = gen::Spraynic("sim " + line);
    command.argv.insert(command.argv.end(), more.begin(), more.end());
    return testing::Finish(command);
  }

  static Json SmallJson(const std::string& line, int exit_code = 0) {
    const ProcessResult result = Sim(absl::StrCat("--json ", kSmall, line));
    EXPECT_EQ(result.exit_code, exit_code) << result;
    return Json::parse(result.out);
  }

  std::string File(const std::string& name) const { return directory_.path() / name; }

  const testing::TemporaryDirectory directory_;
};

TEST_F(SimCommand, OneRunIsOneObjectThatOnlyItsCommandLineDecides) {
  const std::string line = absl::StrCat("sim --json --loss 1% ", kSmall, kPermutation);
  const ProcessResult first = gen::Succeed(gen::Spraynic(line));
  EXPECT_EQ(first.err, "");
  const Json run = Json::parse(first.out);
  EXPECT_EQ(run["transport"], "uet");
  EXPECT_EQ(run["flows"], 8);
  EXPECT_EQ(run["completed"], 8);
  EXPECT_GT(run["retransmits"], 0);
  EXPECT_GT(run["tail_us"], 40);  // 1 MB at 200 Gb/s.
  EXPECT_EQ(run["settings"]["loss"], 0.01);
  EXPECT_EQ(run["counters"]["rx_payload_bytes"], 8'000'000);

  Command again = gen::Spraynic(line);
  again.environment = {{"SPRAYNIC_TRANSPORT", "roce"}, {"SPRAYNIC_EVS", "1"}};
  EXPECT_EQ(gen::Succeed(again).out, first.out);
  EXPECT_NE(Json::parse(gen::Succeed(gen::Spraynic(line + "--seed 2")).out)["counters"],
            run["counters"]);
}

TEST_F(SimCommand, RunsEveryCombinationWithEachTransportsOwnSettings) {
  const std::string line = absl::StrCat(
      kPermutation, "--topology fat-tree:k=4 --qps 2 --transport MRC --transport roce:qps=4 ",
      "--transport uet:congestion=rccc");
  const Json runs = SmallJson(line)["runs"];
  ASSERT_EQ(runs.size(), 6);
  EXPECT_EQ(runs[0]["transport"], "mrc");
  EXPECT_EQ(runs[0]["counters"]["tx_messages"], 8 * 2);
  EXPECT_EQ(runs[1]["counters"]["tx_messages"], 8 * 4);
  EXPECT_EQ(runs[2]["settings"]["uet_cc"], "rccc");
  EXPECT_GT(runs[2]["counters"]["tx_credits"], 0);
  EXPECT_EQ(runs[3]["hosts"], 16);

  const Words lines = absl::StrSplit(Sim(kSmall + line).out, '\n', absl::SkipEmpty());
  ASSERT_EQ(lines.size(), 8);
  EXPECT_EQ(lines[0], "Traffic permutation:size=1MB");
  EXPECT_THAT(lines[6],
              AllOf(HasSubstr("fat-tree:k=4"), HasSubstr("roce:qps=4"),
                    HasSubstr(absl::StrFormat("%.1f", runs[4]["tail_us"].get<double>()))));
}

TEST_F(SimCommand, EachKindOfFaultSlowsTheRunAgainstItsBaseline) {
  for (const char* fault : {"down:part=plane:0,at=10us", "slow:part=plane:1,rate=10%",
                            "lossy:part=link:host:0-leaf:0.0,loss=0.3",
                            "flap:part=link:leaf:0.0-spine:0.0,period=10us,for=1ms",
                            "reboot:part=leaf:0.1,at=5us,for=100us"}) {
    const Json runs = SmallJson(absl::StrCat(kPermutation, "--baseline --fault ", fault))["runs"];
    EXPECT_EQ(runs[0]["faults"].size(), 0);
    EXPECT_GT(runs[1]["slowdown"], 1.05) << fault;
    EXPECT_NEAR(runs[1]["slowdown"],
                runs[1]["tail_us"].get<double>() / runs[0]["tail_us"].get<double>(), 0.001);
  }
}

TEST_F(SimCommand, AFaultCanBeForOneTopology) {
  const Json runs = SmallJson(absl::StrCat(
      kPermutation, "--topology fat-tree:k=4 --fault down:part=plane:1,topology=1"))["runs"];
  EXPECT_EQ(runs[0]["faults"].size(), 1);
  EXPECT_EQ(runs[1]["faults"].size(), 0);
}

TEST_F(SimCommand, UnfinishedFlowsStayInTheFigures) {
  const std::string line = absl::StrCat(
      "--traffic flow:from=0,to=7,size=1MB+flow:from=2,to=4,size=1MB,name==1+1 --time-limit 1ms ",
      "--fault down:part=leaf:0.0 --fault down:part=leaf:1.0 --flows ", File("flows.csv"));
  const Json run = SmallJson(line, 2);
  EXPECT_EQ(run["flows"], 2);
  EXPECT_EQ(run["completed"], 1);
  EXPECT_TRUE(run["tail_us"].is_null());
  EXPECT_GT(run["groups"][1]["tail_us"], 40);
  EXPECT_THAT(Contents(File("flows.csv")),
              ::testing::MatchesRegex("run,flow,group,[a-z_,]+\n"
                                      "0,0,flow,0,7,1000000,0.000,,(failed|unfinished)\n"
                                      "0,1,'=1\\+1,2,4,1000000,0.000,[0-9.]+,completed\n"));
  const ProcessResult table = Sim(kSmall + line);
  EXPECT_THAT(table.out, HasSubstr("never"));
  EXPECT_THAT(table.err, HasSubstr("1 of 2 flows are unfinished"));
}

TEST_F(SimCommand, ShowsProgressOnATerminalAndReportsAfterCtrlC) {
  const gen::Terminal terminal(
      absl::StrCat("sim --traffic permutation:size=100GB --transport mrc --transport uet ", kSmall),
      {.ws_row = 24, .ws_col = 80});
  ASSERT_THAT(terminal.Type("", "%"), HasSubstr("Run 1 of 2 ["));
  terminal.process->Kill(SIGINT);
  const std::string last = "uet: 8 of 8 flows are unfinished: 8 were interrupted";
  EXPECT_THAT(terminal.Type("", last), AllOf(HasSubstr("Tail"), HasSubstr(last)));
  EXPECT_EQ(testing::Finish(*terminal.process).exit_code, 2);
}

// The first run of each would take far longer than a test waits.
TEST_F(SimCommand, RefusesBadInputBeforeTheFirstRun) {
  std::ofstream(File("faults")) << "down:part=plane:0\n\nslow:part=plane:0\n";
  std::ofstream(File("kept.html")) << "kept";
  const std::pair<std::string, std::string> cases[] = {
      {"--topology fat-tree:k=5", "k must be"},
      {"--traffic incast:senders=8,size=1", "senders"},
      {"--transport tcp", "one of uet, mrc, roce"},
      {"--transport roce:uet-cc=rccc", "roce has no key 'uet-cc'"},
      {"--transport uet:cc=fast", "one of nscc, rccc, both"},
      {"--transport mrc:memory-limit=1KiB", "memory"},
      {"--mtu 1500", "mtu: '1500' is not"},
      {"--time-limit 5", "with its unit"},
      {"--baseline", "add --fault"},
      {"--fault melt:part=plane:0", "there is no fault 'melt'"},
      {"--fault down:part=spine:0.9", "there is no spine '9'"},
      {"--fault down:part=plane:0,for=0", "for must be"},
      {"--fault down:part=plane:0,at=-1us", "at must be"},
      {"--fault down:part=plane:0,topology=2", "topology must be"},
      {"--fault lossy:part=plane:0,loss=nan", "loss must be"},
      {"--fault reboot:part=plane:0,for=1us", "only a switch reboots"},
      {"--fault flap:part=plane:0,period=2ns,for=1s", "the most is 100000"},
      {"--fault flap:part=plane:0,period=1us,down=1us,for=1ms", "shorter than the period"},
      {"--topology fat-tree:k=4 --fault down:part=plane:1", "on fat-tree:k=4"},
      {"--faults " + File("faults"), "faults:3: slow needs rate="},
      {"--faults " + File("absent"), "cannot read"},
      {"--flows " + File("absent/flows.csv"), "cannot write to"},
      {"--flows " + File("kept.html"), "the same file"},
  };
  for (const auto& [line, message] : cases) {
    const ProcessResult result =
        Sim(absl::StrCat(kSmall, "--traffic permutation:size=200GB --transport uet --report ",
                         File("kept.html"), " ", line));
    EXPECT_EQ(result.exit_code, 1) << line;
    EXPECT_EQ(result.out, "") << line;
    EXPECT_THAT(result.err, HasSubstr(message)) << line;
  }
  EXPECT_EQ(Contents(File("kept.html")), "kept");
}

TEST_F(SimCommand, ExpectsMoreMemoryThanItTakesButNotTwiceAsMuch) {
  for (const char* run : {"multiplane:planes=8,radix=64 --traffic permutation:size=64KiB",
                          "fat-tree:k=8 --traffic alltoall:size=128KiB,window=2"}) {
    for (const char* transport : {"uet", "mrc", "roce"}) {
      const std::string line = absl::StrCat("--topology ", run, " --transport ", transport);
      Command timed = gen::Spraynic("sim " + line);
      timed.argv.insert(timed.argv.begin(), {"time", "-f", "%M"});
      const uint64_t kib = std::stoull(gen::Succeed(timed).err);
      EXPECT_THAT(Sim(absl::StrCat(line, " --memory-limit ", kib, "KiB")).err,
                  HasSubstr("the run needs about"))
          << line;
      EXPECT_EQ(
          Sim(absl::StrCat(line, " --time-limit 1ns --memory-limit ", 2 * kib, "KiB")).exit_code, 2)
          << line;
    }
  }
}

TEST_F(SimCommand, ABrowserDrawsEveryChartOfTheReport) {
  if (testing::Finish({.argv = {"sh", "-c", "command -v chromium"}}).exit_code != 0) {
    GTEST_SKIP() << "chromium is not installed";
  }
  const ProcessResult result =
      Sim(absl::StrCat(kSmall, "--transport mrc --transport uet --report ", File("report.html"),
                       " --fault reboot:part=spine:0.0,at=20us,for=50us --traffic"),
          {"incast:senders=7,size=500kB,name=</script><i>@data\xff"});
  ASSERT_EQ(result.exit_code, 0) << result;

  Command browser{
      .argv = {"chromium", "--headless", "--disable-gpu", "--no-first-run", "--disable-sync",
               "--disable-background-networking", "--disable-component-update",
               "--host-resolver-rules=MAP * ~NOTFOUND", "--enable-logging=stderr",
               "--user-data-dir=" + File("profile"), "--dump-dom", "file://" + File("report.html")},
      .environment = {{"HOME", directory_.path()}}};
  if (geteuid() == 0) browser.argv.emplace_back("--no-sandbox");
  const ProcessResult shown = testing::Finish(browser);
  ASSERT_EQ(shown.exit_code, 0) << shown.err;
  EXPECT_THAT(shown.err, Not(HasSubstr(":CONSOLE")));

  const std::string page = shown.out.substr(0, shown.out.find("<script"));
  EXPECT_THAT(page, AllOf(HasSubstr("&lt;/script&gt;&lt;i&gt;@data"), Not(HasSubstr("<i>")),
                          Not(HasSubstr("NaN")), Not(HasSubstr("undefined"))));
  const auto count = [&page](const std::string& section, const std::string& mark) {
    const size_t start = page.find("<section id=\"" + section);
    return Occurrences(page.substr(start, page.find("</section>", start) - start),
                       "class=\"" + mark + "\"");
  };
  EXPECT_GT(count("summary", "figure"), 0);
  EXPECT_EQ(count("completion", "line"), 2);
  EXPECT_EQ(count("goodput", "line"), 2);
  EXPECT_THAT(page, HasSubstr("Goodput (Gb/s)"));
  EXPECT_EQ(count("goodput", "fault-edge"), 1);
  EXPECT_EQ(count("paths", "area"), 2 * 3);
  EXPECT_GE(count("queues", "line"), 2);
  EXPECT_EQ(count("links", "cell"), 2 * 64);  // Each direction of 32 links.
}

FabricConfig ConfigOf(const char* spec) { return ParseFabricSpec(spec).value(); }

Words Schedule(const Words& specs, const Words& files = {}) {
  const Topology topology(ConfigOf("multiplane:planes=2,radix=4"));
  const std::vector<Change> changes =
      ScheduleFaults(ReadFaults(specs, files, 1).value(), topology).value();
  Words lines;
  for (const Change& change : changes) {
    lines.push_back(
        absl::StrCat(change.at, change.up ? " up " : " down ", change.rate, " ", change.loss));
  }
  return lines;
}

TEST(FaultSchedule, MergesFaultsOnOnePartWhateverItIsCalled) {
  EXPECT_THAT(Schedule({"slow:part=link:leaf:0.0-spine:0.1,rate=0.5,at=10ns,for=50ns",
                        "slow:part=link:spine:0.1-leaf:0.0,rate=25%,at=20ns,for=10ns",
                        "lossy:part=LINK:leaf:0.0-spine:0.1,loss=0.5,at=20ns",
                        "lossy:part=link:leaf:0.0-spine:0.1,loss=0.5,at=30ns,for=10ns",
                        "down:part=link:leaf:0.0-spine:0.1,at=40ns,for=10ns"}),
              ElementsAre("10 up 0.5 0", "20 up 0.25 0.5", "30 up 0.5 0.75", "40 down 0.5 0.5",
                          "50 up 0.5 0.5", "60 up 1 0.5"));
}

TEST(FaultSchedule, AFlapEndsUpAndRepairsNoOtherOutage) {
  EXPECT_THAT(Schedule({"flap:part=spine:0.0,period=10ns,down=4ns,for=22ns",
                        "reboot:part=spine:0.0,at=2ns,for=8ns"}),
              ElementsAre("0 down 1 0", "2 down 1 0", "4 down 1 0", "10 down 1 0", "14 up 1 0",
                          "20 down 1 0", "22 up 1 0"));
}

TEST_F(SimCommand, ReadsAFaultFileAsEditorsSaveIt) {
  std::ofstream(File("faults")) << "\xef\xbb\xbf# A comment\r\n\r\n"
                                   " Down: Part = plane:1, at = 1.5 MS, for=2µs  # Why\r\n";
  EXPECT_THAT(Schedule({}, {File("faults")}), ElementsAre("1500000 down 1 0", "1502000 up 1 0"));
}

TEST(ChartData, StaysSmallAndKeepsThePeaks) {
  constexpr uint32_t kMany = 200'000, kPeak = 123'456;
  const auto topology = std::make_shared<Topology>(ConfigOf("multiplane:planes=8,radix=128"));
  const uint32_t hot = topology->Uplink(5000, 3).queue();
  workload::Workload workload{.flows = std::vector<workload::Flow>(kMany), .groups = {{"all"}}};
  Outcome outcome{.end = kSecond, .details = Details{.links = {{hot, 1'250'000'000, 0, 100}}}};
  QueueTrace& trace = outcome.details->queues.emplace_back();
  for (uint32_t i = 0; i < kMany; ++i) {
    outcome.flows.push_back({.started = 0, .finished = i < kMany / 2 ? i + 1 : kNever});
    trace.samples.push_back({i, i == kPeak ? 9000U : 1000U});
  }
  const ChartData data(
      {.cabling = topology, .workload = std::make_shared<workload::Workload>(workload)}, outcome);

  EXPECT_LT(data.completion[0].points.size(), 1000);
  EXPECT_THAT(data.completion[0].points.back(), ::testing::Pair(kMany / 2, 0.5));

  const QueueSteps& steps = data.queues[0];
  EXPECT_LT(steps.bytes.size(), 25'000);
  uint32_t time = 0;
  size_t step = 0;
  for (; steps.bytes.at(step) != 9000; ++step) time += steps.gaps[step] + steps.lengths[step];
  EXPECT_EQ(time + steps.gaps[step], kPeak);
  EXPECT_EQ(steps.lengths[step], 1);

  uint32_t channels = 0;
  for (const HeatMap& map : data.links) {
    EXPECT_LE(map.cells.size(), 2048);
    channels += map.whole.links;
  }
  EXPECT_EQ(channels, topology->channel_count());
  const Heat& hottest = *std::ranges::max_element(data.links[0].cells, {}, &Heat::greatest_load);
  EXPECT_EQ(hottest.busiest, hot);
  EXPECT_DOUBLE_EQ(hottest.greatest_load, 0.1);
}

}  // namespace
}  // namespace spraynic::sim
