#include <exception>
#include <iostream>
#include <stdexcept>
#include <string>
#include <utility>

#include "apps/spraynic/commands.h"

namespace spraynic {

void OnCommand(CLI::App& command, std::function<absl::Status()> action) {
  command.callback([action = std::move(action)] {
    const absl::Status status = action();
    if (!status.ok()) throw std::runtime_error(std::string(status.message()));
  });
}

namespace {

int Main(int argc, char** argv) {
  CLI::App app("A software NIC for multipath RDMA, and the fabric to run it on.", "spraynic");
  app.set_version_flag("--version", SPRAYNIC_VERSION);
  app.require_subcommand(1);
  AddRunCommand(app, {argv, argv + argc});
  AddWatchingCommands(app);
  AddSeparatePrograms(app, {argv, argv + argc});
  AddDecodeCommand(app);
  AddFabricCommand(app);
  AddKeysCommand(app);
  CLI11_PARSE(app, argc, argv);
  return 0;
}

}  // namespace
}  // namespace spraynic

int main(int argc, char** argv) {
  try {
    return spraynic::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "spraynic: " << error.what() << '\n';
    return 1;
  }
}
