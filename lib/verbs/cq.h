// Completion queues.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <mutex>

#include "lib/rdma/completion_queue.h"
#include "lib/verbs/completion_channel.h"
#include "lib/verbs/context.h"
#include "lib/verbs/event_queue.h"

namespace spraynic::verbs {

// An ibv_cq_ex begins with the fields of an ibv_cq.
struct CqFaces {
  union {
    ibv_cq_ex extended;
    ibv_cq plain;
  };
};

class Cq : public CqFaces, public Resource {
 public:
  // The completion on show between ibv_start_poll and ibv_end_poll.
  struct Cursor {
    std::mutex mutex;
    ibv_wc completion{};
  };

  static Cq* OrNull(ibv_cq* cq) { return static_cast<Cq*>(reinterpret_cast<CqFaces*>(cq)); }
  static Cq& Of(ibv_cq* cq) { return *OrNull(cq); }

  // `notified` and `parent_domain` may be null.
  Cq(ibv_context* owner, uint32_t capacity, void* user_context, CompletionChannel* notified,
     Resource* parent_domain);
  ~Cq() override;

  // Guarded by the device.
  CompletionQueue& queue() { return queue_; }
  Cursor& cursor() { return cursor_; }

  void Arm(bool solicited_only);
  // A poll has emptied the queue, and taken `count` completions. Gives what the poll returns.
  int OnDrained(int count);

  EventSource& completion_events() { return completion_events_; }
  EventSource& async_events() { return async_events_; }

 private:
  // Since it was last armed.
  enum class Polled : uint8_t { kNotYet, kShort, kEmpty };

  Context& owner() const { return Context::Of(plain.context); }
  CompletionChannel& channel() const { return CompletionChannel::Of(plain.channel); }
  void OnPolledWhileArmed(int count);
  void OnNotify();
  void OnOverrun();

  const Use channel_use_;
  const Use parent_domain_use_;
  CompletionQueue queue_;
  std::atomic<bool> overrun_{false};
  bool spent_ = false;  // It has raised an event, and is not armed. Guarded by the device.
  std::atomic<Polled> polled_{Polled::kEmpty};
  Cursor cursor_;
  EventSource completion_events_;
  EventSource async_events_;
};

// Fills in the polling calls of a Cq.
void OfferCursor(ibv_cq_ex& cq, bool single_threaded);

}  // namespace spraynic::verbs
