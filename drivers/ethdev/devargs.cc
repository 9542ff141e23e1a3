#include "drivers/ethdev/devargs.h"

#include <fcntl.h>
#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_ethdev.h>
#include <rte_kvargs.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <memory>
#include <thread>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "drivers/ethdev/xdp_hook.h"
#include "lib/base/status.h"

namespace spraynic::ethdev {
namespace {

namespace fs = std::filesystem;
using Options = std::vector<std::string>;

// 256 slots hold a full window, and with their buffers stay in the cache.
constexpr int kMemifLog2Slots = 8;
constexpr int kAfPacketSlots = 512;
// The PMD assumes that slots fill a block exactly, and the kernel that a block is whole pages.
constexpr int kAfPacketBlockSize = 8 * kBufferSize;
static_assert(kAfPacketBlockSize % 4096 == 0);

// The value of `key`, which becomes `otherwise` if the user gave none.
std::string Default(Options& options, absl::string_view key, const absl::AlphaNum& otherwise) {
  const std::string prefix = absl::StrCat(key, "=");
  auto found = std::ranges::find_if(
      options, [&](const std::string& option) { return absl::StartsWith(option, prefix); });
  if (found == options.end()) found = options.insert(found, absl::StrCat(prefix, otherwise));
  return found->substr(prefix.size());
}

// Any process may lock a shared directory for reasons of its own, so the wait is bounded.
FileDescriptor LockDirectory(const fs::path& directory) {
  constexpr int kPatienceMilliseconds = 1000;
  FileDescriptor fd(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  for (int waited = 0; waited < kPatienceMilliseconds; ++waited) {
    if (flock(fd.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return fd;
}

// Whether a server is on the socket. One that a dead server left behind is removed.
absl::StatusOr<bool> ServerListens(const fs::path& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.native().size() >= sizeof address.sun_path) {
    return absl::InvalidArgumentError(absl::StrCat("a socket's path has at most ",
                                                   sizeof address.sun_path - 1,
                                                   " bytes; choose a shorter one"));
  }
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (fs::exists(status) && !fs::is_socket(status)) {
    return absl::FailedPreconditionError("that file is not a socket; choose another path");
  }
  path.native().copy(address.sun_path, sizeof address.sun_path);
  // Connecting with the wrong socket type tells live from stale, and the server never sees it.
  const FileDescriptor probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (connect(probe.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0) {
    return absl::FailedPreconditionError("that socket is not a memif; choose another path");
  }
  if (errno == EPROTOTYPE) return true;
  if (errno == ENOENT && access(path.parent_path().c_str(), W_OK) == 0) return false;
  if (errno == ECONNREFUSED && unlink(path.c_str()) == 0) return false;
  return absl::FailedPreconditionError(
      absl::StrCat(std::strerror(errno), "; choose a path in a directory that you can write"));
}

// Given one option that it does not know, the PMD silently ignores them all, the socket included.
absl::Status CheckMemifOptions(Options& options) {
  constexpr absl::string_view kKnown[] = {"role", "id", "bsize", "rsize", "mac", "secret"};
  for (std::string& option : options) {
    const size_t equals = option.find('=');
    const std::string key = absl::AsciiStrToLower(option.substr(0, equals));
    if (equals == std::string::npos || std::ranges::count(kKnown, key) == 0) {
      return absl::InvalidArgumentError(absl::StrCat(
          "'", option, "' is not KEY=VALUE with one of the keys ", absl::StrJoin(kKnown, ", ")));
    }
    option.replace(0, equals, key);
    if (key == "role") absl::AsciiStrToLower(&option);
  }
  return absl::OkStatus();
}

absl::Status AddMemifOptions(const fs::path& socket, Options& options, Devargs& devargs) {
  RETURN_IF_ERROR(CheckMemifOptions(options));
  devargs.election = LockDirectory(socket.parent_path());
  ASSIGN_OR_RETURN(devargs.peer_is_waiting, ServerListens(socket));
  const std::string role = Default(options, "role", devargs.peer_is_waiting ? "client" : "server");
  if (role != "client" && role != "server") {
    return absl::InvalidArgumentError("the role must be server or client, or be left out");
  }
  if (role == "server" && devargs.peer_is_waiting) {
    return absl::FailedPreconditionError("it already has a server; leave out the role to join it");
  }
  Default(options, "socket", socket.native());
  Default(options, "socket-abstract", "no");
  Default(options, "bsize", kBufferSize);
  Default(options, "rsize", kMemifLog2Slots);
  return absl::OkStatus();
}

std::string UniqueName(const char* driver) {
  static std::atomic<int> serial = 0;
  return absl::StrCat(driver, "_spraynic", serial++);
}

}  // namespace

absl::StatusOr<Devargs> Devargs::For(const PortSpec& spec, int queue_count) {
  Devargs devargs{.name = spec.target};
  Options options = spec.options;
  switch (spec.kind) {
    case PortSpec::Kind::kAfPacket:
      devargs.name = UniqueName("net_af_packet");
      Default(options, "iface", spec.target);
      Default(options, "qpairs", queue_count);
      Default(options, "framesz", kBufferSize);
      Default(options, "blocksz", kAfPacketBlockSize);
      Default(options, "framecnt", kAfPacketSlots);
      break;
    case PortSpec::Kind::kAfXdp:
      RETURN_IF_ERROR(XdpHook::CheckVacant(spec.target));
      devargs.name = UniqueName("net_af_xdp");
      Default(options, "queue_count", queue_count);
      Default(options, "iface", spec.target);
      break;
    case PortSpec::Kind::kTap:
      devargs.name = UniqueName("net_tap");
      Default(options, "iface", spec.target);
      break;
    case PortSpec::Kind::kMemif:
      devargs.name = UniqueName("net_memif");
      RETURN_IF_ERROR(AddMemifOptions(fs::absolute(spec.target), options, devargs));
      // The PMD lets ends with different numbers of queues join, and then misreads their rings.
      Default(options, "id", queue_count - 1);
      break;
    case PortSpec::Kind::kPci:
    case PortSpec::Kind::kDevargs:
      break;
  }
  options.insert(options.begin(), devargs.name);
  devargs.text = absl::StrJoin(options, ",");
  return devargs;
}

std::string Devarg(const rte_eth_dev_info& device, const char* key) {
  const rte_devargs* devargs = rte_dev_devargs(device.device);
  const std::unique_ptr<rte_kvargs, decltype(&rte_kvargs_free)> pairs(
      devargs == nullptr ? nullptr : rte_kvargs_parse(devargs->args, nullptr), rte_kvargs_free);
  const char* value = pairs == nullptr ? nullptr : rte_kvargs_get(pairs.get(), key);
  return value == nullptr ? "" : value;
}

uint32_t NumberDevarg(const rte_eth_dev_info& device, const char* key, uint32_t otherwise) {
  uint32_t number = 0;
  return absl::SimpleAtoi(Devarg(device, key), &number) ? number : otherwise;
}

}  // namespace spraynic::ethdev
