// Between the code that raises an event and whichever thread is running the NIC.
#pragma once

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

namespace spraynic {

// A thread that is woken on the waker's core runs at once, and would only wait there for the locks
// that the waker holds. So while one of these lives, its thread puts off such calls.
class Waking {
 public:
  using Call = std::function<void()>;

  Waking() { own_ = this; }
  Waking(const Waking&) = delete;
  Waking& operator=(const Waking&) = delete;
  ~Waking() { own_ = nullptr; }

  bool pending() const { return !calls_.empty(); }
  // Makes the calls that were put off. False if there were none.
  bool Finish() {
    for (const Call& call : calls_) call();
    const bool any = pending();
    calls_.clear();
    return any;
  }

  // `call` may wake another thread. It must own all that it uses.
  static void Run(Call call) {
    ++count_;
    is_put_off() ? own_->calls_.push_back(std::move(call)) : call();
  }
  // These two are of the calling thread's Runs.
  static bool is_put_off() { return own_ != nullptr; }
  static uint64_t count() { return count_; }

 private:
  static inline thread_local Waking* own_ = nullptr;
  static inline thread_local uint64_t count_ = 0;

  std::vector<Call> calls_;
};

}  // namespace spraynic
