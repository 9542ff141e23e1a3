// Keeps pthread_cancel from unwinding a thread through state that it has half changed.
#pragma once

#include <pthread.h>

namespace spraynic {

// Programs cancel the threads that post and poll, which is safe with real hardware. Here those
// threads also write to descriptors, and each write would be a cancellation point.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &former_); }
  Uncancellable(const Uncancellable&) = delete;
  Uncancellable& operator=(const Uncancellable&) = delete;
  ~Uncancellable() { pthread_setcancelstate(former_, nullptr); }

 private:
  int former_ = PTHREAD_CANCEL_ENABLE;
};

}  // namespace spraynic
