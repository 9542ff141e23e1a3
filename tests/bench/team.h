// Processes that run one measurement together, and meet in shared memory.
#pragma once

#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <new>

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

inline void* Map(size_t size, int flags) {
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);
  Need(memory != MAP_FAILED, "mmap");
  return memory;
}

// Processes that share a zeroed `Board`. They are on cores 0 and 1 in turn.
template <typename Board>
class Team {
 public:
  explicit Team(int size) : size_(size), shared_(new(Map(sizeof(Shared), MAP_SHARED)) Shared) {
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared_->barrier, &attributes, size);
  }

  Board& board() const { return shared_->board; }
  // Sleeps until all have called it.
  void Meet() const { pthread_barrier_wait(&shared_->barrier); }

  // Calls `body` with its rank in each of them, and waits.
  template <typename Body>
  void Run(const Body& body) const {
    for (int rank = 0; rank < size_; ++rank) {
      const pid_t child = fork();
      Need(child >= 0, "fork");
      if (child != 0) continue;
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      cpu_set_t core;
      CPU_ZERO(&core);
      CPU_SET(rank % 2, &core);
      Need(sched_setaffinity(0, sizeof core, &core) == 0, "sched_setaffinity");
      body(rank);
      std::exit(0);
    }
    for (int status = 0; wait(&status) > 0;) {
      if (status != 0) errx(1, "a process ended with wait status %#x", status);
    }
  }

 private:
  struct Shared {
    pthread_barrier_t barrier;
    Board board;
  };

  int size_;
  Shared* shared_;
};

}  // namespace spraynic::bench
