#include "drivers/ethdev/interfaces.h"

#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>
#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "drivers/ethdev/file_descriptor.h"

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
  interface.promiscuous = (request.ifr_flags & IFF_PROMISC) != 0;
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

absl::Status CheckAttachable(const std::string& name) {
  const auto refuse = [](const std::string& why) {
    return absl::FailedPreconditionError(absl::StrCat(why, "; ", UsableInterfaces()));
  };
  const std::optional<Interface> interface = Interface::Named(name);
  if (!interface) return refuse(absl::StrCat("there is no interface ", name, ", so name another"));
  if (!interface->ethernet) return refuse(absl::StrCat(name, " is not Ethernet, so name another"));
  if (!interface->up) {
    return refuse(absl::StrCat(name, " is down, so run `ip link set ", name, " up`"));
  }
  const FileDescriptor trial(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  if (trial.get() < 0 && errno == EPERM) {
    return refuse("packet sockets need CAP_NET_RAW, so run as root or use memif:SOCKET");
  }
  return absl::OkStatus();
}

}  // namespace spraynic::ethdev
