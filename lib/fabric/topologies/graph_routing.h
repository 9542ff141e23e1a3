// Routes for any graph, from tables that are made on first use and shared by pair of switches.
#pragma once

#include <cstdint>
#include <memory>

#include "lib/fabric/routing.h"

namespace spraynic {

// Switch n must have the uSID usid_plan::kLeaves + n, and port p of every host must be able to
// reach port p of every other. No two switches that have a path are over `diameter` links apart.
std::unique_ptr<Routing> RouteAsGraph(const Cabling& cabling, uint32_t diameter,
                                      uint32_t detour_percent);

}  // namespace spraynic
