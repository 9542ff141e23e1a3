// Command lines of the programs that `spraynic` starts.
#pragma once

#include <CLI/CLI.hpp>
#include <iostream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace spraynic {

// False if the arguments of `spraynic command` only asked for help, which has then been printed.
inline absl::StatusOr<bool> ParseArguments(CLI::App& app, const char* command,
                                           const std::vector<std::string>& arguments) {
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
    return true;
  } catch (const CLI::CallForHelp&) {
    std::cout << app.help();
    return false;
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(
        absl::StrCat(error.what(), "; see `spraynic ", command, " --help`"));
  }
}

}  // namespace spraynic
