// spraynic run: starts a program with the replacement libibverbs.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "apps/common/device_flags.h"
#include "apps/spraynic/commands.h"
#include "apps/spraynic/install_paths.h"
#include "lib/base/status.h"
#include "lib/runtime/options.h"
#include "lib/runtime/precheck.h"

namespace spraynic {
namespace {

constexpr char kLibrary[] = "libibverbs.so.1";
// As a shell gives them.
constexpr int kNotExecutable = 126;
constexpr int kNotFound = 127;

void Prepend(const char* variable, std::string value) {
  const char* former = std::getenv(variable);
  if (former != nullptr && *former != '\0') absl::StrAppend(&value, ":", former);
  setenv(variable, value.c_str(), 1);
}

// The search path serves dlopen of the unversioned name, the preload beats a program's own
// DT_RPATH, and NCCL, which can meet both at once, has a variable.
absl::Status SubstituteLibrary() {
  ASSIGN_OR_RETURN(const std::filesystem::path library, PrivateFile(kLibrary, "lib/verbs"));
  const std::string directory = library.parent_path();
  if (directory.find_first_of(":;$") != std::string::npos) {
    return absl::FailedPreconditionError(
        absl::StrCat("the loader cannot search ", directory,
                     "; move spraynic to a path without ':', ';' or '$'"));
  }
  Prepend("LD_LIBRARY_PATH", directory);
  // LD_PRELOAD is split at spaces, but a bare name is looked up in the search path.
  Prepend("LD_PRELOAD", directory.find(' ') == std::string::npos ? library.c_str() : kLibrary);
  setenv("NCCL_IBVERBS_LIB", library.c_str(), 1);
  // A program built with AddressSanitizer would refuse to start behind a preloaded library.
  Prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
  return absl::OkStatus();
}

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
  RETURN_IF_ERROR(SubstituteLibrary());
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
