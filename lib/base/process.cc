#include "lib/base/process.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/clock.h"
#include "lib/base/status.h"

namespace spraynic {
namespace {

using Streams = std::array<int, 3>;

// Unlike a pipe, a file in memory never fills, so the child cannot block on its output.
int MemoryFile(const std::string& content = "") {
  const int fd = memfd_create("process", MFD_CLOEXEC);
  if (pwrite(fd, content.data(), content.size(), 0) == std::ssize(content) &&
      fcntl(fd, F_SETFL, O_APPEND) == 0) {
    return fd;
  }
  close(fd);
  return -1;
}

std::string ReadWhole(int fd) {
  std::string content;
  std::array<char, 16384> block;
  ssize_t length = 0;
  while ((length = pread(fd, block.data(), block.size(), std::ssize(content))) > 0) {
    content.append(block.data(), length);
  }
  return content;
}

std::vector<std::string> EnvironmentWith(const std::map<std::string, std::string>& additions) {
  std::vector<std::string> entries;
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    const std::string entry = *inherited;
    if (!additions.contains(entry.substr(0, entry.find('=')))) entries.push_back(entry);
  }
  for (const auto& [name, value] : additions) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

std::vector<char*> NullTerminated(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// Runs between fork and exec, so it must not allocate. Sets errno on failure.
bool PrepareChild(const Streams& streams, std::optional<uid_t> uid, pid_t parent) {
  if (setpgid(0, 0) != 0) return false;
  for (int target = 0; target < std::ssize(streams); ++target) {
    if (dup2(streams[target], target) < 0) return false;
  }
  // A shell starts its background jobs with SIGINT ignored, which exec would pass on.
  std::signal(SIGINT, SIG_DFL);
  if (uid && (setgroups(0, nullptr) != 0 || setgid(*uid) != 0 || setuid(*uid) != 0)) return false;
  // Last, because a change of user clears it.
  return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent;
}

}  // namespace

Process::Process(std::string name)
    : name_(std::move(name)), out_fd_(MemoryFile()), err_fd_(MemoryFile()) {}

absl::StatusOr<std::unique_ptr<Process>> Process::Start(const Command& command) {
  if (command.argv.empty()) return absl::InvalidArgumentError("no program to run");
  std::unique_ptr<Process> process(new Process(absl::StrJoin(command.argv, " ")));
  const auto failure = [&](int error) {
    return absl::ErrnoToStatus(error, absl::StrCat("cannot run ", command.argv[0]));
  };
  const std::vector<std::string> environment = EnvironmentWith(command.environment);
  const std::vector<char*> argv = NullTerminated(command.argv);
  const std::vector<char*> envp = NullTerminated(environment);
  const int input = MemoryFile(command.input);
  const absl::Cleanup close_input = [input] { close(input); };
  const Streams streams = {command.input_fd.value_or(input),
                           command.output_fd.value_or(process->out_fd_),
                           command.error_fd.value_or(process->err_fd_)};

  // A successful exec closes this pipe; a failed one sends its errno.
  std::array<int, 2> verdict;
  if (pipe2(verdict.data(), O_CLOEXEC) != 0) return failure(errno);
  const pid_t parent = getpid();
  process->pid_ = fork();
  if (process->pid_ == 0) {
    if (PrepareChild(streams, command.uid, parent)) execvpe(argv[0], argv.data(), envp.data());
    _exit(write(verdict[1], &errno, sizeof errno) > 0 ? 127 : 126);
  }
  int error = process->pid_ < 0 ? errno : 0;
  close(verdict[1]);
  if (TEMP_FAILURE_RETRY(read(verdict[0], &error, sizeof error)) < 0) error = errno;
  close(verdict[0]);
  if (error != 0) return failure(error);
  return process;
}

Process::~Process() {
  if (pid_ > 0) Reap();
  close(out_fd_);
  close(err_fd_);
}

bool Process::Running() const {
  siginfo_t ended{};
  return !result_ && waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
         ended.si_pid == 0;
}

void Process::Kill(int signal) const {
  if (!result_) kill(pid_, signal);
}

std::string Process::out() const { return ReadWhole(out_fd_); }
std::string Process::err() const { return ReadWhole(err_fd_); }

void Process::Reap() {
  if (result_) return;
  Kill();
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  const bool left_children = kill(-pid_, SIGKILL) == 0;
  result_ = {.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
             .out = out(),
             .err = err(),
             .left_children = left_children};
}

absl::StatusOr<ProcessResult> Process::Wait(Nanos timeout) {
  const Nanos start = MonotonicNow();
  while (Running() && MonotonicNow() - start < timeout) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  const bool overstayed = Running();
  Reap();
  if (!overstayed) return *result_;
  return absl::DeadlineExceededError(absl::StrCat("`", name_, "` was still running after ",
                                                  timeout / kMillisecond, " ms. Its output:\n",
                                                  result_->out, result_->err));
}

absl::StatusOr<ProcessResult> RunCommand(const Command& command, Nanos timeout) {
  ASSIGN_OR_RETURN(const auto process, Process::Start(command));
  return process->Wait(timeout);
}

}  // namespace spraynic
