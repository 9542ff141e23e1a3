// A set of commands in the manner of testpmd, for a program that has work to do between them.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace spraynic {

class CommandShell {
 public:
  CommandShell() = default;
  CommandShell(const CommandShell&) = delete;
  CommandShell& operator=(const CommandShell&) = delete;
  virtual ~CommandShell() = default;

  // Runs one line and prints its output. Blank lines and comments do nothing.
  absl::Status Execute(absl::string_view line);

  // The words that can follow `before` and begin with `prefix`.
  std::vector<std::string> Completions(absl::string_view before, absl::string_view prefix) const;

  bool quit() const { return quit_; }

  // While the shell is busy, its caller keeps calling Advance, which returns soon.
  virtual bool busy() const = 0;
  virtual absl::Status Advance() = 0;

 protected:
  // In lower case.
  using Words = std::span<const std::string>;

  // A command with no `operands` is refused any.
  void AddCommand(const char* phrase, const char* operands, const char* help,
                  std::function<absl::Status(Words)> run);
  // Adds `help` and `quit`, which come last in the list.
  void AddCommonCommands(const char* quit_help);
  // For `help` and completion. `words` are some of its values.
  void AddSetting(const char* name, const char* help, std::span<const std::string> words = {});
  void AddCompletion(absl::string_view line);

  static absl::Status Print(const std::string& text);
  static absl::Status Unexpected(const std::string& operand, const char* phrase);

 private:
  struct Entry {
    const char* phrase;
    const char* operands;
    std::function<absl::Status(Words)> run;
  };

  std::vector<Entry> entries_;
  std::vector<std::vector<std::string>> completions_;
  std::string command_help_;
  std::string setting_help_;
  bool quit_ = false;
};

}  // namespace spraynic
