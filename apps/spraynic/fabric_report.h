// What `spraynic fabric show` prints.
#pragma once

#include <string>

#include "drivers/local/local_fabric.h"

namespace spraynic {

std::string FabricAsJson(const LocalFabric& fabric);
std::string FabricAsText(const LocalFabric& fabric);

}  // namespace spraynic
