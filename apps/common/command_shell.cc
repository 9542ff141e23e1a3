#include "apps/common/command_shell.h"

#include <algorithm>
#include <iostream>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace spraynic {
namespace {

std::vector<std::string> SplitWords(absl::string_view line) {
  line = absl::StripPrefix(line.substr(0, line.find('#')), "\xef\xbb\xbf");  // A byte order mark.
  return absl::StrSplit(absl::AsciiStrToLower(line), absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
}

bool BeginsWith(std::span<const std::string> words, std::span<const std::string> start) {
  return words.size() >= start.size() && std::ranges::equal(words.first(start.size()), start);
}

std::string HelpLine(absl::string_view what, const char* help) {
  return absl::StrFormat("  %-23s %s\n", what, help);
}

}  // namespace

absl::Status CommandShell::Execute(absl::string_view line) {
  const std::vector<std::string> words = SplitWords(line);
  if (words.empty()) return absl::OkStatus();
  for (const Entry& entry : entries_) {
    const std::vector<std::string> phrase = SplitWords(entry.phrase);
    if (!BeginsWith(words, phrase)) continue;
    const Words operands = Words(words).subspan(phrase.size());
    if (!operands.empty() && *entry.operands == '\0') return Unexpected(operands[0], entry.phrase);
    return entry.run(operands);
  }
  return absl::InvalidArgumentError(
      absl::StrCat("unknown command '", absl::StrJoin(words, " "), "'; `help` lists them"));
}

std::vector<std::string> CommandShell::Completions(absl::string_view before,
                                                   absl::string_view prefix) const {
  const std::vector<std::string> typed = SplitWords(before);
  std::set<std::string> found;
  for (const std::vector<std::string>& phrase : completions_) {
    if (phrase.size() > typed.size() && BeginsWith(phrase, typed) &&
        absl::StartsWithIgnoreCase(phrase[typed.size()], prefix)) {
      found.insert(phrase[typed.size()]);
    }
  }
  return {found.begin(), found.end()};
}

void CommandShell::AddCommand(const char* phrase, const char* operands, const char* help,
                              std::function<absl::Status(Words)> run) {
  entries_.push_back({phrase, operands, std::move(run)});
  command_help_ += HelpLine(absl::StrCat(phrase, " ", operands), help);
  AddCompletion(phrase);
}

void CommandShell::AddCommonCommands(const char* quit_help) {
  AddCommand("help", "", "This list", [this](Words) {
    return Print(absl::StrCat("Commands:\n", command_help_, "Settings:\n", setting_help_));
  });
  AddCommand("quit", "", quit_help, [this](Words) {
    quit_ = true;
    return absl::OkStatus();
  });
}

void CommandShell::AddSetting(const char* name, const char* help,
                              std::span<const std::string> words) {
  setting_help_ += HelpLine(name, help);
  AddCompletion(absl::StrCat("set ", name));
  for (const std::string& word : words) AddCompletion(absl::StrCat("set ", name, " ", word));
}

void CommandShell::AddCompletion(absl::string_view line) {
  completions_.push_back(SplitWords(line));
}

absl::Status CommandShell::Print(const std::string& text) {
  std::cout << text << std::flush;
  return absl::OkStatus();
}

absl::Status CommandShell::Unexpected(const std::string& operand, const char* phrase) {
  return absl::InvalidArgumentError(
      absl::StrCat("unexpected '", operand, "' after `", phrase, "`"));
}

}  // namespace spraynic
