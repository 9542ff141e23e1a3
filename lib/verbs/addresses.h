// How programs name their peers.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "drivers/driver.h"

namespace spraynic::verbs {

// Ethernet has no LIDs, but some programs know no other address. So a host of a fabric has the LID
// that is its number plus one. 0 for any other NIC.
uint16_t LidOf(const DriverInfo& link);

// If `address` has such a LID and no GID, adds the GID.
void AddGidOfLid(ibv_ah_attr& address, const DriverInfo& link);

}  // namespace spraynic::verbs
