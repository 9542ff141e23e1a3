// The addresses of a fabric's hosts. Host n is 10.200.0.0/14 and fd53:5052:4159::/64, plus n + 1.
#pragma once

#include <cstdint>

#include "lib/wire/address.h"
#include "lib/wire/ip_prefix.h"

namespace spraynic {

namespace host_address {
inline constexpr uint32_t kIpv4Prefix = 0x0ac80000;
inline constexpr uint64_t kIpv6Prefix = 0xfd53505241590000;
inline constexpr uint32_t kMaxHosts = (1U << 18) - 2;
inline constexpr uint16_t kMacPrefix = 0x0253;  // Locally administered.
inline constexpr size_t kPortInMac = 2;
}  // namespace host_address

inline IpAddress HostIpv4(uint32_t host) {
  return IpAddress::FromV4(host_address::kIpv4Prefix + host + 1);
}

inline IpAddress HostIpv6(uint32_t host) {
  IpAddress address;
  Store64(address.bytes.data(), host_address::kIpv6Prefix);
  Store64(&address.bytes[8], host + 1);
  return address;
}

// kNoHost for an address outside the plan. A given fabric may be too small to have the host.
inline uint32_t HostOf(const IpAddress& address) {
  uint64_t number = 0;
  if (address.is_v4()) {
    number = address.low32() - host_address::kIpv4Prefix;
  } else if (Load64(address.bytes.data()) == host_address::kIpv6Prefix) {
    number = Load64(&address.bytes[8]);
  }
  return number - 1 < host_address::kMaxHosts ? number - 1 : kNoHost;
}

inline void WriteHostMac(uint8_t* at, uint32_t host, uint32_t port) {
  Store16(at, host_address::kMacPrefix);
  Store32(at + 2, port << 24 | (host + 1));
}

inline uint32_t HostOfMac(const uint8_t* at) { return (Load32(at + 2) & 0xffffff) - 1; }

inline MacAddress HostMac(uint32_t host, uint32_t port) {
  MacAddress mac;
  WriteHostMac(mac.data(), host, port);
  return mac;
}

}  // namespace spraynic
