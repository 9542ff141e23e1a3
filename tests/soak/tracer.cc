#include "tests/soak/tracer.h"

#include <sys/ptrace.h>

#include <cerrno>
#include <stdexcept>
#include <system_error>

#include "tests/support/child.h"

namespace spraynic::testing {
namespace {

void AskToBeTraced() {
  if (setpgid(0, 0) != 0 || ptrace(PTRACE_TRACEME, 0, 0, 0) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot trace a child");
  }
}

bool IsEnteringACall(pid_t thread) {
  __ptrace_syscall_info info{};
  ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof info, &info);
  return info.op == PTRACE_SYSCALL_INFO_ENTRY;
}

// Gives the next of the process's threads to stop, and its signal. Gives 0 once the process has
// ended, and leaves it to be reaped.
pid_t NextStop(pid_t process, int& signal) {
  for (siginfo_t news{}; waitid(P_PGID, process, &news, WEXITED | WNOWAIT | __WALL) == 0;) {
    if (news.si_code != CLD_TRAPPED && news.si_pid == process) break;
    int status = 0;
    waitpid(news.si_pid, &status, __WALL);
    signal = WSTOPSIG(status);
    if (WIFSTOPPED(status)) return news.si_pid;
  }
  return 0;
}

}  // namespace

std::optional<std::string> TracingUnavailable() {
  Child trial(AskToBeTraced);
  return trial.Wait() == 0 ? std::nullopt : std::optional(trial.err());
}

bool KillAt(KillPoint point, const std::function<void()>& body,
            const std::function<void()>& before_kill) {
  Child child([&] {
    AskToBeTraced();
    raise(SIGSTOP);
    body();
  });
  waitpid(child.pid(), nullptr, 0);
  ptrace(PTRACE_SETOPTIONS, child.pid(), 0,
         PTRACE_O_TRACECLONE | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
  bool killed = false;
  pid_t stepping = 0;
  int signal = SIGSTOP;
  for (pid_t thread = child.pid(); thread != 0; thread = NextStop(child.pid(), signal)) {
    const bool in_call = signal == (SIGTRAP | 0x80);
    if (in_call && IsEnteringACall(thread) && --point.call == 0) stepping = thread;
    if (thread == stepping && point.steps-- == 0) {
      before_kill();
      child.Signal(SIGKILL);
      killed = true;
      continue;
    }
    const bool for_tracer = in_call || signal == SIGTRAP || signal == SIGSTOP;
    ptrace(thread == stepping ? PTRACE_SINGLESTEP : PTRACE_SYSCALL, thread, 0,
           for_tracer ? 0 : signal);
  }
  const int exit_code = child.Wait();
  if (exit_code != 0 && !(killed && exit_code == 128 + SIGKILL)) {
    throw std::runtime_error("the child ended with " + std::to_string(exit_code) + ": " +
                             child.err());
  }
  return point.call <= 0;
}

}  // namespace spraynic::testing
