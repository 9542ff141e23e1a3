// Completion and asynchronous events, on a descriptor that a program can poll.
#pragma once

#include <infiniband/verbs.h>

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/status/statusor.h"

namespace spraynic::verbs {

class EventQueue;

// Counts the events about one object that the program has taken and not yet acknowledged.
class EventSource {
 public:
  // Its events go to `queue`, whichever they are pushed to. Only before it has raised any.
  void DivertTo(std::shared_ptr<EventQueue> queue) { diversion_ = std::move(queue); }
  EventQueue& QueueInsteadOf(EventQueue& usual) const { return diversion_ ? *diversion_ : usual; }

  void OnTaken();
  void Acknowledge(unsigned count);
  void AwaitAcknowledgements();

 private:
  std::shared_ptr<EventQueue> diversion_;
  std::mutex mutex_;
  std::condition_variable acknowledged_;
  int64_t outstanding_ = 0;
};

// Thread-safe. Its descriptor is readable while it holds an event.
class EventQueue : public std::enable_shared_from_this<EventQueue> {
 public:
  static absl::StatusOr<std::shared_ptr<EventQueue>> Create();

  EventQueue(const EventQueue&) = delete;
  EventQueue& operator=(const EventQueue&) = delete;
  ~EventQueue();

  int fd() const { return fd_; }
  bool empty();
  // Whether Take waits when it is empty.
  bool blocks() const;

  // When the descriptor becomes readable. The second is quicker, and leaves it to Waking. With the
  // first, whoever sees a failed completion also finds the event that gives its cause.
  enum class Timing : uint8_t { kAtOnce, kWhenUnlocked };
  void Push(const ibv_async_event& event, EventSource& source, Timing timing = Timing::kAtOnce);
  // Blocks as read(2) does, which respects O_NONBLOCK, SA_RESTART and cancellation. If it gives
  // nothing, errno says why.
  std::optional<ibv_async_event> Take();
  // Drops the events that have not been taken.
  void Discard(const EventSource& source);

 private:
  struct Entry {
    ibv_async_event event;
    EventSource* source;
  };

  explicit EventQueue(int fd) : fd_(fd) {}
  void GiveToken();
  void DropSpareTokens();

  const int fd_;  // A semaphore, with a token for each entry.
  std::mutex mutex_;
  std::deque<Entry> entries_;
  size_t tokens_ = 0;  // In the descriptor, or in the hands of a carrier.
  int carriers_ = 0;   // Threads that are taking a token, or have one to give.
};

}  // namespace spraynic::verbs
