// What the machine gives this user.
#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "apps/spraynic/doctor/checks.h"

namespace spraynic::doctor {
namespace {

namespace fs = std::filesystem;

constexpr char kOnlyForPci[] = "Only PCI ports need this: ";

std::string FirstWord(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

}  // namespace

bool HasCapability(int capability) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  syscall(SYS_capget, &header, sets.data());
  return (sets.at(CAP_TO_INDEX(capability)).effective & CAP_TO_MASK(capability)) != 0;
}

Finding CheckPrivileges() {
  constexpr auto kWanted = std::to_array<std::pair<int, const char*>>({
      {CAP_NET_RAW, "CAP_NET_RAW"},
      {CAP_NET_ADMIN, "CAP_NET_ADMIN"},
      {CAP_BPF, "CAP_BPF"},
      {CAP_IPC_LOCK, "CAP_IPC_LOCK"},
  });
  std::vector<std::string> lacking;
  for (const auto& [capability, name] : kWanted) {
    if (!HasCapability(capability)) lacking.emplace_back(name);
  }
  const std::string user = absl::StrCat("user ", geteuid());
  if (lacking.empty()) return {Finding::kOk, user + " has the capabilities for every kind of port"};
  return {Finding::kNote,
          absl::StrCat(user, " lacks ", absl::StrJoin(lacking, ", "),
                       ". The local fabric and memif need none; for other ports run as root")};
}

Finding CheckCores() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof allowed, &allowed);
  if (CPU_COUNT(&allowed) > 1)
    return {Finding::kOk, absl::StrCat(CPU_COUNT(&allowed), " may be used")};
  return {Finding::kNote, "only one may be used, so two programs will take turns; allow one each"};
}

Finding CheckHugePages() {
  std::vector<std::string> pools;
  std::error_code ignored;
  for (const fs::directory_entry& pool :
       fs::directory_iterator("/sys/kernel/mm/hugepages", ignored)) {
    const std::string free = FirstWord(pool.path() / "free_hugepages");
    const std::string name = pool.path().filename();
    if (free == "0" || free.empty()) continue;
    pools.push_back(absl::StrCat(free, " of ", absl::StripPrefix(name, "hugepages-")));
  }
  if (!pools.empty()) return {Finding::kOk, absl::StrJoin(pools, " and ") + " are free"};
  return {Finding::kNo, absl::StrCat("none are free. ", kOnlyForPci,
                                     "run `dpdk-hugepages.py --pagesize 2M --setup 1G`")};
}

Finding CheckVfio() {
  std::error_code missing;
  const bool iommu = !fs::is_empty("/sys/kernel/iommu_groups", missing) && !missing;
  const bool waived = FirstWord("/sys/module/vfio/parameters/enable_unsafe_noiommu_mode") == "Y";
  std::vector<std::string> faults, remedies;
  // The device file is not opened, since that would load the module.
  if (!fs::exists("/sys/bus/pci/drivers/vfio-pci", missing)) {
    faults.emplace_back("vfio-pci is not loaded");
    remedies.emplace_back("run `modprobe vfio-pci`");
  } else if (access("/dev/vfio/vfio", R_OK | W_OK) != 0) {
    faults.emplace_back("/dev/vfio/vfio cannot be opened");
    remedies.emplace_back("run as root, or give a container /dev/vfio");
  }
  if (!iommu && !waived) {
    faults.emplace_back("there is no IOMMU");
    remedies.emplace_back("turn on VT-d or AMD-Vi in the firmware, on Intel with intel_iommu=on");
  }
  if (!faults.empty()) {
    return {Finding::kNo, absl::StrCat(absl::StrJoin(faults, ", and "), ". ", kOnlyForPci,
                                       absl::StrJoin(remedies, ", and "))};
  }
  if (!waived) return {Finding::kOk, "vfio-pci is loaded, with an IOMMU"};
  return {Finding::kNote, "vfio-pci may run without an IOMMU, which lets a card reach any memory"};
}

}  // namespace spraynic::doctor
