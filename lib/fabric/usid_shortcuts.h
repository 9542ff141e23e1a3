// What a route table does with most uSID packets, worked out beforehand for every uSID: it shifts
// out the switch's own, and sends the packet to the one next hop of that which follows.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/fabric/route_table.h"

namespace spraynic {

class UsidShortcuts {
 public:
  // Of the table's first F3216 uN SID.
  explicit UsidShortcuts(const RouteTable& routes);

  // For an IPv6 frame. Null if it needs the table.
  const Adjacency* Find(const FrameView& frame) const {
    const uint64_t head = Load64(frame.ip() + ipv6::kDestination);
    if (head >> 16 != own_) return nullptr;
    const Adjacency& next = by_next_usid_[head & UINT16_MAX];
    return next.port == kNone ? nullptr : &next;
  }

 private:
  static constexpr uint16_t kNone = UINT16_MAX;

  uint64_t own_ = UINT64_MAX;  // The block and the uSID. This value matches no packet.
  std::vector<Adjacency> by_next_usid_;
};

}  // namespace spraynic
