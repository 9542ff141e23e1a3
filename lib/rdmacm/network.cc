#include "lib/rdmacm/network.h"

#include <ifaddrs.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "lib/base/status.h"
#include "lib/fabric/addresses.h"
#include "lib/rdmacm/socket_address.h"
#include "lib/runtime/options.h"

namespace spraynic::rdmacm {
namespace {

// A GUID is the locally administered prefix of a fabric's MAC addresses, then random bits.
constexpr int kRandomGuidBits = 48;

bool IsOfAnInterface(const IpAddress& address) {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return false;
  bool found = false;
  for (const ifaddrs* each = list; each != nullptr && !found; each = each->ifa_next) {
    found = SizeOf(each->ifa_addr) != 0 && IpOf(*each->ifa_addr) == address;
  }
  freeifaddrs(list);
  return found;
}

// Whether every peer is on the fabric. Behind a switch they are found by asking, as on a DPDK port.
bool IsClosed(const std::unique_ptr<LocalFabric>& fabric) { return fabric && !fabric->wiring(); }

}  // namespace

absl::StatusOr<std::unique_ptr<Network>> Network::Open(ibv_context* context) {
  std::unique_ptr<Network> network(new Network);
  uint64_t& guid = network->guid_;
  if (TEMP_FAILURE_RETRY(getrandom(&guid, sizeof guid, 0)) < 0) {
    return absl::ErrnoToStatus(errno, "getrandom failed");
  }
  guid = uint64_t{host_address::kMacPrefix} << kRandomGuidBits | guid >> (64 - kRandomGuidBits);

  ibv_gid_entry entry{};
  while (ibv_query_gid_ex(context, kPort, network->gids_.size(), &entry, 0) == 0) {
    network->gids_.push_back(IpAddress::FromV6(entry.gid.raw));
  }
  if (network->gids_.empty()) return absl::NotFoundError("the device has no address");

  ASSIGN_OR_RETURN(const DeviceOptions options, OptionsFromEnvironment());
  std::optional<std::filesystem::path> directory;
  if (!options.uses_dpdk()) {
    ASSIGN_OR_RETURN(network->fabric_, LocalFabric::Open(options.fabric.value_or(kDefaultFabric)));
    directory = network->fabric_->directory();
  }
  ASSIGN_OR_RETURN(network->ports_, PortTable::Open(directory, guid, network->host()));
  return network;
}

uint32_t Network::host() const { return HostOf(gids_.front()); }

// The first of the peer's family. With none, the device refuses the address and says why.
uint8_t Network::GidIndex(const IpAddress& peer) const {
  const auto found = std::ranges::find(gids_, peer.is_v4(), &IpAddress::is_v4);
  return found == gids_.end() ? 0 : found - gids_.begin();
}

bool Network::IsOfThisMachine(const IpAddress& address) const {
  return IsLoopback(address) || (IsClosed(fabric_) && IsOfAnInterface(address));
}

size_t Network::ProcessesOn(uint32_t host) const {
  // Behind a switch the address need not tell the host, so every program counts.
  if (fabric_->wiring()) {
    return std::ranges::count_if(fabric_->Members(),
                                 [](const Member& each) { return each.host != kSwitchHost; });
  }
  return std::ranges::count(fabric_->Members(), host, &Member::host);
}

bool Network::CanBind(const IpAddress& address) const {
  return IsWildcard(address) || GidTowards(address) == address || IsOfThisMachine(address);
}

bool Network::CanReach(const IpAddress& destination) const {
  if (GidTowards(destination).is_v4() != destination.is_v4()) return false;
  return !IsClosed(fabric_) || destination.is_multicast() ||
         ProcessesOn(HostOf(destination)) != 0 || IsOfThisMachine(destination);
}

IpAddress Network::SourceFor(const IpAddress& destination) const {
  return IsOfThisMachine(destination) ? destination : GidTowards(destination);
}

Network::Peer Network::Locate(uint16_t port_space, const IpAddress& destination,
                              uint16_t port) const {
  if (destination.is_multicast() || (!IsClosed(fabric_) && !IsLoopback(destination)))
    return {destination};
  const std::optional<Binding> server =
      ports_->FindServer(IpServiceId(port_space, port), destination);
  if (!server) {
    const bool names_a_host = HostOf(destination) != kNoHost;
    return {.gid = names_a_host ? destination : GidTowards(destination), .refuses = true};
  }
  if (!IsClosed(fabric_)) return {GidTowards(destination)};
  return {destination.is_v4() ? HostIpv4(server->host) : HostIpv6(server->host), server->owner};
}

ibv_ah_attr Network::AddressOf(const IpAddress& gid, uint8_t traffic_class) const {
  return {.grh = {.dgid = GidOf(gid),
                  .sgid_index = GidIndex(gid),
                  .hop_limit = kHopLimit,
                  .traffic_class = traffic_class},
          .is_global = 1,
          .port_num = kPort};
}

bool Network::HasEnded(uint64_t guid) const {
  return IsClosed(fabric_) && guid >> kRandomGuidBits == host_address::kMacPrefix &&
         !ports_->IsAlive(guid);
}

}  // namespace spraynic::rdmacm
