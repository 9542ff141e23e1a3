#include "lib/sysfs/tree.h"

#include <ifaddrs.h>
#include <net/if.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <string>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "drivers/local/file_locks.h"
#include "lib/base/status.h"
#include "lib/base/user_directory.h"
#include "lib/sysfs/paths.h"

namespace spraynic::sysfs {
namespace {

namespace fs = std::filesystem;

// Programs take this interface's address to name the device, and libfabric passes over loopback.
// Zero for an entry that will not do.
int Merit(const ifaddrs& entry) {
  const int family = entry.ifa_addr == nullptr ? AF_UNSPEC : entry.ifa_addr->sa_family;
  const auto has = [&](unsigned flag) { return (entry.ifa_flags & flag) != 0; };
  if ((family != AF_INET && family != AF_INET6) || !has(IFF_UP) || has(IFF_LOOPBACK)) return 0;
  return 1 + (has(IFF_RUNNING) ? 4 : 0) + (family == AF_INET ? 2 : 0) +
         (has(IFF_BROADCAST) ? 1 : 0);
}

std::string ChooseInterface() {
  std::string chosen = "lo";
  ifaddrs* entries = nullptr;
  if (getifaddrs(&entries) != 0) return chosen;
  int best = 0;
  for (const ifaddrs* entry = entries; entry != nullptr; entry = entry->ifa_next) {
    if (Merit(*entry) <= best) continue;
    best = Merit(*entry);
    chosen.assign(entry->ifa_name, std::strcspn(entry->ifa_name, ":"));  // Without an alias.
  }
  freeifaddrs(entries);
  return chosen;
}

void Write(const fs::path& file, const std::string& line) {
  fs::create_directories(file.parent_path());
  if (!(std::ofstream(file) << line << '\n' << std::flush)) {
    throw std::system_error(errno != 0 ? errno : EIO, std::generic_category());
  }
  fs::permissions(file, fs::perms::owner_read | fs::perms::group_read | fs::perms::others_read);
}

void Link(const fs::path& link, const fs::path& target) {
  fs::create_directories(link.parent_path());
  fs::create_symlink(target, link);
}

// Only what is the same for every process. A GID, for one, is not known until the device opens.
void Populate(const fs::path& root, const std::string& interface) {
  const fs::path device = root / kDevices.substr(1) / "spray0";
  Write(device / "node_type", "1: CA");
  Write(device / "node_desc", "spraynic");
  Write(device / "fw_ver", SPRAYNIC_VERSION);
  Write(device / "device/numa_node", "-1");
  Link(device / "device/net" / interface, "/sys/class/net/" + interface);

  const fs::path port = device / "ports/1";
  Write(port / "state", "4: ACTIVE");
  Write(port / "phys_state", "5: LinkUp");
  Write(port / "link_layer", "Ethernet");
  Write(port / "pkeys/0", "0xffff");
  for (const char* index : {"0", "1"}) {
    Write(port / "gid_attrs/types" / index, "RoCE v2");
    Write(port / "gid_attrs/ndevs" / index, interface);
  }

  const fs::path verbs = root / kVerbs.substr(1);
  Write(verbs / "abi_version", "6");
  Write(verbs / "uverbs0/ibdev", "spray0");
  Link(verbs / "uverbs0/device", "../../infiniband/spray0/device");

  // Programs only ask whether this is a character device that they may read and write.
  Link(root / kNodes.substr(1) / "uverbs0", "/dev/null");
}

// The tree appears whole or not at all. Every maker uses the same draft, so that one that is killed
// leaves nothing for good. Throws std::system_error.
absl::Status Build(const fs::path& root, const std::string& interface) {
  fs::create_directories(root.parent_path());
  ASSIGN_OR_RETURN(const auto alone, ExclusiveSection::Enter(root.parent_path() / ".lock"));
  if (fs::exists(root)) return absl::OkStatus();
  const fs::path draft = root.parent_path() / ".draft";
  fs::remove_all(draft);
  const absl::Cleanup remove_draft = [&] {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
  };
  Populate(draft, interface);
  fs::rename(draft, root);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<fs::path> ProvideTree() {
  ASSIGN_OR_RETURN(const fs::path user, UserDirectory());
  const std::string interface = ChooseInterface();
  fs::path root = user / "sysfs" / absl::StrCat(SPRAYNIC_VERSION, "-", interface);
  try {
    if (!fs::exists(root)) RETURN_IF_ERROR(Build(root, interface));
  } catch (const std::system_error& error) {
    return FileError(error.code().value(), "create", root);
  }
  return root;
}

}  // namespace spraynic::sysfs
