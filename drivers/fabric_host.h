// What the drivers of emulated fabrics have in common.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "drivers/driver.h"
#include "lib/fabric/addresses.h"
#include "lib/fabric/config.h"
#include "lib/wire/ip.h"

namespace spraynic {

// Stands for the rate of links that have no limit.
inline constexpr double kSoftwareGbps = 250;

inline DriverInfo FabricHostInfo(const FabricConfig& config, uint32_t host,
                                 std::string description) {
  return {.description = std::move(description),
          .addresses = {HostIpv4(host), HostIpv6(host)},
          .mac = HostMac(host, 0),
          .port_count = config.topology.planes,
          .gbps = config.link_gbps > 0 ? config.topology.planes * config.link_gbps : kSoftwareGbps,
          .trims = config.trimming,
          .source_routed = true};
}

// Emulated switches have no MAC addresses, so a frame shows those of the two hosts.
inline void WriteHostMacs(uint8_t* frame, uint32_t source, uint32_t destination, uint32_t port) {
  WriteHostMac(frame + ethernet::kDestination, destination, port);
  WriteHostMac(frame + ethernet::kSource, source, port);
}

}  // namespace spraynic
