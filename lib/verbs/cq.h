// Completion queues, and the channels that carry their events.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <memory>

#include "lib/rdma/completion_queue.h"
#include "lib/verbs/context.h"
#include "lib/verbs/event_queue.h"

namespace spraynic::verbs {

class CompletionChannel : public ibv_comp_channel, public Resource {
 public:
  static CompletionChannel& Of(ibv_comp_channel* channel) {
    return *static_cast<CompletionChannel*>(channel);
  }

  CompletionChannel(ibv_context* owner, std::shared_ptr<EventQueue> events)
      : ibv_comp_channel{.context = owner, .fd = events->fd()}, events_(std::move(events)) {}

  EventQueue& events() const { return *events_; }

 private:
  const std::shared_ptr<EventQueue> events_;
};

class Cq : public ibv_cq, public Resource {
 public:
  static Cq& Of(ibv_cq* cq) { return *static_cast<Cq*>(cq); }

  // `notified` may be null.
  Cq(ibv_context* owner, int capacity, void* user_context, CompletionChannel* notified);
  ~Cq() override;

  // Guarded by the device.
  CompletionQueue& queue() { return queue_; }
  bool overrun() const { return overrun_.load(std::memory_order_relaxed); }

  EventSource& completion_events() { return completion_events_; }
  EventSource& async_events() { return async_events_; }

 private:
  void OnNotify();
  void OnOverrun();

  const Use channel_use_;
  CompletionQueue queue_;
  std::atomic<bool> overrun_{false};
  EventSource completion_events_;
  EventSource async_events_;
};

}  // namespace spraynic::verbs
