// What `meson install`, the tarball and the Debian package hold, and that each does the main job.
#include <fstream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "tests/cli/installation.h"

namespace spraynic::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// Made once, by scripts/package, in a directory that an ordinary user can enter.
const fs::path& PackageDirectory() {
  static const TemporaryDirectory directory;
  static const std::string made = OutputOf(
      {.argv = {"sh", "-ec", R"(chmod o+x "$1"; "$0" "$1")", Script("package"), directory.path()},
       .environment = {{"BUILD_DIR", SPRAYNIC_BUILD_DIR}}},
      4 * kPatience);
  return directory.path();
}

std::string AmongPackages(const std::string& script) {
  return OutputOf({.argv = {"sh", "-ec", "cd \"$0\"; " + script, PackageDirectory()}});
}

bool OnDebian() { return fs::exists("/etc/debian_version"); }

fs::path MovedTarball() {
  static const std::string unpacked =
      AmongPackages("tar -xf *.tar.gz; mv spraynic-*/ 'else where'");
  return PackageDirectory() / "else where";
}

fs::path UnpackedDeb() {
  static const std::string unpacked = OnDebian() ? AmongPackages("dpkg-deb -x *.deb root") : "";
  return PackageDirectory() / "root/usr";
}

struct Delivery {
  const char* name;
  fs::path (*tree)();
  const char* man_suffix = "";
  const char* zsh_directory = "site-functions";
};

class Delivered : public InstalledTest, public ::testing::WithParamInterface<Delivery> {
 protected:
  Delivered() : InstalledTest(GetParam().tree()) {}

  void SetUp() override {
    if (GetParam().tree == UnpackedDeb && !OnDebian()) GTEST_SKIP() << "this is not Debian";
  }
};

TEST_P(Delivered, RunsPerftestBetweenTwoProcesses) {
  const uint16_t port = FreeTcpPort();
  const std::string test = absl::StrCat("-- ib_write_bw -F -s 65536 -n 100 -p ", port);
  const auto server = Start(Installed(absl::StrCat("run --stats ", File("server"), " ", test)));
  ASSERT_TRUE(WaitUntilListening(*server, port)) << server->err();
  Succeed("run " + test + " 127.0.0.1");
  ASSERT_EQ(Finish(*server).exit_code, 0);
  EXPECT_EQ(nlohmann::json::parse(std::ifstream(File("server")))["counters"]["rx_payload_bytes"],
            100 * 65536);
}

TEST_P(Delivered, RunsTheOtherCommandsAndLoadsEveryModule) {
  Succeed("keys create", {File("keys")});
  const std::string verified = Succeed("gen --transport uet --size 4K --count 10 --verify --json",
                                       {"--uet-keys", File("keys"), "--pcap", File("pcap")});
  EXPECT_EQ(nlohmann::json::parse(verified)["verified_bytes"], 10 * 4096);
  EXPECT_THAT(Succeed("decode", {File("pcap")}), HasSubstr("tss"));
  const std::string simulated =
      Succeed("sim --topology fat-tree:k=4 --traffic permutation:size=64KiB --json");
  EXPECT_EQ(nlohmann::json::parse(simulated)["completed"], 16);
  EXPECT_THAT(Succeed("run --address 10.0.0.1/24 --port memif:" + File("wire") + " ibv_devinfo -v"),
              HasSubstr("10.0.0.1"));
  EXPECT_EQ(Succeed("ctl create cc 1"), "");
  Succeed("switch --check --port memif:" + File("wire"));
}

TEST_P(Delivered, BuildsAProgramThatNeedsNoLauncher) {
  EXPECT_EQ(BuildAndRunExample("verbs_send", "spraynic-rdmacm"),
            "spray0 received: Hello over verbs\n");
}

TEST_P(Delivered, HasTheDissectorTheManualAndTheCompletions) {
  for (const std::string& file :
       Words{"spraynic/spraynic.lua", "doc/spraynic/LICENSE", "doc/spraynic/docs/running.md",
             absl::StrCat("man/man1/spraynic-run.1", GetParam().man_suffix),
             "bash-completion/completions/spraynic",
             absl::StrCat("zsh/", GetParam().zsh_directory, "/_spraynic")}) {
    EXPECT_GT(fs::file_size(tree_ / "share" / file), 0) << file;
  }
}

TEST_P(Delivered, KeepsItsLibrariesAndHeadersOutOfEverySearchPath) {
  int checked = 0;
  for (const fs::path& file : fs::recursive_directory_iterator(tree_)) {
    if (file.filename().string().find(".so") == std::string::npos && file.extension() != ".h")
      continue;
    EXPECT_EQ(file.parent_path().filename(), "spraynic") << file;
    ++checked;
  }
  EXPECT_GT(checked, 0);
  EXPECT_FALSE(fs::exists(tree_ / "etc"));
  EXPECT_FALSE(fs::exists(libraries_ / "pkgconfig/libibverbs.pc"));
}

INSTANTIATE_TEST_SUITE_P(
    , Delivered,
    ::testing::Values(Delivery{"MesonInstall", InstalledTree}, Delivery{"Tarball", MovedTarball},
                      Delivery{"Deb", UnpackedDeb, ".gz", "vendor-completions"}),
    [](const auto& test) { return test.param.name; });

TEST(Deb, OffersNothingToOtherPackagesAndRunsNoScript) {
  if (!OnDebian()) GTEST_SKIP() << "this is not Debian";
  EXPECT_EQ(AmongPackages("dpkg-deb --ctrl-tarfile *.deb | tar -t"), "./\n./control\n./md5sums\n");
  EXPECT_EQ(AmongPackages("dpkg-deb --field *.deb Provides Replaces Conflicts"), "");
  EXPECT_EQ(AmongPackages("dpkg-deb --fsys-tarfile *.deb | tar -t | grep -v '^./usr/'"), "./\n");
}

TEST(Deb, DependsOnWhatItsModulesAndDpdkLoad) {
  if (!OnDebian()) GTEST_SKIP() << "this is not Debian";
  EXPECT_THAT(AmongPackages("dpkg-deb --field *.deb Depends"),
              AllOf(HasSubstr("libisal"), HasSubstr("libssl"), HasSubstr("libmnl"),
                    HasSubstr("librte-mempool-ring"), HasSubstr("librte-net-af-packet"),
                    Not(HasSubstr("libibverbs")), Not(HasSubstr("librdmacm"))));
  EXPECT_THAT(AmongPackages("apt-get install --simulate --reinstall ./*.deb"),
              HasSubstr("Inst spraynic"));
}

}  // namespace
}  // namespace spraynic::testing
