// Everything that decides a simulated run, apart from its traffic.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/fabric/config.h"
#include "lib/nic/nic.h"

namespace spraynic::sim {

// From `at` on, a part of the fabric is as this says. The defaults repair it.
struct Change {
  Nanos at = 0;
  std::string part;  // See Topology::FindPart.
  bool up = true;
  double rate = 1;  // As a fraction of the link's own.
  double loss = 0;
};

struct Scenario {
  static constexpr uint32_t kMaxQps = 64;

  bool lossless() const { return pfc.value_or(nic.transport == Transport::kRoce); }
  // Whether its transport is meant for switches that mark on the last hop too. MRC takes a mark to
  // mean that another path would be better, and credits see to the last hop by themselves.
  bool ExpectsLastHopMarks() const {
    return nic.transport == Transport::kRoce ||
           (nic.transport == Transport::kUet && !nic.uet.uses_rccc());
  }

  FabricConfig fabric;
  double server_gbps = 3600;  // From each host to the others in its server.
  // Whether switches pause their senders rather than trim or drop. Unset means only for RoCEv2.
  std::optional<bool> pfc;
  NicConfig nic;     // Its transport and that transport's settings.
  uint32_t qps = 1;  // Each flow is cut into this many parts, on as many QPs.
  uint32_t mtu = kMaxPathMtu;
  uint8_t timeout = 14;         // Of each QP, as verbs gives it: 4.096 us times 2 to this power.
  std::vector<Change> changes;  // In any order.
  uint64_t seed = 1;
  Nanos time_limit = 60 * kSecond;
  // Whether to fill Outcome::details, which costs time and memory.
  bool detailed = false;
  // A run that is expected to need more is refused. 0 for what the machine has available.
  uint64_t memory_limit = 0;
};

}  // namespace spraynic::sim
