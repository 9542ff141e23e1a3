// The subcommands of `spraynic`. Each file adds its own to the parser.
#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <span>

#include "absl/status/status.h"

namespace spraynic {

// Runs `action` once `command` has been parsed. An error is printed and makes the exit status 1.
void OnCommand(CLI::App& command, std::function<absl::Status()> action);

void AddRunCommand(CLI::App& app, std::span<char*> command_line);
void AddWatchingCommands(CLI::App& app);
void AddSeparatePrograms(CLI::App& app, std::span<char*> command_line);
void AddFabricCommand(CLI::App& app);
void AddKeysCommand(CLI::App& app);

void AddDecodeCommand(CLI::App& app);

}  // namespace spraynic
