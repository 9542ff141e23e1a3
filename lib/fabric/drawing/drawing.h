// Pictures of a topology.
#pragma once

#include <string>

#include "lib/fabric/cabling.h"

namespace spraynic {

// A few lines of ASCII: a row for each tier, with the links between them.
std::string DrawAsText(const Cabling& cabling);

// One <svg> element, for a file or an HTML page: tiers in rows, a torus as a lattice, and any other
// single tier on a circle. It has no scripts, ids or style sheet. Of a large fabric it shows only
// the first switches and hosts, and says so.
std::string DrawAsSvg(const Cabling& cabling);

}  // namespace spraynic
