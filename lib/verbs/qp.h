// Queue pairs.
#pragma once

#include <infiniband/verbs.h>

#include <memory>

#include "absl/status/statusor.h"
#include "lib/nic/queue_pair.h"
#include "lib/verbs/context.h"
#include "lib/verbs/event_queue.h"

namespace spraynic::verbs {

// An ibv_qp_ex begins with its ibv_qp, so one object can serve both.
class Qp : public ibv_qp_ex, public Resource {
 public:
  static Qp& Of(ibv_qp* qp) { return *static_cast<Qp*>(reinterpret_cast<ibv_qp_ex*>(qp)); }
  static absl::StatusOr<std::unique_ptr<Qp>> Create(ibv_pd* pd, const ibv_qp_init_attr& request);

  ~Qp() override;

  Context& owner() const { return Context::Of(qp_base.context); }
  // Guarded by the device.
  QueuePair& pair() const { return *pair_; }
  bool signals_all() const { return signals_all_; }
  EventSource& async_events() { return async_events_; }

 private:
  Qp(ibv_pd* pd, const ibv_qp_init_attr& request);
  void OnEvent(ibv_event_type type);

  QueuePair* pair_ = nullptr;
  const bool signals_all_;
  const Use pd_use_;
  const Use send_cq_use_;
  const Use receive_cq_use_;
  EventSource async_events_;
};

}  // namespace spraynic::verbs
