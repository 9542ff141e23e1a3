#include <csignal>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "tests/cli/installation.h"

namespace spraynic::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;

using RunTest = InstalledTest;

TEST_F(RunTest, StockToolsSeeTheDevice) {
  EXPECT_THAT(Succeed("run -- ibv_devices"), HasSubstr("spray0"));
  EXPECT_THAT(Succeed("run --host=4 ibv_devinfo -v"),
              AllOf(HasSubstr("PORT_ACTIVE"), ContainsRegex("active_mtu:\\s+4096"),
                    HasSubstr("10.200.0.5, RoCE v2")));
}

TEST_F(RunTest, WorksFromTheBuildTree) {
  const TemporaryDirectory own;
  EXPECT_THAT(Finish(Spraynic({"run", "--", "ibv_devinfo"})).out, HasSubstr("PORT_ACTIVE"));
}

TEST_F(RunTest, PassesArgumentsUntouched) {
  EXPECT_EQ(Succeed("run --fabric default -- printf <%s>", {"[a,b]", "", "--", "stat", "--help"}),
            "<[a,b]><><--><stat><--help>");
}

TEST_F(RunTest, EndsAsTheProgramDoes) {
  EXPECT_EQ(Finish(Installed("run -- sh -c", {"exit 42"})).exit_code, 42);
  EXPECT_EQ(Finish(Installed("run -- sh -c", {"kill -TERM $$"})).exit_code, 128 + SIGTERM);
  EXPECT_EQ(Finish(Installed("run -- /etc/passwd")).exit_code, 126);
  const ProcessResult missing = Finish(Installed("run -- /no/such/program"));
  EXPECT_EQ(missing.exit_code, 127);
  EXPECT_THAT(missing.err, HasSubstr("cannot run /no/such/program"));
}

TEST_F(RunTest, KeepsTheUsersLibrariesAfterItsOwn) {
  Command command = Installed("run -- printenv LD_LIBRARY_PATH LD_PRELOAD NCCL_IBVERBS_LIB");
  command.environment.insert({{"LD_LIBRARY_PATH", "/mine"}, {"LD_PRELOAD", "libm.so.6"}});
  EXPECT_THAT(Finish(command).out,
              ContainsRegex("spraynic:/mine\nlibibverbs.so.1:libm.so.6\n/.*/libibverbs.so.1\n"));
}

TEST_F(RunTest, RefusesBeforeTheProgramStarts) {
  const std::map<std::string, std::string> cases = {
      {"--transport roce", "not built yet"},
      {"--evs many", "--evs: 'many' is not"},
      {"--bogus 1", "--bogus"},
      {"--fabric absent", "spraynic fabric create"},
      {"--host 100000", "choose from 0 to"},
      {"--stats /no/such/file", "cannot write to /no/such/file"},
      {"--port af_packet:absent0 --address 10.0.0.1/24", "no interface 'absent0'"},
      {"--port tap:unused --address nonsense", "nonsense"}};
  for (const auto& [options, message] : cases) {
    const ProcessResult result = Finish(Installed("run " + options + " -- echo started"));
    EXPECT_NE(result.exit_code, 0) << options;
    EXPECT_THAT(result.out, IsEmpty()) << options;
    EXPECT_THAT(result.err, HasSubstr(message));
  }
}

TEST_F(RunTest, StatShowsADeviceUntilItsProcessIsKilled) {
  const uint16_t port = FreeTcpPort();
  const auto server = Start(Installed(absl::StrCat("run --host 3 -- ib_write_bw -p ", port)));
  ASSERT_TRUE(WaitUntilListening(*server, port));
  const std::string stat = absl::StrCat("stat ", server->pid());
  EXPECT_THAT(Succeed(stat), AllOf(StartsWith("ib_write_bw"), HasSubstr("host 3 of fabric default"),
                                   Not(HasSubstr("qp_errors"))));
  EXPECT_THAT(Succeed("stat --all"), HasSubstr("qp_errors"));
  EXPECT_THAT(Finish(Installed("run --host 3 -- true")).err, HasSubstr("is taken by process"));

  server->Kill();
  Finish(*server);
  EXPECT_EQ(Succeed("stat --json"), "[]\n");
  EXPECT_THAT(Finish(Installed(stat)).err, HasSubstr("has no device open"));
}

// Each as NAME@VERSION, with two @ for a default version.
std::set<std::string> Exports(const std::string& library) {
  const ProcessResult result = Finish({.argv = {"nm", "-D", "--defined-only", "-j", library}});
  EXPECT_EQ(result.exit_code, 0) << result;
  return absl::StrSplit(result.out, '\n', absl::SkipEmpty());
}

TEST(Library, ExportsWhatTheSystemsDoesAndSpraynicsOwnCalls) {
  std::set<std::string> ours = Exports(SPRAYNIC_BUILD_DIR "/lib/verbs/libibverbs.so.1");
  std::erase_if(ours, [](const std::string& symbol) {
    return symbol == "SPRAYNIC_1.0" || symbol.starts_with("spraynic_");
  });
  const std::set<std::string> stock = Exports(SPRAYNIC_SYSTEM_VERBS);
  EXPECT_THAT(ours, ::testing::ContainerEq(stock));
}

}  // namespace
}  // namespace spraynic::testing
