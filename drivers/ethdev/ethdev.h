// The driver for DPDK Ethernet devices. DPDK is not loaded until OpenEthdev is called.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "drivers/driver.h"
#include "lib/wire/infiniband.h"
#include "lib/wire/uet_packet.h"

namespace spraynic {

inline constexpr int kMaxQueues = 16;

// IEEE 802.1Q.
struct VlanTag {
  static constexpr uint16_t kMaxId = 4094;
  static constexpr uint8_t kMaxPriority = 7;

  uint16_t id = 0;  // With 0, the tag only carries the priority.
  uint8_t priority = 0;
};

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
  // As neighbor::NextHops reads them.
  std::vector<std::string> gateways;
  std::vector<std::string> routes;
  std::optional<VlanTag> vlan;
  // Where the NIC's packets come. Other UDP ports are left to the host.
  uint16_t roce_port = kDefaultUdpPort;
  uint16_t uet_port = uet::kDefaultUdpPort;
};

// Leaves the calling thread as it was. A port may be opened again once its driver is destroyed.
absl::StatusOr<std::unique_ptr<Driver>> OpenEthdev(const EthdevOptions& options);

// The same with `count` queues on each port, and a driver for each that has its own range of QP
// numbers. Different threads may use them, and each must be polled for the others to get frames.
absl::StatusOr<std::vector<std::unique_ptr<Driver>>> OpenEthdevQueues(const EthdevOptions& options,
                                                                      int count);

}  // namespace spraynic
