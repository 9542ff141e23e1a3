// What the kernel knows of the network behind one of its interfaces.
#pragma once

#include <optional>

#include "lib/wire/address.h"

namespace spraynic::ethdev {

struct KernelNeighbor {
  MacAddress mac{};
  bool permanent = false;  // An operator set it.
};

// Each is empty if the kernel has none.
std::optional<IpAddress> KernelGatewayTo(const IpAddress& destination, unsigned interface);
std::optional<KernelNeighbor> KernelNeighborAt(const IpAddress& address, unsigned interface);

// Whether any of its interfaces has the address.
bool KernelHas(const IpAddress& address);

}  // namespace spraynic::ethdev
