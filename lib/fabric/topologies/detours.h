// How the slots of an EV set are divided between shortest paths and detours.
#pragma once

#include <cstdint>

#include "lib/fabric/topologies/kinds.h"

namespace spraynic {

// With fewer shortest paths than this, two hosts are given detours too.
inline constexpr uint32_t kEnoughPaths = 4;
// A detour is at most this many links longer, unless it is the only way round a switch or link.
inline constexpr uint32_t kDetourLinks = 2;
// Between switches, so that a path with its detour stays within a hop limit of 64.
inline constexpr uint32_t kMaxDiameter = 60;

inline constexpr TopologyKey kDetoursKey{"detours", &TopologySpec::detours, 50, 0, 90, kOptional};

// Any run of slots has `percent` of detours, and takes the paths of each sort in turn.
struct SlotUse {
  SlotUse(uint32_t slot, uint32_t percent)
      : is_detour((slot + 1) * percent / 100 != slot * percent / 100),
        turn(is_detour ? slot * percent / 100 : slot - slot * percent / 100) {}

  bool is_detour;
  uint32_t turn;
};

}  // namespace spraynic
