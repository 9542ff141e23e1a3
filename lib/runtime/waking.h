// Lets the code that raises an event tell whichever thread was running the NIC.
#pragma once

#include <utility>

namespace spraynic {

class Waking {
 public:
  // The calling thread has raised an event, for which another may be waiting.
  static void Note() { noted_ = true; }
  // Whether it has since it last asked.
  static bool Take() { return std::exchange(noted_, false); }

 private:
  static inline thread_local bool noted_ = false;
};

}  // namespace spraynic
