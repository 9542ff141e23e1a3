// Between the socket addresses of programs and the GIDs of the device.
#pragma once

#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <cstring>

#include "lib/wire/address.h"

namespace spraynic::rdmacm {

// 0 for anything but IPv4 and IPv6.
inline size_t SizeOf(const sockaddr* address) {
  if (address == nullptr) return 0;
  if (address->sa_family == AF_INET) return sizeof(sockaddr_in);
  return address->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : 0;
}

// These three are for an address that has a size. Both families keep the port in one place.
inline IpAddress IpOf(const sockaddr& address) {
  return address.sa_family == AF_INET
             ? IpAddress::FromV4(
                   ntohl(reinterpret_cast<const sockaddr_in&>(address).sin_addr.s_addr))
             : IpAddress::FromV6(reinterpret_cast<const sockaddr_in6&>(address).sin6_addr.s6_addr);
}
inline uint16_t PortOf(const sockaddr& address) {
  return Load16(reinterpret_cast<const uint8_t*>(&address) + offsetof(sockaddr_in, sin_port));
}
inline sockaddr_storage CopyOf(const sockaddr& address) {
  sockaddr_storage copy{};
  std::memcpy(&copy, &address, SizeOf(&address));
  return copy;
}

// With AF_INET6, an IPv4 address takes its mapped form.
inline sockaddr_storage SocketAddress(sa_family_t family, const IpAddress& ip, uint16_t port) {
  const sockaddr_in v4{AF_INET, htons(port), {htonl(ip.low32())}};
  const sockaddr_in6 v6{AF_INET6, htons(port), 0, LoadRaw<in6_addr>(ip.bytes.data())};
  sockaddr_storage address{};
  if (family == AF_INET) {
    std::memcpy(&address, &v4, sizeof v4);
  } else {
    std::memcpy(&address, &v6, sizeof v6);
  }
  return address;
}

inline sa_family_t FamilyOf(const IpAddress& ip) { return ip.is_v4() ? AF_INET : AF_INET6; }

inline bool IsWildcard(const IpAddress& ip) {
  return ip == IpAddress() || ip == IpAddress::FromV4(INADDR_ANY);
}

inline IpAddress Loopback(bool v4) {
  return v4 ? IpAddress::FromV4(INADDR_LOOPBACK) : IpAddress::FromV6(in6addr_loopback.s6_addr);
}

inline bool IsLoopback(const IpAddress& ip) {
  return ip.is_v4() ? ip.low32() >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET : ip == Loopback(false);
}

inline ibv_gid GidOf(const IpAddress& ip) { return LoadRaw<ibv_gid>(ip.bytes.data()); }

}  // namespace spraynic::rdmacm
