// Processes that run one measurement together, and meet in shared memory.
#pragma once

#include <err.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <optional>

#include "lib/base/file_descriptor.h"

namespace spraynic::bench {

template <typename T>
T Need(T result, const char* call) {
  if (!result) err(1, "%s", call);
  return result;
}

inline double NowMicroseconds() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::micro>(now).count();
}

// The calling thread.
inline void PinTo(int core) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(core, &cores);
  Need(sched_setaffinity(0, sizeof cores, &cores) == 0, "sched_setaffinity");
}

// Of zeros, unless a `file` is given.
inline void* Map(size_t size, int flags, int file = -1) {
  void* memory =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, (file < 0 ? MAP_ANONYMOUS : 0) | flags, file, 0);
  Need(memory != MAP_FAILED, "mmap");
  return memory;
}

// Processes that share a zeroed `Board`. They are on cores 0 and 1 in turn.
template <typename Board>
class Team {
 public:
  // Two programs that name one new `file` can each start half of a team.
  explicit Team(int size, const char* file = nullptr) : size_(size) {
    const FileDescriptor opened(file != nullptr ? open(file, O_RDWR | O_CREAT | O_CLOEXEC, 0600)
                                                : -1);
    Need(file == nullptr || ftruncate(opened.get(), sizeof(Shared)) == 0, file);
    shared_ = static_cast<Shared*>(Map(sizeof(Shared), MAP_SHARED, opened.get()));
  }

  Board& board() const { return shared_->board; }
  // Sleeps until all have called it.
  void Meet() const {
    std::atomic<uint32_t>& arrivals = shared_->arrivals;
    uint32_t seen = ++arrivals;
    const uint32_t all = (seen + size_ - 1) / size_ * size_;
    if (seen == all) syscall(SYS_futex, &arrivals, FUTEX_WAKE, size_);
    for (; seen < all; seen = arrivals) syscall(SYS_futex, &arrivals, FUTEX_WAIT, seen, nullptr);
  }

  // Calls `body` with its rank in each of them, or in those of one `core`, and waits.
  template <typename Body>
  void Run(const Body& body, std::optional<int> core = std::nullopt) const {
    for (int rank = core.value_or(0); rank < size_; rank += core ? 2 : 1) {
      const pid_t child = fork();
      Need(child >= 0, "fork");
      if (child != 0) continue;
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      PinTo(rank % 2);
      body(rank);
      std::exit(0);
    }
    for (int status = 0; wait(&status) > 0;) {
      if (status != 0) errx(1, "a process ended with wait status %#x", status);
    }
  }

 private:
  struct Shared {
    std::atomic<uint32_t> arrivals;
    Board board;
  };

  int size_;
  Shared* shared_;
};

}  // namespace spraynic::bench
