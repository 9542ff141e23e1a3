// What one user makes is closed to another.
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/cli/installation.h"
#include "tests/support/child.h"

namespace spraynic::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

constexpr uid_t kStranger = 65533;
constexpr char kRefusal[] = "must be a directory of your own with mode 0700";

// One of each kind of command that uses the user's directory.
constexpr std::array kDirectoryCommands = {"run -- true",
                                           "stat",
                                           "top -n 1 -d 0.1",
                                           "fabric list",
                                           "fabric down default plane:0",
                                           "fabric delete default",
                                           "ctl list",
                                           "gen --seconds 0.1"};

class TwoUsers : public InstalledTest {
 protected:
  TwoUsers() { fs::permissions(common_.path(), fs::perms::all | fs::perms::sticky_bit); }
  ~TwoUsers() override { umask(former_umask_); }

  void SetUp() override {
    if (!user_) GTEST_SKIP() << "only root can act as two users";
  }

  static ProcessResult AsStranger(Command command) {
    command.uid = kStranger;
    return Finish(command);
  }

  void ExpectAllRefused(const fs::path& directory, uid_t user) const {
    for (const char* line : kDirectoryCommands) {
      Command command = Installed(line);
      command.uid = user;
      command.environment["SPRAYNIC_DIR"] = directory;
      const ProcessResult result = Finish(command);
      EXPECT_NE(result.exit_code, 0) << directory << ": " << line;
      EXPECT_THAT(result.err, HasSubstr(kRefusal)) << directory << ": " << line;
    }
  }

  // The errno value, or 0.
  static int Connect(const fs::path& path, uid_t user) {
    return Child([&] {
             sockaddr_un address{.sun_family = AF_UNIX};
             path.native().copy(address.sun_path, sizeof address.sun_path - 1);
             const int fd = setuid(user) == 0 ? socket(AF_UNIX, SOCK_SEQPACKET, 0) : -1;
             _exit(connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 ? 0
                                                                                           : errno);
           })
        .Wait();
  }

  const mode_t former_umask_ = umask(0);
  const TemporaryDirectory common_;  // Stands for /dev/shm or /tmp.
};

TEST_F(TwoUsers, AStrangerReachesNoFileWhateverTheUmask) {
  const fs::path own = common_.path() / "own";
  Command server = Installed("run -- rping -s");
  server.environment["SPRAYNIC_DIR"] = own;
  const auto running = Start(server);
  ASSERT_TRUE(Eventually([&] { return fs::exists(own / "fabrics/default/ports"); }))
      << running->err();

  ExpectAllRefused(own, kStranger);
  const Words open = {"sh", "-c", "for file; do test -r $file -o -w $file && echo $file; done",
                      "sh"};
  Command search{.argv = open};
  search.argv.push_back(common_.path());
  search.argv.push_back(own);
  for (const auto& entry : fs::recursive_directory_iterator(own))
    search.argv.push_back(entry.path());
  EXPECT_GT(search.argv.size(), 20);
  EXPECT_EQ(AsStranger(search).out, common_.path().string() + "\n");
  EXPECT_TRUE(running->Running());
}

TEST_F(TwoUsers, ADirectoryOrLinkThatAStrangerMadeFirstIsRefused) {
  const fs::path open = common_.path() / "open", closed = common_.path() / "closed",
                 link = common_.path() / "link";
  ASSERT_EQ(AsStranger({.argv = {"mkdir", "-m", "777", open}}).exit_code, 0);
  ASSERT_EQ(AsStranger({.argv = {"mkdir", "-m", "700", closed}}).exit_code, 0);
  // It leads to a directory that would do, until the stranger changes it.
  ASSERT_EQ(AsStranger({.argv = {"ln", "-s", directory_.path(), link}}).exit_code, 0);
  for (const fs::path& path : {open, link, link / "", link / "."}) ExpectAllRefused(path, *user_);
  ExpectAllRefused(closed, 0);
  for (const fs::path& path : {open, closed, directory_.path()})
    EXPECT_TRUE(fs::is_empty(path)) << path;
}

TEST_F(TwoUsers, AnOwnDirectoryMustBeClosedButMayHaveAnOwnLink) {
  Command list = Installed("fabric list");
  const fs::path link = list.environment["SPRAYNIC_DIR"] = common_.path() / "link";
  OutputOf({.argv = {"ln", "-s", directory_.path(), link}, .uid = user_});
  EXPECT_EQ(Finish(list).exit_code, 0);
  fs::permissions(directory_.path(), fs::perms::group_exec, fs::perm_options::add);
  ExpectAllRefused(directory_.path(), *user_);
}

TEST_F(TwoUsers, ASwitchAnswersOnlyItsUserEvenFromAStrangersDirectory) {
  ASSERT_EQ(AsStranger({.argv = {"mkdir", "-p", common_.path() / "dpdk/spraynic"}}).exit_code, 0);
  Command command = Installed("switch --port fabric:lab");
  command.environment["XDG_RUNTIME_DIR"] = command.environment["RUNTIME_DIRECTORY"] =
      common_.path();
  const auto running = Start(command);
  ASSERT_TRUE(Eventually([&] { return absl::StrContains(running->err(), ": forwarding\n"); }))
      << running->err();
  const fs::path socket = fs::read_symlink(File(absl::StrCat("switches/", running->pid())));
  EXPECT_EQ(socket.parent_path(), common_.path() / "dpdk/spraynic");
  EXPECT_EQ(Connect(socket, *user_), 0);
  EXPECT_EQ(Connect(socket, kStranger), EACCES);
}

}  // namespace
}  // namespace spraynic::testing
