// This NIC's addresses, its next hops, and the source routes that follow from them.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "drivers/ethdev/ethdev.h"
#include "lib/fabric/topology.h"
#include "lib/neighbor/next_hops.h"
#include "lib/wire/address.h"
#include "lib/wire/route.h"

namespace spraynic::ethdev {

// An address of the NIC, with the length of its subnet's prefix.
struct Subnet : IpPrefix {
  // IP/LEN, or one of each family with a comma between them. IPv4 comes first in the result.
  static absl::StatusOr<std::vector<Subnet>> ParseList(absl::string_view text);
};

class AddressPlan {
 public:
  // With no topology in `options`, it is the default one with a plane for each port.
  static absl::StatusOr<AddressPlan> Make(const EthdevOptions& options, int port_count);

  std::vector<IpAddress> addresses() const;
  bool IsOwn(const IpAddress& address) const;
  bool InSubnet(const IpAddress& address) const;
  const neighbor::NextHops& next_hops() const { return next_hops_; }
  bool source_routed() const { return source_routed_; }
  bool trims() const { return trims_; }

  // Leaves `next_hop` for the caller.
  Route RouteTo(const IpAddress& destination) const;

 private:
  AddressPlan() = default;

  std::vector<Subnet> subnets_;
  neighbor::NextHops next_hops_;
  std::unique_ptr<Topology> topology_;
  uint32_t host_ = 0;
  bool source_routed_ = false;
  bool trims_ = false;
};

}  // namespace spraynic::ethdev
