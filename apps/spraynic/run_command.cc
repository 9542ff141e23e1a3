// spraynic run: starts a program with the device.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <string_view>
#include <vector>

#include "apps/common/device_flags.h"
#include "apps/spraynic/commands.h"
#include "apps/spraynic/program_environment.h"
#include "lib/base/status.h"
#include "lib/runtime/options.h"
#include "lib/runtime/precheck.h"

namespace spraynic {
namespace {

// As a shell gives them.
constexpr int kNotExecutable = 126;
constexpr int kNotFound = 127;

// The program and its arguments as they were typed. CLI11 would read a word such as [a,b] as a
// list.
std::vector<char*> ProgramWords(std::span<char*> command_line) {
  auto word = std::ranges::find(command_line, std::string_view("run")) + 1;
  while (word + 1 < command_line.end() && **word == '-') {
    const std::string_view flag = *word++;
    if (flag == "--") break;
    if (flag.find('=') == flag.npos) ++word;  // Every option has one value.
  }
  return {word, command_line.end()};
}

[[noreturn]] void Execute(std::vector<char*> words) {
  words.push_back(nullptr);
  execvp(words[0], words.data());
  const int error = errno;
  std::cerr << "spraynic: cannot run " << words[0] << ": " << std::strerror(error) << '\n';
  std::exit(error == ENOENT ? kNotFound : kNotExecutable);
}

absl::Status Run(std::span<char*> command_line) {
  ASSIGN_OR_RETURN(const DeviceOptions options, OptionsFromEnvironment());
  RETURN_IF_ERROR(Precheck(options));
  RETURN_IF_ERROR(PrepareProgramEnvironment(options.uses_dpdk()));
  Execute(ProgramWords(command_line));
}

}  // namespace

void AddRunCommand(CLI::App& app, std::span<char*> command_line) {
  CLI::App& command =
      *app.add_subcommand("run", "Run an RDMA program, and its children, with device spray0");
  AddDeviceFlags(command);
  command.add_option("PROGRAM", "The program and its arguments, after --")
      ->required()
      ->expected(1, -1)
      ->allow_extra_args();
  command.positionals_at_end();
  OnCommand(command, [command_line] { return Run(command_line); });
}

}  // namespace spraynic
