// A local fabric can stand behind a port of `spraynic switch`. Its hosts' links then all lead to
// that process, and the fabric's own switches are not used.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "lib/base/nanos.h"
#include "lib/fabric/addresses.h"
#include "lib/wire/ip_prefix.h"

namespace spraynic {

// The switch's place among the members. No topology has so many hosts.
inline constexpr uint32_t kSwitchHost = 0xfffffe;

// What the switch tells the NICs behind it. Plain data, so that it can be kept in a file.
struct SwitchWiring {
  static constexpr size_t kMaxHosts = 256;

  // Where the NICs are. It cannot change while one is attached.
  struct Place {
    bool operator==(const Place&) const = default;

    std::array<IpPrefix, 2> prefixes{};  // IPv4 first.
    uint32_t prefix_count = 0;
    bool numbered = false;  // Whether the prefixes are subnets, or else the one host's addresses.
    bool source_routed = false;
    std::array<uint32_t, kMaxHosts> hosts{};  // In the order in which they are handed out.
    uint32_t host_count = 0;
    uint32_t max_frame_size = 0;
  };

  std::span<const IpPrefix> prefixes() const { return {place.prefixes.data(), place.prefix_count}; }
  std::span<const uint32_t> hosts() const { return {place.hosts.data(), place.host_count}; }

  std::vector<IpAddress> AddressesOf(uint32_t host) const {
    std::vector<IpAddress> addresses;
    for (const IpPrefix& prefix : prefixes()) {
      addresses.push_back(place.numbered ? prefix.AddressOf(host) : prefix.address);
    }
    return addresses;
  }

  // For source routes. kNoHost outside the subnets.
  uint32_t HostOf(const IpAddress& address) const {
    for (const IpPrefix& prefix : prefixes()) {
      if (prefix.Contains(address)) return prefix.HostOf(address);
    }
    return kNoHost;
  }

  Place place;
  double gbps = 0;
  Nanos host_delay = 0;
};

}  // namespace spraynic
