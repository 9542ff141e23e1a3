// A forked copy of the test, for a process that needs no program of its own.
#pragma once

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <fstream>
#include <functional>
#include <iterator>
#include <optional>
#include <stdexcept>
#include <string>

namespace spraynic::testing {

// Runs `body` and exits, with status 1 if that throws. It is killed when this goes out of scope, or
// when the test dies.
class Child {
 public:
  explicit Child(const std::function<void()>& body) {
    std::fflush(nullptr);
    pid_ = fork();
    if (pid_ < 0) throw std::runtime_error("cannot fork");
    if (pid_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(errors_, STDERR_FILENO);
    try {
      body();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      _exit(1);
    }
    _exit(0);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    Signal(SIGKILL);
    Reap(0);
    close(errors_);
  }

  pid_t pid() const { return pid_; }
  void Signal(int signal) const {
    if (!exit_code_) kill(pid_, signal);
  }

  // As a shell gives it. Nothing while it runs.
  std::optional<int> ExitCode() { return Reap(WNOHANG); }
  int Wait() { return Reap(0).value(); }

  // What it has written to standard error.
  std::string err() const {
    std::ifstream file("/proc/self/fd/" + std::to_string(errors_));
    return {std::istreambuf_iterator<char>(file), {}};
  }

 private:
  std::optional<int> Reap(int options) {
    if (int status = 0; !exit_code_ && waitpid(pid_, &status, options) == pid_) {
      exit_code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    return exit_code_;
  }

  const int errors_ = memfd_create("errors", MFD_CLOEXEC);
  pid_t pid_;
  std::optional<int> exit_code_;
};

}  // namespace spraynic::testing
