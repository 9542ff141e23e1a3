#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "drivers/local/local_driver.h"
#include "lib/base/user_directory.h"
#include "tests/fabric/frames.h"
#include "tests/support/process.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;
using Words = std::vector<std::string>;

class FabricCommand : public ::testing::Test {
 protected:
  static ProcessResult Exits(int code, Words words) {
    words.insert(words.begin(), "fabric");
    ProcessResult result = Finish(Spraynic(words));
    EXPECT_EQ(result.exit_code, code) << result;
    return result;
  }
  static std::string Succeeds(const Words& words) { return Exits(0, words).out; }
  static std::string Fails(const Words& words) { return Exits(1, words).err; }
  static nlohmann::json Show() {
    return nlohmann::json::parse(Succeeds({"show", "lab", "--json"}));
  }

  TemporaryDirectory directory_;
};

TEST_F(FabricCommand, CreatesListsAndDeletes) {
  const std::string file = directory_.path() / "lab.toml";
  std::ofstream(file) << "topology = 'multiplane:planes=2,radix=4'\nloss = 0.5\nhop-us = 2\n";
  Succeeds({"create", "Lab", "--topology", file, "--loss", "0.25"});
  const nlohmann::json shown = Show();
  EXPECT_EQ(shown["hosts"], 8);
  EXPECT_EQ(shown["settings"]["loss"], 0.25);
  EXPECT_EQ(shown["settings"]["hop_us"], 2);
  EXPECT_THAT(Succeeds({"list"}), StartsWith("lab "));
  EXPECT_THAT(Fails({"create", "lab"}), HasSubstr("exists already"));
  Succeeds({"delete", "lab"});
  EXPECT_EQ(Succeeds({"list"}), "");
  EXPECT_THAT(Fails({"show", "lab"}), HasSubstr("there is no fabric 'lab'"));
}

TEST_F(FabricCommand, ChangesAndShowsAFabricInUse) {
  Succeeds({"create", "lab"});
  const auto sender = Must(AttachToLocalFabric("lab"));
  const auto receiver = Must(AttachToLocalFabric("lab"));
  const auto arrives = [&] {
    Send(*sender, {.plane = 2, .choice = 7});
    return !Drain(*receiver).empty();
  };
  Succeeds({"down", "lab", "spine:2.7", "plane:0"});
  EXPECT_FALSE(arrives());
  EXPECT_EQ(sender->LivePorts(0), 0xfe);
  Succeeds({"up", "lab", "spine:2.7"});
  EXPECT_TRUE(arrives());
  Succeeds({"set", "lab", "--loss", "1"});
  EXPECT_FALSE(arrives());

  const nlohmann::json shown = Show();
  EXPECT_EQ(shown["down"], nlohmann::json::array({"plane:0"}));
  EXPECT_EQ(shown["attached"][1]["host"], 8);
  EXPECT_EQ(shown["attached"][1]["pid"], getpid());
  EXPECT_EQ(shown["planes"][2]["bytes"], 3 * 4238);
  EXPECT_EQ(shown["spines"][23]["name"], "spine:2.7");
  EXPECT_EQ(shown["spines"][23]["frames"], 2);
  EXPECT_EQ(shown["counters"]["drop_down"], 1);
  EXPECT_EQ(shown["counters"]["injected_loss"], 1);
  EXPECT_THAT(Succeeds({"show", "lab"}), HasSubstr("spine:2.7"));
  EXPECT_THAT(Fails({"delete", "lab"}), HasSubstr("in use"));
}

TEST_F(FabricCommand, DegradesPartsUntilTheyComeUp) {
  Succeeds({"create", "lab", "--link-gbps", "100"});
  const auto sender = Must(AttachToLocalFabric("lab"));
  Succeeds({"degrade", "lab", "spine:0.0", "--loss", "1", "--rate", "10%"});
  Send(*sender, {});
  EXPECT_EQ(Show()["degraded"].dump(), R"([{"loss":1.0,"name":"spine:0.0","rate":0.1}])");
  Succeeds({"up", "lab", "spine:0.0"});
  Send(*sender, {});
  EXPECT_EQ(Show()["counters"]["drop_lossy_link"], 1);
  EXPECT_TRUE(Show()["degraded"].empty());
}

TEST_F(FabricCommand, ShowsASpecWithoutMakingAFabric) {
  const std::string svg = directory_.path() / "tree.svg";
  const auto shown =
      nlohmann::json::parse(Succeeds({"show", "fat-tree:k=4", "--json", "--svg", svg}));
  EXPECT_EQ(shown["switches"], 20);
  EXPECT_EQ(shown["diameter"], 5);
  EXPECT_EQ(shown["paths"][2]["shortest_paths"], 4);
  std::string start;
  std::ifstream(svg) >> start;
  EXPECT_EQ(start, "<svg");
  EXPECT_THAT(Succeeds({"show", "torus"}),
              ::testing::AllOf(HasSubstr("6 links"), HasSubstr("link:node:3.3.3-node:3.3.0")));
  EXPECT_THAT(Fails({"show", "--topology", "fat-tree:k=5"}), HasSubstr("k must be an even"));
  EXPECT_EQ(Succeeds({"list"}), "");
}

TEST_F(FabricCommand, AGraphOutlivesItsFileAndMayChangeAFramesPort) {
  const std::string file = directory_.path() / "crossed.graph";
  std::ofstream(file) << "version 1\nswitch a b\nlink a b\nhosts 1 a b\nhosts 1 b a\n";
  Succeeds({"create", "lab", "--topology", "graph:detours=0,file=" + file});
  std::filesystem::remove(file);
  const auto sender = Must(AttachToLocalFabric("lab"));
  const auto receiver = Must(AttachToLocalFabric("lab"));
  Send(*sender, {.to = 1, .plane = 0});
  EXPECT_THAT(Drain(*receiver), ::testing::ElementsAre(::testing::Field(&Arrival::port, 1)));
  Succeeds({"down", "lab", "switch:a"});
  EXPECT_EQ(receiver->LivePorts(0), 1);
}

TEST_F(FabricCommand, RemakesADefaultFabricThatAnotherVersionLeft) {
  Succeeds({"down", "default", "plane:0"});
  std::fstream(*UserDirectory() / "fabrics/default/state").put(1);
  EXPECT_EQ(Must(AttachToLocalFabric("default"))->LivePorts(0), 0xff);
}

TEST_F(FabricCommand, AMistakeChangesNothing) {
  Succeeds({"create", "lab"});
  const nlohmann::json before = Show();
  EXPECT_THAT(Fails({"down", "lab", "plane:1", "spine:0.8"}), HasSubstr("from 0 to 7"));
  EXPECT_THAT(Fails({"set", "lab", "--corrupt", "0.1", "--loss", "2"}), HasSubstr("from 0 to 1"));
  EXPECT_THAT(Fails({"set", "lab", "--link-gbps", "1"}), HasSubstr("is fixed"));
  EXPECT_THAT(Fails({"set", "lab"}), HasSubstr("nothing to set"));
  EXPECT_THAT(Fails({"create", "other", "--topology", "ring"}), HasSubstr("multiplane"));
  EXPECT_THAT(Fails({"degrade", "lab", "plane:1", "--rate", "0.5"}), HasSubstr("--link-gbps"));
  EXPECT_THAT(Fails({"degrade", "lab", "plane:1", "leaf:9", "--loss", "1"}),
              HasSubstr("leaf:7.15"));
  EXPECT_EQ(Show(), before);
  EXPECT_THAT(Fails({"delete", "other"}), HasSubstr("there is no fabric"));
}

}  // namespace
}  // namespace spraynic::testing
