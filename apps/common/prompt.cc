#include "apps/common/prompt.h"

#include <editline/readline.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <memory>
#include <vector>

#include "absl/strings/str_cat.h"
#include "apps/common/interrupt.h"
#include "apps/common/wait_for_input.h"

namespace spraynic {
namespace {

constexpr size_t kMaxLineBytes = 4096;

// libedit's hooks take no argument of ours.
Prompt* active_prompt = nullptr;
const CommandShell* active_shell = nullptr;

// libedit calls this with `index` 0, 1, 2... until it returns null, and frees the results.
char* NthCompletion(const char* prefix, int index) {
  const absl::string_view before(rl_line_buffer, rl_point - std::strlen(prefix));
  const std::vector<std::string> words = active_shell->Completions(before, prefix);
  return index < std::ssize(words) ? strdup(words[index].c_str()) : nullptr;
}

char** Complete(const char* prefix, int /*start*/, int /*end*/) {
  rl_attempted_completion_over = 1;  // Never fall back to file names.
  return rl_completion_matches(prefix, NthCompletion);
}

}  // namespace

bool Prompt::Done() const { return shell_.quit() || interrupted != 0; }

void Prompt::Complain(const absl::Status& status, absl::string_view where) {
  if (status.ok()) return;
  std::cerr << absl::StrCat(program_, ": ", where, status.message(), "\n");
  failed_ = true;
}

// Traffic moves while this waits, so the prompt needs no second thread and no lock.
std::optional<char> Prompt::ReadCharacter(int fd) {
  while (interrupted == 0) {
    if (WaitForInput(fd, shell_.busy() ? 0 : kSecond)) {
      char character = 0;
      return read(fd, &character, 1) == 1 ? std::optional(character) : std::nullopt;
    }
    Complain(shell_.Advance());
  }
  return std::nullopt;
}

void Prompt::RunScript(int fd, const std::string& name) {
  bool more = true;
  for (int number = 1; more && !Done(); ++number) {
    const std::string where = absl::StrCat(name, ", line ", number, ": ");
    std::string line;
    std::optional<char> next;
    while ((next = ReadCharacter(fd)) && *next != '\n') {
      line += *next;
      if (line.size() <= kMaxLineBytes) continue;
      return Complain(absl::InvalidArgumentError("too long to be a command"), where);
    }
    more = next.has_value();
    if (interrupted == 0) Complain(shell_.Execute(line), where);
  }
}

absl::Status Prompt::RunFile(const std::string& path) {
  const auto failure = [&](int error) {
    return absl::ErrnoToStatus(error, absl::StrCat("cannot read ", path));
  };
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return failure(EISDIR);
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return failure(errno);
  RunScript(fd, path);
  close(fd);
  return absl::OkStatus();
}

void Prompt::RunTerminal() {
  active_prompt = this;
  active_shell = &shell_;
  rl_attempted_completion_function = Complete;
  rl_getc_function = [](FILE*) {
    const std::optional<char> character = active_prompt->ReadCharacter(STDIN_FILENO);
    return character ? static_cast<unsigned char>(*character) : EOF;
  };
  while (!Done()) {
    const std::unique_ptr<char, decltype(&std::free)> line(readline(cue_), std::free);
    if (line == nullptr || interrupted != 0) {
      std::cout << '\n';
      return Complain(shell_.Execute("quit"));
    }
    if (*line != '\0') add_history(line.get());
    const bool failed_before = failed_;
    const absl::Status status = shell_.Execute(line.get());
    Complain(status);
    // A slip of the fingers is no reason for the whole session to fail.
    if (absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status)) {
      failed_ = failed_before;
    }
  }
}

void Prompt::RunStandardInput() {
  if (isatty(STDIN_FILENO) != 0) return RunTerminal();
  RunScript(STDIN_FILENO, "standard input");
}

}  // namespace spraynic
