// The device options on a command line.
#pragma once

#include <CLI/CLI.hpp>

namespace spraynic {

// Parsing checks each option that is given and exports it, for the library to read.
void AddDeviceFlags(CLI::App& app);

}  // namespace spraynic
