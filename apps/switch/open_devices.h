// Opening what a switch's ports are bound to.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "apps/switch/layout.h"
#include "drivers/ethdev/port.h"
#include "drivers/local/switch_end.h"

namespace spraynic::standalone {

// One for each port of the layout; null for a fabric.
using DpdkPorts = std::vector<std::unique_ptr<ethdev::Port>>;

// Starts DPDK, and gives the layout's links and wirings the limits of the devices.
absl::StatusOr<DpdkPorts> OpenDpdkPorts(Layout& layout);

absl::StatusOr<std::unique_ptr<SwitchEnd>> OpenFabric(const Layout& layout, const PortLayout& port);

}  // namespace spraynic::standalone
