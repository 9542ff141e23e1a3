// Which NICs carry a flow, where the hosts of a server can pass data among themselves.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/fabric/fabric_state.h"
#include "lib/fabric/topology.h"

namespace spraynic::sim {

struct Carriers {
  uint32_t sender;
  uint32_t receiver;
};

inline bool InOneServer(const Topology& topology, uint32_t source, uint32_t destination) {
  return source / topology.hosts_per_server() == destination / topology.hosts_per_server();
}

// A host's own NIC if that will do. If it has no link, or is on the wrong rail, the next in its
// server stands in, as in a collective library. Nothing if the fabric could never join the two.
std::optional<Carriers> ChooseCarriers(const Topology& topology, const FabricState& state,
                                       uint32_t source, uint32_t destination);

}  // namespace spraynic::sim
