// `spraynic gen`. The generator is a program of its own, because it links libibverbs.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "apps/spraynic/commands.h"
#include "apps/spraynic/install_paths.h"
#include "lib/base/status.h"

namespace spraynic {
namespace {

// Returns only on failure.
absl::Status BecomeGenerator(std::span<char*> command_line) {
  ASSIGN_OR_RETURN(std::string program, PrivateFile("spraynic-gen", "apps/gen"));
  const auto verb = std::ranges::find(command_line.subspan(1), std::string_view("gen"));
  std::vector<char*> arguments(verb, command_line.end());
  arguments.at(0) = program.data();
  arguments.push_back(nullptr);
  execv(program.c_str(), arguments.data());
  return absl::ErrnoToStatus(errno, "cannot run " + program);
}

}  // namespace

void AddGenCommand(CLI::App& app, std::span<char*> command_line) {
  // Leaves before the parser sees the arguments, since it would take `--` and `--help` for its own.
  app.add_subcommand("gen", "Generate, measure and verify traffic, in the manner of testpmd")
      ->preparse_callback([command_line](size_t) {
        throw std::runtime_error(std::string(BecomeGenerator(command_line).message()));
      });
}

}  // namespace spraynic
