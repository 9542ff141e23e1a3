#include "drivers/ethdev/address_plan.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/status.h"
#include "lib/fabric/settings.h"

namespace spraynic::ethdev {
namespace {

absl::Status BadAddress(absl::string_view text, absl::string_view why) {
  return absl::InvalidArgumentError(
      absl::StrCat("address '", text, "': ", why,
                   "; write IP/LEN, such as 10.0.0.1/24, fd00::1/64, or both with a comma"));
}

absl::StatusOr<Subnet> ParseSubnet(absl::string_view text) {
  const absl::StatusOr<IpPrefix> prefix = IpPrefix::Parse(text);
  if (!prefix.ok()) return BadAddress(text, prefix.status().message());
  if (!neighbor::IsUnicast(prefix->address)) {
    return BadAddress(text, "it is not the address of one host");
  }
  if (!absl::StrContains(text, '/')) return BadAddress(text, "it needs a prefix length");
  return Subnet{*prefix};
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

absl::StatusOr<AddressPlan> AddressPlan::Make(const EthdevOptions& options, int port_count) {
  AddressPlan plan;
  ASSIGN_OR_RETURN(plan.subnets_, Subnet::ParseList(options.address));
  ASSIGN_OR_RETURN(plan.next_hops_,
                   neighbor::NextHops::Parse(options.gateways, options.routes, port_count));
  plan.source_routed_ = !absl::StripAsciiWhitespace(options.topology).empty();
  // In a topology the subnet spans every switch.
  if (!plan.source_routed_) {
    for (const Subnet& subnet : plan.subnets_) plan.next_hops_.AddDirect(subnet);
  }
  FabricConfig config{.topology = {.planes = port_count}};
  if (plan.source_routed_) {
    ASSIGN_OR_RETURN(config, ParseFabricSpec(options.topology, config));
    RETURN_IF_ERROR(CheckConfig(config));
    plan.trims_ = config.trimming;
  }
  plan.topology_ = std::make_unique<Topology>(config);
  RETURN_IF_ERROR(plan.topology_->CheckPortCount(port_count));

  const Subnet& first = plan.subnets_.front();
  if (plan.source_routed_) {
    ASSIGN_OR_RETURN(plan.host_, plan.topology_->HostWith(first, plan.subnets_.back()));
  } else {
    // Any address will do, since no switch reads the uSIDs.
    plan.host_ = first.HostOf(first.address) % plan.topology_->host_count();
  }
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

bool AddressPlan::InSubnet(const IpAddress& address) const {
  return std::ranges::any_of(subnets_, [&](const Subnet& each) { return each.Contains(address); });
}

Route AddressPlan::RouteTo(const IpAddress& destination) const {
  uint32_t host = kNoHost;
  for (const Subnet& subnet : subnets_) host = std::min(host, subnet.HostOf(destination));
  return topology_->RouteBetween(host_, host);
}

}  // namespace spraynic::ethdev
