// A completion queue.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <functional>
#include <span>

#include "lib/rdma/fifo.h"

namespace spraynic {

class CompletionQueue {
 public:
  static constexpr uint32_t kMaxCapacity = 1 << 22;

  // Either may be empty. They are called from inside the NIC, and must not call back into it.
  struct Events {
    std::function<void()> notify;   // A completion came while the queue was armed.
    std::function<void()> overrun;  // The first completion was lost for lack of room.
  };

  explicit CompletionQueue(uint32_t capacity, Events events = {})
      : entries_(capacity), events_(std::move(events)) {}

  uint32_t capacity() const { return entries_.capacity(); }
  uint32_t size() const { return entries_.size(); }
  bool overrun() const { return overrun_; }
  // Whether `notify` has been called since a poll last emptied the queue.
  bool notified() const { return notified_; }

  // False if the completion is lost. After one is, all are.
  [[nodiscard, gnu::always_inline]] bool Push(const ibv_wc& completion, bool solicited = false) {
    if (overrun_ || entries_.full()) [[unlikely]]
      return Overrun();
    entries_.Push() = completion;
    if (solicited || completion.status != IBV_WC_SUCCESS) urgent_ = true;
    if (armed_ != Armed::kNo) Notify();
    return true;
  }

  // Moves the oldest completions to `out`, and returns how many.
  size_t Pop(std::span<ibv_wc> out);

  // False, with no change, if the completions already there would not fit.
  bool Resize(uint32_t capacity);

  uint32_t CountOf(uint32_t qpn) const;
  // Removes the completions of a QP that is being reset or destroyed.
  void Forget(uint32_t qpn);

  // Asks for one call of `notify`, as ibv_req_notify_cq does. As on a ConnectX, a completion counts
  // that is there already, unless notified(): UCX arms and then sleeps, with no further poll.
  void Arm(bool solicited_only);

 private:
  enum class Armed : uint8_t { kNo, kSolicited, kAny };

  bool Overrun();
  void Notify();

  Fifo<ibv_wc> entries_;
  Armed armed_ = Armed::kNo;
  bool notified_ = false;
  bool urgent_ = false;  // A solicited or failed completion has been neither notified nor polled.
  bool overrun_ = false;
  Events events_;
};

}  // namespace spraynic
