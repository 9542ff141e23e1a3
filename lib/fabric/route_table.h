// The static routes and local SIDs of a switch, found by the longest matching prefix.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/fabric/frame_view.h"
#include "lib/fabric/srv6.h"
#include "lib/wire/ip_prefix.h"

namespace spraynic {

// Whose MAC address a frame needs as it leaves a port.
using Via = uint16_t;

namespace via {
inline constexpr Via kPeer = 0;          // Whoever is at the other end of the cable.
inline constexpr Via kDestination = 1;   // The packet's destination, which is on the link.
inline constexpr Via kAddressed = 2;     // The frame has it already.
inline constexpr Via kFirstGateway = 3;  // The rest number the gateways that routes name.
}  // namespace via

struct Adjacency {
  uint16_t port = 0;
  Via via = via::kPeer;
};

struct RouteEntry {
  enum Action : uint8_t {
    kForward,
    kBlackhole,
    kLocal,  // An address of the switch itself.
    kHosts,  // The hosts of a topology, numbered from the start of the prefix.
    // SIDs. After one of these the packet is looked up again, unless there are adjacencies.
    kEnd,
    kNextCsid,
    kReplaceCsid,
    kDecapsulate,
  };

  bool is_sid() const { return action >= kEnd; }

  Action action = kForward;
  std::vector<Adjacency> adjacencies;  // Of equal cost.
  CsidFormat format;
  IpPrefix prefix;
};

// A trie that takes a byte of the address at each level.
class RouteTable {
 public:
  // No two entries may have the same prefix.
  explicit RouteTable(std::vector<RouteEntry> entries);

  // Null if nothing matches.
  const RouteEntry* Find(const IpAddress& address) const {
    return address.is_v4() ? Descend(kIpv4Root, &address.bytes[12]) : FindV6(address.bytes.data());
  }
  const RouteEntry* Find(const FrameView& frame) const {
    return frame.is_ipv6() ? FindV6(frame.ip() + ipv6::kDestination)
                           : Descend(kIpv4Root, frame.ip() + ipv4::kDestination);
  }
  // The entry of every IPv6 address that starts with these bytes. Null if they differ or have none.
  const RouteEntry* FindForAllUnder(Bytes start) const;

  // Shortest prefix first.
  std::span<const RouteEntry> entries() const { return entries_; }

 private:
  // Where a node starts in `slots_`; or else the complement of an index in `entries_`.
  using Slot = int32_t;

  static constexpr Slot kNodeSize = 256;
  static constexpr Slot kIpv4Root = 0, kIpv6Root = kNodeSize;
  static constexpr Slot kNothing = INT32_MIN;

  const RouteEntry* FindV6(const uint8_t* address) const {
    return LoadRaw<uint32_t>(address) == block_ ? Descend(block_slot_, address + sizeof block_)
                                                : Descend(kIpv6Root, address);
  }
  const RouteEntry* Descend(Slot slot, const uint8_t* rest) const {
    while (slot >= 0) slot = slots_[slot + *rest++];
    return slot == kNothing ? nullptr : &entries_[~slot];
  }

  void Insert(const IpPrefix& prefix, Slot leaf);

  std::vector<RouteEntry> entries_;
  std::vector<Slot> slots_;
  // Nearly every lookup of a uSID switch is in one block, and so starts four levels down.
  uint32_t block_ = 0;
  Slot block_slot_ = kIpv6Root;
};

}  // namespace spraynic
