// This NIC's addresses, and the source routes that follow from them.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "lib/fabric/topology.h"
#include "lib/wire/address.h"
#include "lib/wire/route.h"

namespace spraynic::ethdev {

// An address with its prefix length, which counts the bits of the mapped form.
struct Subnet {
  // IP/LEN, or one of each family with a comma between them. IPv4 comes first in the result.
  static absl::StatusOr<std::vector<Subnet>> ParseList(absl::string_view text);

  // As on an emulated fabric, host n has the host part n + 1. kNoHost outside the subnet.
  uint32_t HostOf(const IpAddress& other) const;

  IpAddress address;
  int length = 0;
};

class AddressPlan {
 public:
  // An empty `topology` stands for the default one with a plane for each port.
  static absl::StatusOr<AddressPlan> Make(std::vector<Subnet> subnets, absl::string_view topology,
                                          int port_count);

  std::vector<IpAddress> addresses() const;
  bool IsOwn(const IpAddress& address) const;
  bool source_routed() const { return source_routed_; }
  bool trims() const { return trims_; }

  // Leaves `next_hop` for the caller.
  Route RouteTo(const IpAddress& destination) const;

 private:
  AddressPlan() = default;

  std::vector<Subnet> subnets_;
  std::unique_ptr<Topology> topology_;
  uint32_t host_ = 0;
  bool source_routed_ = false;
  bool trims_ = false;
};

}  // namespace spraynic::ethdev
