// scripts/demo, without its installing and building.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "tests/support/process.h"

namespace spraynic {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::Each;
using ::testing::EndsWith;
using ::testing::Gt;
using ::testing::HasSubstr;

Command Demo() { return {.argv = {SPRAYNIC_DEMO, testing::SpraynicPath()}}; }

// The rate on each plane in the row that announces `event`, which is the last row before it acts.
std::vector<double> PlanesBefore(const std::string& output, const std::string& event) {
  std::vector<double> rates(8, -1);
  for (const absl::string_view line : absl::StrSplit(output, '\n')) {
    if (!absl::EndsWith(line, "<- " + event)) continue;
    std::istringstream row{std::string(line)};
    std::string time;
    row >> time;
    for (double& rate : rates) row >> rate;
  }
  return rates;
}

TEST(Demo, TrafficLeavesAFailedPlaneAndReturns) {
  const ProcessResult result = testing::Finish(Demo());
  ASSERT_EQ(result.exit_code, 0) << result;
  SCOPED_TRACE(result.out);
  EXPECT_FALSE(result.left_children);
  EXPECT_THAT(PlanesBefore(result.out, "spine:2.0 fails"), Each(Gt(0)));
  EXPECT_THAT(PlanesBefore(result.out, "plane:5 fails"), Each(Gt(0)));
  std::vector<double> degraded = PlanesBefore(result.out, "plane:5 is repaired");
  EXPECT_EQ(degraded[5], 0);
  degraded.erase(degraded.begin() + 5);
  EXPECT_THAT(degraded, Each(Gt(0)));
  EXPECT_THAT(PlanesBefore(result.out, "spine:2.0 is repaired"), Each(Gt(0)));
  EXPECT_THAT(result.out, AllOf(HasSubstr("BW average"), ContainsRegex("\n 1048576 +[1-9]"),
                                ContainsRegex("qp_errors +0\n"), EndsWith("No write failed.\n")));
}

TEST(Demo, CleansUpAfterCtrlC) {
  const auto demo = testing::Start(Demo());
  testing::Eventually([&] { return !demo->Running() || absl::StrContains(demo->out(), "plane7"); });
  ASSERT_TRUE(demo->Running()) << demo->err();
  const std::string out = demo->out();
  const size_t start = out.find("/dev/shm/");
  const std::string directory = out.substr(start, out.find("/counters") - start);
  ASSERT_TRUE(std::filesystem::exists(directory));

  kill(-demo->pid(), SIGINT);  // A terminal signals the whole process group.
  const ProcessResult result = testing::Finish(*demo);
  EXPECT_EQ(result.exit_code, 130) << result;
  EXPECT_FALSE(result.left_children);
  EXPECT_FALSE(std::filesystem::exists(directory));
}

}  // namespace
}  // namespace spraynic
