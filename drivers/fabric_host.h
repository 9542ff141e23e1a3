// What the drivers of emulated fabrics have in common.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>

#include "drivers/driver.h"
#include "lib/fabric/addresses.h"
#include "lib/fabric/config.h"
#include "lib/fabric/frame_view.h"
#include "lib/fabric/topology.h"
#include "lib/wire/ip.h"
#include "lib/wire/multicast_mac.h"

namespace spraynic {

// Stands for the rate of links that have no limit.
inline constexpr double kSoftwareGbps = 250;

// The switches keep no groups. A multicast frame leaves its host once for every attached NIC, and
// each NIC keeps what is for its own groups.
inline constexpr NextHop kMulticastHop = 0xfe000000;

inline DriverInfo FabricHostInfo(const FabricConfig& config, const Topology& topology,
                                 uint32_t host, std::string description) {
  return {.description = std::move(description),
          .addresses = {HostIpv4(host), HostIpv6(host)},
          .mac = HostMac(host, 0),
          .port_count = static_cast<int>(topology.port_count()),
          .gbps = config.link_gbps > 0 ? topology.host_gbps() : kSoftwareGbps,
          .trims = config.trimming,
          .source_routed = true};
}

// Emulated switches have no MAC addresses, so a frame shows those of the two hosts.
class HostMacs {
 public:
  HostMacs(uint32_t source, uint32_t destination) {
    WriteHostMac(&bytes_[ethernet::kDestination], destination, 0);
    WriteHostMac(&bytes_[ethernet::kSource], source, 0);
  }

  void Write(uint8_t* frame, uint8_t port) const {
    StoreRaw(frame, bytes_);
    frame[ethernet::kDestination + host_address::kPortInMac] = port;
    frame[ethernet::kSource + host_address::kPortInMac] = port;
  }

 private:
  std::array<uint8_t, ethernet::kType> bytes_;
};

inline void WriteMulticastMacs(TxFrame& frame, uint32_t source) {
  StoreRaw(&frame.header[ethernet::kDestination],
           MulticastMac(DestinationOf(FrameView::Of(frame))));
  WriteHostMac(&frame.header[ethernet::kSource], source, frame.port);
}

}  // namespace spraynic
