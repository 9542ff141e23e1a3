// Ctrl-C and SIGTERM as a request to finish in good order.
#pragma once

#include <csignal>

namespace spraynic {

inline volatile std::sig_atomic_t interrupted = 0;

// A second signal ends the process at once.
inline void CatchInterrupts() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = 1; };
  action.sa_flags = SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
}

}  // namespace spraynic
