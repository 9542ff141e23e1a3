// Shared receive queues, plain and XRC.
#pragma once

#include <infiniband/verbs.h>

#include "lib/rdma/receive_queue.h"
#include "lib/verbs/context.h"
#include "lib/verbs/event_queue.h"

namespace spraynic::verbs {

class Srq : public ibv_srq, public Resource {
 public:
  static Srq& Of(ibv_srq* srq) { return *static_cast<Srq*>(srq); }
  // Every field of `request` that its comp_mask leaves out must be zero.
  static Made<Srq> Create(ibv_context* context, const ibv_srq_init_attr_ex& request);

  ~Srq() override;

  Context& owner() const { return Context::Of(context); }
  // Guarded by the device, but for its spec and number.
  ReceiveQueue& queue() const { return *queue_; }
  bool is_xrc() const { return queue_->spec().xrc_completions != nullptr; }
  EventSource& async_events() { return async_events_; }

 private:
  explicit Srq(const ibv_srq_init_attr_ex& request);
  void OnLimit();

  ReceiveQueue* queue_ = nullptr;
  const Use pd_use_;
  const Use xrcd_use_;
  const Use cq_use_;
  EventSource async_events_;
};

}  // namespace spraynic::verbs
