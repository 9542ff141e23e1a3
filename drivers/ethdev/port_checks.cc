#include "drivers/ethdev/port_checks.h"

#include <fcntl.h>
#include <net/if.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <optional>

#include "absl/strings/str_cat.h"
#include "drivers/ethdev/interfaces.h"
#include "lib/base/file_descriptor.h"
#include "lib/base/status.h"
#include "lib/wire/ip.h"

namespace spraynic::ethdev {
namespace {

namespace fs = std::filesystem;

template <typename... Words>
absl::Status Refuse(const Words&... words) {
  return absl::FailedPreconditionError(absl::StrCat(words...));
}

absl::Status CheckMtu(const Interface& interface) {
  constexpr uint32_t kLeast = kMinFrameSize - ethernet::kSize;
  if (interface.mtu >= kLeast) return absl::OkStatus();
  return Refuse("its MTU is ", interface.mtu, " and the least is ", kLeast,
                ", so run `ip link set ", interface.name, " mtu 1500`");
}

absl::Status CheckAttachable(const std::string& name) {
  const auto refuse = [](const auto&... why) { return Refuse(why..., "; ", UsableInterfaces()); };
  const std::optional<Interface> interface = Interface::Named(name);
  if (!interface) return refuse("there is no interface ", name, ", so name another");
  if (!interface->ethernet) return refuse(name, " is not Ethernet, so name another");
  if (!interface->up) return refuse(name, " is down, so run `ip link set ", name, " up`");
  const FileDescriptor trial(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  if (trial.get() < 0 && errno == EPERM) {
    return Refuse("packet sockets need CAP_NET_RAW, so run as root or use memif:SOCKET");
  }
  return CheckMtu(*interface);
}

absl::Status CheckTap(const std::string& name, const fs::path& root) {
  if (name.size() >= IF_NAMESIZE) {
    return Refuse("an interface's name has at most ", IF_NAMESIZE - 1, " bytes");
  }
  if (access((root / "dev/net/tun").c_str(), R_OK | W_OK) != 0) {
    return Refuse("cannot open /dev/net/tun (", std::strerror(errno),
                  "); run as root, give a container that device, or use memif:SOCKET");
  }
  const std::optional<Interface> interface = Interface::Named(name);
  if (!interface) return absl::OkStatus();
  // The kernel would let a second process join, and give each some of the frames.
  if (interface->AskForCarrier()) {
    return Refuse(name, " is busy; end the process that uses it, or choose another name");
  }
  return CheckMtu(*interface);
}

// Some may be this process's already, so it counts those in use too.
bool HasHugePages(const fs::path& root) {
  std::error_code ignored;
  return std::ranges::any_of(fs::directory_iterator(root / "sys/kernel/mm/hugepages", ignored),
                             [](const fs::directory_entry& size) {
                               uint64_t pages = 0;
                               std::ifstream(size.path() / "nr_hugepages") >> pages;
                               return pages != 0;
                             });
}

std::string LinkTarget(const fs::path& link) {
  std::error_code ignored;
  return fs::read_symlink(link, ignored).filename();
}

absl::Status CheckVfioGroup(const fs::path& group) {
  const FileDescriptor trial(open(group.c_str(), O_RDWR | O_CLOEXEC));
  if (trial.get() < 0 && errno == EACCES) {
    return Refuse("this user cannot open ", group.native(), "; run as root, or `chown` that file");
  }
  return absl::OkStatus();
}

absl::Status CheckPci(const std::string& address, const std::vector<std::string>& eal_args,
                      const fs::path& root) {
  // The last three stay with the kernel while DPDK uses them.
  constexpr auto kDrivers = std::to_array<absl::string_view>(
      {"vfio-pci", "uio_pci_generic", "igb_uio", "mlx5_core", "mlx4_core", "mana"});
  const fs::path device = root / "sys/bus/pci/devices" / address;
  if (std::error_code ignored; !fs::exists(device, ignored)) {
    return Refuse("there is no such PCI device; `dpdk-devbind.py --status` lists those there are");
  }
  const std::string driver = LinkTarget(device / "driver");
  if (std::ranges::count(kDrivers, driver) == 0) {
    return Refuse(driver.empty() ? "it has no driver" : "it is bound to the kernel's ", driver,
                  ", so run `dpdk-devbind.py --bind=vfio-pci ", address,
                  "`, or share its interface with af_xdp:IFACE");
  }
  if (std::ranges::count(eal_args, "--no-huge") == 0 && !HasHugePages(root)) {
    return Refuse("there are no huge pages, so run `dpdk-hugepages.py --pagesize 2M --setup 1G`");
  }
  if (driver != "vfio-pci") return absl::OkStatus();
  return CheckVfioGroup(root / "dev/vfio" / LinkTarget(device / "iommu_group"));
}

}  // namespace

absl::Status CheckPort(const PortSpec& spec, const std::vector<std::string>& eal_args,
                       const fs::path& root) {
  absl::Status status;
  switch (spec.kind) {
    case PortSpec::Kind::kAfPacket:
    case PortSpec::Kind::kAfXdp:
      status = CheckAttachable(spec.target);
      break;
    case PortSpec::Kind::kTap:
      status = CheckTap(spec.target, root);
      break;
    case PortSpec::Kind::kPci:
      status = CheckPci(spec.target, eal_args, root);
      break;
    case PortSpec::Kind::kMemif:
    case PortSpec::Kind::kDevargs:
      break;
  }
  return status.ok() ? status : PortError(spec.text, status);
}

}  // namespace spraynic::ethdev
