// The figures by which topologies are compared.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/fabric/topology.h"

namespace spraynic {

// Hosts never relay. Where a host and its switch are one chip, the link between them is not counted
// as a link or in any length.
struct TopologySummary {
  // The hosts that are this many links from host 0, and the paths to the first of them.
  struct Distance {
    uint32_t links = 0;
    uint32_t hosts = 0;
    uint32_t first_host = 0;
    double shortest_paths = 0;  // From all ports. A torus can have more than 2^64.
    uint32_t source_routes = 0;
  };

  static TopologySummary Of(const Topology& topology);

  uint32_t links = 0;
  uint32_t optics = 0;  // Transceivers: two for each link that is not copper.
  uint32_t radix = 0;
  // The longest of the shortest paths: in links if hosts are in switches, and otherwise in
  // switches.
  uint32_t diameter = 0;
  double mean_path = 0;   // In links, over the ordered pairs of different hosts that have a path.
  bool connected = true;  // Whether all of them have.
  bool sampled = false;   // Whether it is so large that those three come from only some sources.
  std::vector<Distance> distances;
};

}  // namespace spraynic
