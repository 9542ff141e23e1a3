// What a NIC must know about the network between itself and one destination.
#pragma once

#include <array>
#include <cstdint>

#include "lib/base/nanos.h"

namespace spraynic {

// A driver's own handle for a destination.
using NextHop = uint32_t;

// The F3216 source routes to a destination. On plane p, choice c of `Route::choices` has the uSIDs
// base + p * per_plane + c * per_choice.
struct UsidTemplate {
  static constexpr int kMaxHops = 6;

  struct Hop {
    uint16_t base = 0;
    uint16_t per_plane = 0;
    uint16_t per_choice = 0;
  };

  void Add(Hop hop) { hops[hop_count++] = hop; }

  uint32_t block = 0;
  std::array<Hop, kMaxHops> hops{};
  uint8_t hop_count = 0;
};

struct UsidList {
  void Add(uint16_t usid) { usids[count++] = usid; }

  std::array<uint16_t, UsidTemplate::kMaxHops> usids{};
  uint8_t count = 0;
};

// Works out source routes that no template can express. The path that `destination` has for the
// port of arrival and the same slot is this one in reverse.
class PathFinder {
 public:
  virtual UsidList Find(uint32_t source, uint32_t destination, uint32_t port,
                        uint32_t slot) const = 0;
  // The destination's port at the end of that path.
  virtual uint32_t ArrivalPort(uint32_t port, uint32_t /*slot*/) const { return port; }

 protected:
  ~PathFinder() = default;
};

// A NIC's EVs fill the UDP source port as 0b11 | slot | plane. A switch that forwards on structured
// EVs takes uplink number slot % uplinks, the same path that SRv6 gives that EV.
namespace ev_layout {
inline constexpr uint16_t kPortPrefix = 0xc000;
inline constexpr int kPlaneBits = 3, kSlotBits = 11;
inline constexpr uint32_t kSlotCount = 1U << kSlotBits;

constexpr uint16_t SourcePort(uint32_t slot, uint32_t plane) {
  return kPortPrefix | (slot % kSlotCount) << kPlaneBits | plane;
}
constexpr uint32_t SlotOf(uint16_t source_port) { return (source_port >> kPlaneBits) % kSlotCount; }
constexpr uint32_t PlaneOf(uint16_t source_port) { return source_port % (1U << kPlaneBits); }
}  // namespace ev_layout

struct Route {
  NextHop next_hop = 0;
  UsidTemplate usids;
  uint16_t choices = 1;  // Paths from each port.
  // Whether a packet may leave by one port and arrive at another, as in a ZCube.
  bool crosses_planes = false;
  // Of a full packet and its SACK on the longest of them, with no queues and no time in hosts.
  Nanos base_rtt = 0;
  // If there is one, it takes the place of the template's hops. It lives as long as the driver.
  const PathFinder* finder = nullptr;
  uint32_t source = 0;  // The two hosts, as the finder numbers them.
  uint32_t destination = 0;
};

}  // namespace spraynic
