// Each kind of DPDK port is opened as a program would open it, but never on the machine's network.
#include <linux/capability.h>
#include <sched.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "apps/spraynic/doctor/checks.h"
#include "drivers/ethdev/ethdev.h"
#include "drivers/ethdev/port_checks.h"
#include "lib/base/file_descriptor.h"
#include "lib/base/process.h"
#include "lib/base/status.h"

namespace spraynic::doctor {
namespace {

namespace fs = std::filesystem;
using Kind = ethdev::PortSpec::Kind;

constexpr char kInterface[] = "spraynic-trial";

absl::Status Open(const std::string& port) {
  return OpenEthdev({.ports = {port}, .address = "192.0.2.1/24"}).status();
}

absl::Status MakeVeth() {
  // Debian leaves `ip` out of an ordinary user's PATH.
  const std::string path =
      absl::StrCat(absl::NullSafeStringView(getenv("PATH")), ":/usr/sbin:/sbin");
  setenv("PATH", path.c_str(), 1);
  const std::string script = absl::StrCat("link add ", kInterface, " type veth peer name other\n",
                                          "link set other up\nlink set ", kInterface, " up\n");
  ASSIGN_OR_RETURN(const ProcessResult result,
                   RunCommand({.argv = {"ip", "-batch", "-"}, .input = script}, 30 * kSecond));
  return result.exit_code == 0 ? absl::OkStatus() : absl::UnknownError(result.err);
}

// A socket that is bound to nothing neither sends nor receives.
absl::Status TrySocket(int family, const char* name) {
  const FileDescriptor trial(socket(family, SOCK_RAW | SOCK_CLOEXEC, 0));
  if (trial.get() >= 0) return absl::OkStatus();
  if (errno == EPERM) return absl::PermissionDeniedError("it needs CAP_NET_RAW; run as root");
  return absl::UnimplementedError(
      absl::StrCat("this kernel gives no ", name, " sockets; use another kind of port"));
}

absl::Status CheckPrerequisites(Kind kind) {
  if (kind == Kind::kAfPacket) return TrySocket(AF_PACKET, "AF_PACKET");
  if (!HasCapability(CAP_NET_ADMIN)) {
    return absl::PermissionDeniedError(
        "it needs CAP_NET_ADMIN; run as root, in a container with --cap-add NET_ADMIN");
  }
  if (kind == Kind::kTap) return ethdev::CheckPort({"tap", kind, kInterface}, {});
  if (!HasCapability(CAP_BPF) && !HasCapability(CAP_SYS_ADMIN)) {
    return absl::PermissionDeniedError(
        "it needs CAP_BPF; run as root, in a container with --cap-add BPF");
  }
  return TrySocket(AF_XDP, "AF_XDP");
}

std::vector<std::string> NetworkCards() {
  std::vector<std::string> addresses;
  std::error_code ignored;
  for (const fs::directory_entry& device :
       fs::directory_iterator("/sys/bus/pci/devices", ignored)) {
    std::string device_class;
    std::ifstream(device.path() / "class") >> device_class;
    if (absl::StartsWith(device_class, "0x02")) addresses.push_back(device.path().filename());
  }
  std::ranges::sort(addresses);
  return addresses;
}

}  // namespace

Finding CheckMemif(const fs::path& scratch) {
  // A socket's whole path must be short, and free of commas.
  fs::current_path(scratch);
  return Finding::Of(Open("memif:/proc/self/cwd/memif"), "DPDK started, and a port opened");
}

Finding CheckKernelPort(Kind kind) {
  if (const absl::Status status = CheckPrerequisites(kind); !status.ok()) {
    return Finding::Of(status, "");
  }
  absl::Status room = absl::OkStatus();
  if (unshare(CLONE_NEWNET) != 0) room = absl::PermissionDeniedError("that needs CAP_SYS_ADMIN");
  if (room.ok() && kind != Kind::kTap) room = MakeVeth();
  if (!room.ok()) {
    return {Finding::kNote,
            absl::StrCat("the privilege is there, but no port was opened, for want of a private "
                         "network to try it on: ",
                         room.message())};
  }
  const char* name = kind == Kind::kAfPacket ? "af_packet" : "af_xdp";
  return Finding::Of(Open(absl::StrCat(kind == Kind::kTap ? "tap" : name, ":", kInterface)),
                     "a port opened, in a private network namespace");
}

Finding CheckPci() {
  std::vector<std::string> ready, refused;
  for (const std::string& address : NetworkCards()) {
    const absl::Status status = ethdev::CheckPort({address, Kind::kPci, address}, {});
    if (status.ok()) {
      ready.push_back(address);
    } else {
      refused.emplace_back(status.message());
    }
  }
  if (!ready.empty()) {
    return {Finding::kOk, absl::StrCat("the driver, huge pages and rights are in place for ",
                                       absl::StrJoin(ready, ", "), ", which was not opened")};
  }
  if (refused.empty()) return {Finding::kNo, "there is no network card; use another kind of port"};
  return {Finding::kNo, absl::StrJoin(refused, ". ") +
                            ". The host loses a card that is bound to vfio-pci, and its traffic"};
}

}  // namespace spraynic::doctor
