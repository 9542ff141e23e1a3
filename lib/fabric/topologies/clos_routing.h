// A folded Clos of two or three tiers, of which six kinds of topology are cases.
#pragma once

#include <cstdint>
#include <memory>

#include "lib/fabric/routing.h"

namespace spraynic {

// Of one plane. A pod is leaves joined all-to-all with spines, and cores join the pods.
struct ClosShape {
  uint32_t leaf_count() const { return pods * leaves; }
  uint32_t host_count() const { return leaf_count() * hosts_per_leaf; }

  uint32_t planes = 1;
  uint32_t rails = 1;      // Host h is on rail h % rails, and a leaf serves one rail.
  bool rail_pods = false;  // Whether each rail is a pod, with nothing between them.
  uint32_t hosts_per_leaf = 0;
  uint32_t pods = 1;
  uint32_t leaves = 0;  // Of a pod.
  uint32_t spines = 0;
  uint16_t lanes = 1;  // Links between a leaf and a spine. Only 1 if there are cores.
  uint8_t uplink_speed = 1;
  uint32_t core_groups = 0;  // Spine s of every pod joins each core of group s % core_groups.
  uint32_t cores_per_group = 0;
};

// The axes of each kind must multiply to its number of switches. The rest is filled in.
struct ClosNames {
  SwitchKind leaf;
  SwitchKind spine;
};

std::unique_ptr<Routing> BuildClos(const ClosShape& shape, ClosNames names, Cabling& cabling);

}  // namespace spraynic
