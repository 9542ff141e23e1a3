// Threads that the library starts inside a program.
#pragma once

#include <pthread.h>

#include <csignal>
#include <thread>
#include <utility>

namespace spraynic {

// It takes no signals, since those are for the program's own threads. `name` has at most 15 bytes.
template <typename Body>
std::thread ServiceThread(const char* name, Body body) {
  sigset_t all, former;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &former);
  std::thread thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    body();
  });
  pthread_sigmask(SIG_SETMASK, &former, nullptr);
  return thread;
}

}  // namespace spraynic
