// No command opens a network socket unless it is asked to.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <fstream>
#include <future>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/cli/installation.h"

namespace spraynic::testing {
namespace {

// From now on the kernel kills this thread, or any process that it starts, for making a socket that
// could reach another machine.
bool ForbidNetworkSockets() {
  std::array program = std::to_array<sock_filter>({
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_UNIX, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_NETLINK, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  });
  const sock_fprog filter{program.size(), program.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

// The names of the Unix sockets that a process has bound.
std::set<std::string> SocketNamesOf(pid_t pid) {
  const std::string process = absl::StrCat("/proc/", pid);
  std::set<std::string> own, names;
  std::error_code closed;
  for (const auto& entry : std::filesystem::directory_iterator(process + "/fd")) {
    own.insert(std::filesystem::read_symlink(entry, closed));
  }
  constexpr size_t kInode = 6, kName = 7;
  std::ifstream table(process + "/net/unix");
  for (std::string row; std::getline(table, row);) {
    const Words fields = Split(row);
    if (fields.size() > kName && own.contains("socket:[" + fields[kInode] + "]"))
      names.insert(fields[kName]);
  }
  return names;
}

class Sockets : public InstalledTest {
 protected:
  // On a thread of its own, since the ban cannot be lifted.
  static void WithoutNetwork(const std::function<void()>& body) {
    std::async(std::launch::async, [&] {
      if (!ForbidNetworkSockets()) GTEST_SKIP() << "this kernel has no seccomp filters";
      body();
    }).get();
  }

  std::unique_ptr<Process> StartUntil(Command command,
                                      const std::function<bool(const Process&)>& ready) const {
    command.environment["XDG_RUNTIME_DIR"] = command.environment["RUNTIME_DIRECTORY"] =
        directory_.path();
    auto process = Start(command);
    Eventually([&] { return ready(*process) || !process->Running(); });
    EXPECT_TRUE(process->Running()) << Finish(*process);
    return process;
  }

  std::unique_ptr<Process> StartListener(const std::string& options) const {
    return StartUntil(Installed("run " + options + " -- rping -s"), [&](const Process& process) {
      return absl::StrContains(Succeed("top -n 1 -d 0.1 --show qps"),
                               absl::StrCat(process.pid(), " "));
    });
  }

  std::unique_ptr<Process> StartSwitch(const std::string& options) const {
    return StartUntil(Installed("switch " + options), [](const Process& process) {
      return absl::StrContains(process.err(), ": forwarding\n");
    });
  }
};

TEST_F(Sockets, TheLocalFabricAndItsCommandsNeedNone) {
  WithoutNetwork([this] {
    const auto server = StartListener("");
    EXPECT_THAT(SocketNamesOf(server->pid()), ::testing::IsEmpty());
    for (const char* line : {"stat", "top -n 1 -d 0.1", "ctl list", "fabric show default",
                             "run -- rping -c -C 3 -a 127.0.0.1", "gen --seconds 0.1"}) {
      Succeed(line);
    }
    Succeed("sim --topology fat-tree:k=4 --traffic permutation:size=64k --transport uet");
  });
}

TEST_F(Sockets, OneThatIsAskedForIsSeen) {
  WithoutNetwork(
      [this] { EXPECT_EQ(Finish(Installed("gen --listen 40000")).exit_code, 128 + SIGSYS); });
}

TEST_F(Sockets, DpdkBindsOnlyAMemifAndTheTelemetryOfASwitch) {
  WithoutNetwork([this] {
    using ::testing::ElementsAre;
    const auto nic = StartListener("--address 10.0.0.1/24 --port memif:" + File("nic"));
    EXPECT_THAT(SocketNamesOf(nic->pid()), ElementsAre(File("nic")));
    const auto usual = StartSwitch("--port fabric:one --port memif:" + File("port"));
    EXPECT_THAT(SocketNamesOf(usual->pid()),
                ElementsAre(File("dpdk/spraynic/dpdk_telemetry.v2"), File("port")));
    const auto silent = StartSwitch("--port fabric:two --eal=--no-telemetry");
    EXPECT_THAT(SocketNamesOf(silent->pid()), ::testing::IsEmpty());
  });
}

}  // namespace
}  // namespace spraynic::testing
