// What `spraynic fabric show` prints.
#pragma once

#include <string>

#include "drivers/local/local_fabric.h"

namespace spraynic {

std::string FabricReport(const LocalFabric& fabric, bool as_json);
// Of a topology that no fabric need have.
std::string TopologyReport(const TopologySpec& spec, const Topology& topology, bool as_json);

}  // namespace spraynic
