#include "drivers/ethdev/interfaces.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/file_descriptor.h"

namespace spraynic::ethdev {

std::optional<Interface> Interface::Named(const std::string& name) {
  ifreq request{};
  if (name.size() >= sizeof request.ifr_name) return std::nullopt;
  name.copy(request.ifr_name, name.size());
  const FileDescriptor query(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  Interface interface{.name = name};
  if (ioctl(query.get(), SIOCGIFFLAGS, &request) != 0) return std::nullopt;
  interface.up = (request.ifr_flags & IFF_UP) != 0;
  interface.carrier = (request.ifr_flags & IFF_RUNNING) != 0;
  if (ioctl(query.get(), SIOCGIFMTU, &request) != 0) return std::nullopt;
  interface.mtu = request.ifr_mtu;
  if (ioctl(query.get(), SIOCGIFHWADDR, &request) != 0) return std::nullopt;
  interface.ethernet = request.ifr_hwaddr.sa_family == ARPHRD_ETHER;
  return interface;
}

std::optional<Interface> Interface::Numbered(unsigned index) {
  char name[IF_NAMESIZE];
  if (if_indextoname(index, name) == nullptr) return std::nullopt;
  return Named(name);
}

bool Interface::AskForCarrier() const {
  ethtool_value link{.cmd = ETHTOOL_GLINK};
  ifreq request{};
  name.copy(request.ifr_name, name.size());
  request.ifr_data = reinterpret_cast<char*>(&link);
  const FileDescriptor query(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return ioctl(query.get(), SIOCETHTOOL, &request) == 0 ? link.data != 0 : carrier;
}

MacAddress MacBehindTap(const std::string& name) {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code ignored;
  const std::string space = std::filesystem::read_symlink("/proc/thread-self/ns/net", ignored);
  const uint64_t hash = std::hash<std::string>()(absl::StrCat(boot, space, name));
  MacAddress mac{};
  std::memcpy(mac.data(), &hash, mac.size());
  mac[0] = (mac[0] & 0xfc) | 2;
  return mac;
}

std::string UsableInterfaces() {
  std::vector<std::string> names;
  const std::unique_ptr<struct if_nameindex, decltype(&if_freenameindex)> all(if_nameindex(),
                                                                              if_freenameindex);
  for (const auto* entry = all.get(); entry != nullptr && entry->if_index != 0; ++entry) {
    const std::optional<Interface> interface = Interface::Named(entry->if_name);
    if (interface && interface->ethernet && interface->up) names.emplace_back(entry->if_name);
  }
  if (names.empty()) return "no Ethernet interface is up, but memif:SOCKET needs none";
  return absl::StrCat("usable interfaces: ", absl::StrJoin(names, ", "));
}

}  // namespace spraynic::ethdev
