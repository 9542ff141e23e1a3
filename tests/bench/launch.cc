#include "tests/bench/launch.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <optional>
#include <stdexcept>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace spraynic::bench {
namespace {

constexpr Nanos kHung = 20 * kSecond;

bool show_commands = false;

std::string LineOf(const Command& command) {
  return absl::StrCat(absl::StrJoin(command.environment, " ", absl::PairFormatter("=")),
                      command.environment.empty() ? "" : " ", absl::StrJoin(command.argv, " "));
}

std::unique_ptr<Process> Launch(const Command& command) {
  if (show_commands) std::cerr << "+ " << LineOf(command) << '\n';
  return testing::Start(command);
}

std::runtime_error Failure(const Command& command, const Process& process) {
  return std::runtime_error(
      absl::StrCat("`", LineOf(command), "` failed:\n", process.out(), process.err()));
}

std::string Collect(const Command& command, Process& process) {
  const ProcessResult result = testing::Finish(process, kHung);
  if (result.exit_code != 0) throw Failure(command, process);
  return result.out;
}

}  // namespace

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void ShowCommands() { show_commands = true; }

Command OnCore(int core, const Words& words) {
  return {.argv = Words{"taskset", "-c", absl::StrCat(core)} + words};
}

std::string OwnProgram(const char* name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / name;
}

std::string Run(const Command& command) { return Collect(command, *Launch(command)); }

std::string RunPair(const Command& server, uint16_t port, const Command& client) {
  const std::unique_ptr<Process> running = Launch(server);
  if (!testing::WaitUntilListening(*running, port)) throw Failure(server, *running);
  std::string output = Run(client);
  Collect(server, *running);
  return output;
}

std::string RunTogether(const Command& server, const Command& client) {
  const std::unique_ptr<Process> running = Launch(client);
  Run(server);
  return Collect(client, *running);
}

double FieldOf(const std::string& output, const std::string& first, size_t field) {
  std::optional<double> found;
  for (const absl::string_view line : absl::StrSplit(output, '\n')) {
    const Words words = absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    double value = 0;
    if (words.size() > field && words[0] == first && absl::SimpleAtod(words[field], &value)) {
      found = value;
    }
  }
  if (!found) throw std::runtime_error("no result in:\n" + output);
  return *found;
}

std::string CountFor(uint64_t size, double microseconds, double gbps) {
  constexpr uint64_t kFewest = 5;  // perftest takes no fewer.
  const double each = microseconds + static_cast<double>(size) * 8e-3 / gbps;
  return absl::StrCat(std::max(kFewest, static_cast<uint64_t>(300'000 / each)));
}

Prompt::Prompt(Command command) {
  if (pipe2(pipe_.data(), O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
  command.input_fd = pipe_[0];
  process_ = Launch(command);
}

Prompt::~Prompt() { std::ranges::for_each(pipe_, close); }

void Prompt::Type(const char* lines) const { dprintf(pipe_[1], "%s", lines); }

void Prompt::Await(const char* text) const {
  const auto said = [&] { return absl::StrContains(process_->out(), text); };
  testing::Eventually([&] { return said() || !process_->Running(); }, kHung);
  if (!said()) throw std::runtime_error(process_->out() + process_->err());
}

}  // namespace spraynic::bench
