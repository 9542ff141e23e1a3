// The Ethernet address of an IP multicast group.
#pragma once

#include "lib/wire/address.h"

namespace spraynic {

// RFC 1112 §6.4 and RFC 2464 §7.
inline MacAddress MulticastMac(const IpAddress& group) {
  MacAddress mac{};
  Store16(mac.data(), group.is_v4() ? 0x0100 : 0x3333);
  Store32(&mac[2], group.is_v4() ? 0x5e000000 | (group.low32() & 0x7fffff) : group.low32());
  return mac;
}

}  // namespace spraynic
