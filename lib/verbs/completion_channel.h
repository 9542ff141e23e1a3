// A channel that carries the events of CQs, and who runs the NIC while its program waits.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <memory>

#include "lib/runtime/early_catch.h"
#include "lib/verbs/context.h"
#include "lib/verbs/event_queue.h"

namespace spraynic::verbs {

// A program may wait on the descriptor, where this library cannot see. Each call after which it
// might do so polls for the event, or wakes the helper, or expects another such call.
class CompletionChannel : public ibv_comp_channel, public Resource {
 public:
  static CompletionChannel& Of(ibv_comp_channel* channel) {
    return *static_cast<CompletionChannel*>(channel);
  }

  CompletionChannel(ibv_context* owner, std::shared_ptr<EventQueue> events)
      : ibv_comp_channel{.context = owner, .fd = events->fd()}, events_(std::move(events)) {}

  EventQueue& events() const { return *events_; }

  // The CQ is then spent, until it is renewed: armed again, or destroyed.
  void Raise(ibv_cq& cq, EventSource& source);
  void OnRenewed() { --spent_; }

  // The program has armed a CQ, and emptied it too.
  void OnIdle();
  // It has armed one that it has not emptied.
  void OnBusy();
  // It is about to take an event.
  void OnTaking();

 private:
  Device& device() const { return Context::Of(context).device(); }

  const std::shared_ptr<EventQueue> events_;
  std::atomic<int> spent_{0};
  EarlyCatch early_;
};

}  // namespace spraynic::verbs
