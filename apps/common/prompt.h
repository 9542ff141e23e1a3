// Feeds the shell from a file, a pipe or a terminal, and keeps traffic moving between lines.
#pragma once

#include <optional>
#include <string>

#include "apps/common/command_shell.h"

namespace spraynic {

// Prints each error as it happens and carries on.
class Prompt {
 public:
  // `program` starts each complaint, and `cue` each line at a terminal.
  Prompt(CommandShell& shell, const char* program, const char* cue)
      : shell_(shell), program_(program), cue_(cue) {}

  // Each of these returns at `quit`, an interrupt, or the end of its input.
  absl::Status RunFile(const std::string& path);
  void RunStandardInput();

  // Whether a run failed, or a command that was not typed at a terminal.
  bool failed() const { return failed_; }

 private:
  bool Done() const;
  void Complain(const absl::Status& status, absl::string_view where = "");
  std::optional<char> ReadCharacter(int fd);
  void RunScript(int fd, const std::string& name);
  void RunTerminal();

  CommandShell& shell_;
  const char* const program_;
  const char* const cue_;
  bool failed_ = false;
};

}  // namespace spraynic
