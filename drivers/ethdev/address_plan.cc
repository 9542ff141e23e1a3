#include "drivers/ethdev/address_plan.h"

#include <algorithm>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/status.h"
#include "lib/fabric/settings.h"

namespace spraynic::ethdev {
namespace {

constexpr int kAddressBits = 128;

absl::uint128 AsNumber(const IpAddress& address) {
  return absl::MakeUint128(Load64(address.bytes.data()), Load64(&address.bytes[8]));
}

absl::Status BadAddress(absl::string_view text, absl::string_view why) {
  return absl::InvalidArgumentError(
      absl::StrCat("address '", text, "': ", why,
                   "; write IP/LEN, such as 10.0.0.1/24, fd00::1/64, or both with a comma"));
}

bool IsUnicast(const IpAddress& address) {
  constexpr uint32_t kFirstIpv4Multicast = 0xe0000000;
  if (address.is_v4()) return address.low32() != 0 && address.low32() < kFirstIpv4Multicast;
  return AsNumber(address) != 0 && address.bytes[0] != 0xff;
}

absl::StatusOr<Subnet> ParseSubnet(absl::string_view text) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits('/', 1));
  const absl::StatusOr<IpAddress> address =
      IpAddress::Parse(absl::StripAsciiWhitespace(parts.first));
  if (!address.ok()) return BadAddress(text, "it is not an IP address");
  if (!IsUnicast(*address)) return BadAddress(text, "it is not the address of one host");
  const int bits = address->is_v4() ? 32 : kAddressBits;
  int length = 0;
  if (!absl::SimpleAtoi(parts.second, &length) || length < 1 || length > bits) {
    return BadAddress(text, absl::StrCat("it needs a prefix length from 1 to ", bits));
  }
  return Subnet{.address = *address, .length = kAddressBits - bits + length};
}

}  // namespace

absl::StatusOr<std::vector<Subnet>> Subnet::ParseList(absl::string_view text) {
  std::vector<Subnet> subnets;
  for (const absl::string_view part : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    ASSIGN_OR_RETURN(const Subnet subnet, ParseSubnet(absl::StripAsciiWhitespace(part)));
    const bool v4 = subnet.address.is_v4();
    if (std::ranges::any_of(subnets, [&](const Subnet& s) { return s.address.is_v4() == v4; })) {
      return BadAddress(text, "a NIC has at most one address of each family");
    }
    subnets.insert(v4 ? subnets.begin() : subnets.end(), subnet);
  }
  if (subnets.empty()) return BadAddress(text, "a port needs an address");
  return subnets;
}

uint32_t Subnet::HostOf(const IpAddress& other) const {
  const absl::uint128 host_mask = (absl::uint128(1) << (kAddressBits - length)) - 1;
  if (((AsNumber(other) ^ AsNumber(address)) & ~host_mask) != 0) return kNoHost;
  const absl::uint128 host = (AsNumber(other) & host_mask) - 1;
  return host < kNoHost ? static_cast<uint32_t>(host) : kNoHost;
}

absl::StatusOr<AddressPlan> AddressPlan::Make(std::vector<Subnet> subnets,
                                              absl::string_view topology, int port_count) {
  AddressPlan plan;
  plan.subnets_ = std::move(subnets);
  plan.source_routed_ = !absl::StripAsciiWhitespace(topology).empty();
  FabricConfig config{.topology = {.planes = port_count}};
  if (plan.source_routed_) {
    ASSIGN_OR_RETURN(config, ParseFabricSpec(topology, config));
    RETURN_IF_ERROR(CheckConfig(config));
    plan.trims_ = config.trimming;
  }
  if (config.topology.planes != port_count) {
    return absl::InvalidArgumentError(absl::StrCat("the topology has ", config.topology.planes,
                                                   " planes and the NIC has ", port_count,
                                                   " ports; name one port for each plane"));
  }
  plan.topology_ = std::make_unique<Topology>(config);

  const uint32_t host_count = plan.topology_->host_count();
  plan.host_ = plan.subnets_[0].HostOf(plan.subnets_[0].address);
  for (const Subnet& subnet : plan.subnets_) {
    if (!plan.source_routed_) break;
    if (plan.host_ < host_count && subnet.HostOf(subnet.address) == plan.host_) continue;
    return absl::InvalidArgumentError(absl::StrCat(
        "address ", subnet.address.ToString(), " has no place in the topology; give it a host ",
        "part from 1 to ", host_count, ", the same in both families"));
  }
  // With no topology any address will do, since no switch reads the uSIDs.
  plan.host_ %= host_count;
  return plan;
}

std::vector<IpAddress> AddressPlan::addresses() const {
  std::vector<IpAddress> all(subnets_.size());
  std::ranges::transform(subnets_, all.begin(), &Subnet::address);
  return all;
}

bool AddressPlan::IsOwn(const IpAddress& address) const {
  return std::ranges::find(subnets_, address, &Subnet::address) != subnets_.end();
}

Route AddressPlan::RouteTo(const IpAddress& destination) const {
  uint32_t host = kNoHost;
  for (const Subnet& subnet : subnets_) host = std::min(host, subnet.HostOf(destination));
  return topology_->RouteBetween(host_, host);
}

}  // namespace spraynic::ethdev
