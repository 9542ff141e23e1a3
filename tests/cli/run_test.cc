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
  EXPECT_THAT(
      Finish(command).out,
      ContainsRegex("spraynic:/mine\n.*libibverbs.so.1:.*:libm.so.6\n/.*/libibverbs.so.1\n"));
}

TEST_F(RunTest, KeepsTheUsersChoicesForMiddleware) {
  Command command = Installed("run -- printenv UCX_TLS OMPI_MCA_pml");
  command.environment["UCX_TLS"] = "ud";
  EXPECT_EQ(Finish(command).out, "ud\nucx\n");
}

TEST_F(RunTest, PresentsTheKernelsFilesForTheDevice) {
  const auto shell = [&](const std::string& script) { return Succeed("run -- sh -ec", {script}); };
  EXPECT_EQ(shell("echo /sys/class/infiniband/* /sys/class/infiniband_verbs/u* /dev/infiniband/*"),
            "/sys/class/infiniband/spray0 /sys/class/infiniband_verbs/uverbs0 "
            "/dev/infiniband/uverbs0\n");
  shell("d=/dev/infiniband/uverbs0; test -c $d; test -r $d; test -w $d");
  shell("test ! -e /sys/class/infiniband/mlx5_0; test ! -e /sys/class/infiniband_other");
  EXPECT_EQ(shell("cat /sys/class/infiniband/spray0/ports/1/gid_attrs/types/0"), "RoCE v2\n");
  EXPECT_EQ(shell("find /sys/class/infiniband_verbs -name ibdev -exec cat {} +"), "spray0\n");
  EXPECT_EQ(shell("cd /sys/class/infiniband/spray0; cat ports/1/gid_attrs/ndevs/1"),
            shell("ls /sys/class/infiniband/spray0/device/net/"));
  EXPECT_THAT(Finish(Installed("run -- ls -lR /sys/class/infiniband /dev/infiniband")).err,
              IsEmpty());
}

TEST_F(RunTest, ChangesNothingElseThatTheProgramSees) {
  const std::string script =
      "id; ls /sys/class /sys/class/net; readlink /proc/self/ns/mnt /proc/self/ns/net "
      "/proc/self/ns/user; f=$(mktemp -u); umask 027; : >$f; stat -c %a $f; rm $f";
  EXPECT_EQ(Succeed("run -- sh -ec", {script}),
            Finish({.argv = {"sh", "-ec", script}, .uid = user_}).out);
}

// As root, in a network namespace whose only Ethernet interface is wire0.
class RunInNamespace : public RunTest {
 protected:
  void SetUp() override {
    if (const auto reason = VethPair::Unavailable()) GTEST_SKIP() << *reason;
    wire_.emplace();
  }
  ProcessResult Inside(const std::string& script) const {
    return Finish(
        wire_->Inside(0, {.argv = {"sh", "-ec", script}, .environment = {{"SPRAYNIC", program_}}}));
  }

  const TemporaryDirectory of_root_;
  std::optional<VethPair> wire_;
};

TEST_F(RunInNamespace, PresentsLoopbackOnlyForWantOfAnotherInterface) {
  const std::string list = "\"$SPRAYNIC\" run ls /sys/class/infiniband/spray0/device/net";
  wire_->AddAddress(0, "10.8.0.1/24");
  EXPECT_EQ(Inside(list).out, "wire0\n");
  EXPECT_EQ(Inside("ip link set wire0 down; " + list).out, "lo\n");
}

// `ip netns exec` gives the script mounts of its own.
TEST_F(RunInNamespace, NeedsNoConfigurationOrProviderOfTheSystems) {
  const ProcessResult result = Inside(
      "for d in /etc/libibverbs.d \"$(dirname " SPRAYNIC_SYSTEM_VERBS
      ")/libibverbs\"; do "
      "test ! -d $d || mount -t tmpfs none $d; done; mount --bind /dev/null " SPRAYNIC_SYSTEM_VERBS
      "; \"$SPRAYNIC\" run ibv_devinfo");
  EXPECT_THAT(result.out, HasSubstr("PORT_ACTIVE")) << result;
}

TEST_F(RunInNamespace, ABadPortIsNamedWithTheUsableOnesAndTheRemedy) {
  const auto refusal = [&](const std::string& before, const std::string& port) {
    const ProcessResult result = Inside(
        absl::StrCat(before, "\"$SPRAYNIC\" run --address 10.9.0.1/24 --port ", port, " true"));
    EXPECT_EQ(result.exit_code, 1) << result;
    return result.err;
  };
  EXPECT_THAT(refusal("", "af_packet:wire9"),
              AllOf(HasSubstr("wire9"), HasSubstr("usable interfaces: wire0")));
  EXPECT_THAT(refusal("ip link set wire0 down; ", "af_packet:wire0"),
              HasSubstr("ip link set wire0 up"));
}

TEST_F(RunTest, RefusesBeforeTheProgramStarts) {
  const std::map<std::string, std::string> cases = {
      {"--transport pigeon", "--transport"},
      {"--evs many", "--evs: 'many' is not"},
      {"--bogus 1", "--bogus"},
      {"--fabric absent", "spraynic fabric create"},
      {"--host 100000", "choose from 0 to"},
      {"--stats /no/such/file", "cannot write to /no/such/file"},
      {"--port af_packet:absent0 --address 10.0.0.1/24", "no interface absent0"},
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

TEST(Library, ExportsWhatTheSystemsDoesAndOnlyOurOwnVersionsBesides) {
  std::set<std::string> ours = Exports(SPRAYNIC_BUILD_DIR "/lib/libibverbs/libibverbs.so.1");
  std::erase_if(ours, [](const std::string& symbol) {
    return symbol.ends_with("SPRAYNIC_1.0") || symbol.ends_with("MRC_1.0");
  });
  const std::set<std::string> stock = Exports(SPRAYNIC_SYSTEM_VERBS);
  EXPECT_THAT(ours, ::testing::ContainerEq(stock));
}

}  // namespace
}  // namespace spraynic::testing
