// The driver for DPDK Ethernet devices. DPDK is not loaded until OpenEthdev is called.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "drivers/driver.h"

namespace spraynic {

struct EthdevOptions {
  // One for each plane: af_packet:IFACE, af_xdp:IFACE, tap:NAME, memif:SOCKET, a PCI address, or
  // raw devargs. If empty, every port that `eal_args` makes.
  std::vector<std::string> ports;
  // Without a program name. DPDK starts once in a process, so they cannot change afterwards.
  std::vector<std::string> eal_args;
  // IP/LEN, or one of each family with a comma between them.
  std::string address;
  // The SPEC of the network, given if its switches follow uSIDs.
  std::string topology;
};

// Leaves the calling thread as it was. A port may be opened again once its driver is destroyed.
absl::StatusOr<std::unique_ptr<Driver>> OpenEthdev(const EthdevOptions& options);

}  // namespace spraynic
