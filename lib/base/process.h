// Child processes that never outlive their owner.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/base/nanos.h"

namespace spraynic {

struct Command {
  std::vector<std::string> argv;                   // The first word is looked up in PATH.
  std::map<std::string, std::string> environment;  // On top of this process's own.
  std::string input;                               // The whole of standard input.
  std::optional<int> input_fd;                     // Standard input, in place of `input`.
  std::optional<int> output_fd;                    // Standard output, which is then not captured.
  std::optional<int> error_fd;                     // Standard error, likewise.
  std::optional<uid_t> uid;                        // Also the group. Needs root.
};

struct ProcessResult {
  int exit_code = 0;  // As a shell gives it: 128 + N after signal N.
  std::string out;
  std::string err;
  bool left_children = false;  // Its process group outlived it, and was killed.
};

// Runs in a process group of its own, which the destructor kills. The process is also killed when
// the thread that started it ends.
class Process {
 public:
  static absl::StatusOr<std::unique_ptr<Process>> Start(const Command& command);

  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t pid() const { return pid_; }
  bool Running() const;

  // Signals the process alone, and not its children.
  void Kill(int signal = SIGKILL) const;

  // What it has written so far.
  std::string out() const;
  std::string err() const;

  // A process that overstays `timeout` is killed, and the error holds its output.
  absl::StatusOr<ProcessResult> Wait(Nanos timeout);

 private:
  explicit Process(std::string name);
  void Reap();

  std::string name_;
  int out_fd_;
  int err_fd_;
  pid_t pid_ = -1;
  std::optional<ProcessResult> result_;
};

// Starts `command` and waits for it.
absl::StatusOr<ProcessResult> RunCommand(const Command& command, Nanos timeout);

}  // namespace spraynic
