// Feeds the shell from a file, a pipe or a terminal, and keeps traffic moving between lines.
#pragma once

#include <optional>
#include <string>

#include "apps/gen/generator.h"
#include "apps/gen/shell.h"

namespace spraynic::gen {

// Prints each error as it happens and carries on.
class Prompt {
 public:
  Prompt(Generator& generator, Shell& shell) : generator_(generator), shell_(shell) {}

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

  Generator& generator_;
  Shell& shell_;
  bool failed_ = false;
};

}  // namespace spraynic::gen
