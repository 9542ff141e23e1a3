#include "tests/support/process.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <mutex>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lib/base/clock.h"
#include "tests/support/status.h"

namespace spraynic {

std::ostream& operator<<(std::ostream& stream, const ProcessResult& result) {
  return stream << "exit code " << result.exit_code << "\nstdout:\n"
                << result.out << "\nstderr:\n"
                << result.err;
}

}  // namespace spraynic

namespace spraynic::testing {
namespace {

constexpr const char* kDirectoryVariable = "SPRAYNIC_DIR";

void Check(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

// `table` is in the format of /proc/net/tcp.
bool ListsListener(const std::string& table, uint16_t port) {
  constexpr size_t kLocalAddress = 1;
  constexpr size_t kState = 3;
  constexpr const char* kListening = "0A";
  std::ifstream rows(table);
  for (std::string row; std::getline(rows, row);) {
    const std::vector<std::string> fields = absl::StrSplit(row, ' ', absl::SkipEmpty());
    if (fields.size() > kState && fields[kState] == kListening &&
        absl::EndsWith(fields[kLocalAddress], absl::StrFormat(":%04X", port))) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::string SpraynicPath() {
  const char* path = std::getenv("SPRAYNIC_BIN");
  if (path == nullptr) throw std::runtime_error("SPRAYNIC_BIN is not set; use `meson test`");
  return path;
}

Command Spraynic(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), SpraynicPath());
  return {.argv = std::move(arguments)};
}

std::unique_ptr<Process> Start(const Command& command) { return Must(Process::Start(command)); }

ProcessResult Finish(Process& process, Nanos timeout) { return Must(process.Wait(timeout)); }

ProcessResult Finish(const Command& command, Nanos timeout) {
  return Must(RunCommand(command, timeout));
}

std::string OutputOf(const Command& command, Nanos timeout) {
  const ProcessResult result = Finish(command, timeout);
  if (result.exit_code != 0) {
    throw std::runtime_error(absl::StrJoin(command.argv, " ") + ": " + result.out + result.err);
  }
  return result.out;
}

std::optional<uid_t> OrdinaryUser() {
  constexpr uid_t kNobody = 65534;
  return geteuid() == 0 ? std::optional(kNobody) : std::nullopt;
}

bool Eventually(const std::function<bool()>& condition, Nanos timeout) {
  const Nanos deadline = MonotonicNow() + timeout;
  while (!condition()) {
    if (MonotonicNow() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

TemporaryDirectory::TemporaryDirectory(std::optional<uid_t> owner) {
  // Fabrics are mapped files, which on a disk would be written back while traffic runs.
  std::string name = "/dev/shm/spraynic-test-XXXXXX";
  Check(mkdtemp(name.data()) != nullptr, "mkdtemp");
  path_ = name;
  if (owner) Check(chown(name.c_str(), *owner, *owner) == 0, "chown");
  if (const char* previous = std::getenv(kDirectoryVariable)) previous_ = previous;
  setenv(kDirectoryVariable, name.c_str(), 1);
}

TemporaryDirectory::~TemporaryDirectory() {
  if (previous_) {
    setenv(kDirectoryVariable, previous_->c_str(), 1);
  } else {
    unsetenv(kDirectoryVariable);
  }
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

namespace {

uint16_t UnboundTcpPort() {
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const absl::Cleanup close_socket = [fd] { close(fd); };
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t length = sizeof address;
  Check(bind(fd, reinterpret_cast<sockaddr*>(&address), length) == 0, "bind");
  Check(getsockname(fd, reinterpret_cast<sockaddr*>(&address), &length) == 0, "getsockname");
  return ntohs(address.sin_port);
}

}  // namespace

// The kernel may offer a port again before the server that was given it has started.
uint16_t FreeTcpPort() {
  constexpr size_t kRemembered = 64;
  static std::mutex mutex;
  static std::deque<uint16_t> recent;
  const std::lock_guard lock(mutex);
  uint16_t port = UnboundTcpPort();
  while (std::ranges::count(recent, port) != 0) port = UnboundTcpPort();
  if (recent.size() == kRemembered) recent.pop_front();
  return recent.emplace_back(port);
}

bool WaitUntilListening(const Process& server, uint16_t port) {
  const std::string table = absl::StrCat("/proc/", server.pid(), "/net/tcp");
  const auto listening = [&] {
    return ListsListener(table, port) || ListsListener(table + "6", port);
  };
  return Eventually([&] { return !server.Running() || listening(); }) && server.Running();
}

NetworkNamespace::NetworkNamespace() {
  static int made = 0;
  name_ = absl::StrCat("spraynic-test-", getpid(), "-", made++);
  OutputOf({.argv = {"ip", "netns", "add", name_}});
  OutputOf({.argv = {"ip", "-n", name_, "link", "set", "lo", "up"}});
}

NetworkNamespace::~NetworkNamespace() {
  RunCommand({.argv = {"ip", "netns", "delete", name_}}, kPatience).IgnoreError();
}

Command NetworkNamespace::Inside(Command command) const {
  command.argv.insert(command.argv.begin(), {"ip", "netns", "exec", name_});
  return command;
}

std::optional<std::string> VethPair::Unavailable() {
  try {
    const VethPair trial;
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    return absl::StrCat("cannot make network namespaces joined by veth: ", error.what());
  }
}

VethPair::VethPair(int mtu) {
  OutputOf({.argv = {"ip", "link", "add", kInterface, "netns", sides_[0].name(), "type", "veth",
                     "peer", "name", kInterface, "netns", sides_[1].name()}});
  for (const NetworkNamespace& side : sides_) {
    OutputOf({.argv = {"ip", "-n", side.name(), "link", "set", kInterface, "mtu", absl::StrCat(mtu),
                       "up"}});
  }
}

Command VethPair::Inside(int side, Command command) const {
  return sides_[side].Inside(std::move(command));
}

void VethPair::AddAddress(int side, const std::string& address) const {
  Command add{.argv = {"ip", "address", "add", address, "dev", kInterface}};
  // Duplicate address detection would keep an IPv6 address out of use for a second.
  if (absl::StrContains(address, ':')) add.argv.emplace_back("nodad");
  OutputOf(Inside(side, add));
}

uint64_t VethPair::Statistic(int side, const std::string& name) const {
  const std::string file = absl::StrCat("/sys/class/net/", kInterface, "/statistics/", name);
  return std::stoull(OutputOf(Inside(side, {.argv = {"cat", file}})));
}

}  // namespace spraynic::testing

// A forked child has the memory of its parent's threads without the threads, which looks like a
// leak.
static const pid_t first_process = getpid();
extern "C" int __lsan_is_turned_off() { return getpid() != first_process ? 1 : 0; }
