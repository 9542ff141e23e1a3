#include "lib/sim/servers.h"

namespace spraynic::sim {
namespace {

bool HasLink(const Topology& topology, const FabricState& state, uint32_t host) {
  for (uint32_t port = 0; port < topology.port_count(); ++port) {
    if (state.all_up() || state.Passable(topology.Uplink(host, port))) return true;
  }
  return false;
}

}  // namespace

std::optional<Carriers> ChooseCarriers(const Topology& topology, const FabricState& state,
                                       uint32_t source, uint32_t destination) {
  const uint32_t size = topology.hosts_per_server();
  const auto neighbor = [size](uint32_t host, uint32_t step) {
    return host - host % size + (host + step) % size;
  };
  // With no link to be had, it is sent all the same, since the link may come back.
  std::optional<Carriers> hopeful;
  for (uint32_t far_step = 0; far_step < size; ++far_step) {
    for (uint32_t near_step = 0; near_step < size; ++near_step) {
      const Carriers carriers{neighbor(source, near_step), neighbor(destination, far_step)};
      if (!topology.Connects(carriers.sender, carriers.receiver)) continue;
      if (HasLink(topology, state, carriers.sender) &&
          HasLink(topology, state, carriers.receiver)) {
        return carriers;
      }
      if (!hopeful) hopeful = carriers;
    }
  }
  return hopeful;
}

}  // namespace spraynic::sim
