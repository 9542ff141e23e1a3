// What the queues of one NIC have in common: its ports, its addresses and the rings between them.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "drivers/driver.h"
#include "drivers/ethdev/address_plan.h"
#include "drivers/ethdev/exchange.h"
#include "drivers/ethdev/host_share.h"
#include "drivers/ethdev/port.h"
#include "drivers/ethdev/steering.h"

namespace spraynic::ethdev {

struct Wiring {
  static absl::StatusOr<std::shared_ptr<const Wiring>> Open(const EthdevOptions& options,
                                                            int queue_count);

  DriverInfo Describe(int queue) const;
  // The second source of a plane's frames, which queue 0 reads. Null if there is none.
  Port* CompanionOf(int plane, int queue) const {
    return queue == 0 && shares[plane] ? shares[plane]->companion() : nullptr;
  }

  std::vector<std::unique_ptr<Port>> ports;
  AddressPlan plan;
  std::optional<VlanTag> vlan;
  Steering steering;
  std::vector<std::unique_ptr<HostShare>> shares;    // One for each port, or null.
  std::vector<std::unique_ptr<Exchange>> exchanges;  // One for each queue.
};

}  // namespace spraynic::ethdev
