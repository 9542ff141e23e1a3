// ARP, neighbour discovery and pings, as seeds.
#pragma once

#include <vector>

#include "lib/neighbor/messages.h"
#include "tests/fuzz/repair.h"
#include "tests/fuzz/target.h"

namespace spraynic::testing {

// Each kind that a neighbour may send to `owner`, from the address that ends in 1.
inline std::vector<Data> NeighborFrames(const neighbor::Binding& owner) {
  neighbor::Binding other{owner.address, {2, 0, 0, 0, 0, 1}};
  other.address.bytes.back() = 1;

  constexpr uint8_t kEchoRequest = 8, kEchoRequestV6 = 128;
  Data ping = neighbor::Answer(other, owner);
  uint8_t* ip = &ping[ethernet::kSize];
  if (owner.address.is_v4()) {
    Store16(&ping[ethernet::kType], ethernet::kTypeIpv4);
    std::fill_n(ip, ipv4::kSize, 0);
    ip[0] = ipv4::kVersionAndLength;
    ip[ipv4::kTtl] = 64;
    ip[ipv4::kProtocol] = neighbor::kIcmp;
    Store32(ip + ipv4::kSource, other.address.low32());
    Store32(ip + ipv4::kDestination, owner.address.low32());
    Store16(ip + ipv4::kSize, kEchoRequest << 8);
  } else {
    ip[ipv6::kSize] = kEchoRequestV6;
  }
  Repair(ping);
  return {neighbor::Question(other, owner.address), neighbor::Answer(other, owner),
          neighbor::Announcement(other), ping};
}

}  // namespace spraynic::testing
