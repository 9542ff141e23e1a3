// `spraynic gen`, `ctl`, `switch` and `sim`. Each is a program of its own, because it links
// libibverbs, DPDK or the simulator.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "apps/spraynic/commands.h"
#include "apps/spraynic/install_paths.h"
#include "apps/spraynic/program_environment.h"
#include "lib/base/status.h"

namespace spraynic {
namespace {

// Returns only on failure.
absl::Status Become(const std::string& name, std::span<char*> command_line) {
  ASSIGN_OR_RETURN(std::string program,
                   PrivateFile(("spraynic-" + name).c_str(), ("apps/" + name).c_str()));
  const auto verb = std::ranges::find(command_line.subspan(1), name);
  std::vector<char*> arguments(verb, command_line.end());
  arguments.at(0) = program.data();
  arguments.push_back(nullptr);
  // DPDK's mlx5 driver finds a ConnectX only through the system's own libibverbs.
  if (name == "switch") UndoProgramEnvironment();
  execv(program.c_str(), arguments.data());
  return absl::ErrnoToStatus(errno, "cannot run " + program);
}

}  // namespace

void AddSeparatePrograms(CLI::App& app, std::span<char*> command_line) {
  // Leaves before the parser sees the arguments, since it would take `--` and `--help` for its own.
  const auto add = [&](const char* name, const char* help) {
    app.add_subcommand(name, help)->preparse_callback([name, command_line](size_t) {
      throw std::runtime_error(std::string(Become(name, command_line).message()));
    });
  };
  add("gen", "Generate, measure and verify traffic, in the manner of testpmd");
  add("ctl", "Control MRC: EV and congestion profiles, ports, probes and events");
  add("switch", "Run a switch, or a whole topology, on DPDK ports");
  add("sim", "Simulate a whole fabric, with the real transports, in virtual time");
}

}  // namespace spraynic
