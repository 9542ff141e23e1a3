// Queue pairs.
#pragma once

#include <infiniband/verbs.h>

#include <memory>

#include "absl/container/flat_hash_set.h"
#include "lib/nic/queue_pair.h"
#include "lib/verbs/context.h"
#include "lib/verbs/domains.h"
#include "lib/verbs/event_queue.h"
#include "lib/verbs/send_batch.h"

namespace spraynic::verbs {

// An ibv_qp_ex begins with its ibv_qp, so one object can serve both.
class Qp : public ibv_qp_ex, public Resource {
 public:
  static Qp& Of(ibv_qp* qp) { return *static_cast<Qp*>(reinterpret_cast<ibv_qp_ex*>(qp)); }
  static Made<Qp> Create(ibv_context* context, const ibv_qp_init_attr_ex& given);
  // Another handle to an XRC receive QP, which lives until the last is destroyed.
  static Made<Qp> Open(ibv_context* context, const ibv_qp_open_attr& request);

  ~Qp() override;

  Context& owner() const { return Context::Of(qp_base.context); }
  bool signals_all() const { return signals_all_; }
  EventSource& async_events() { return async_events_; }
  // Null unless the QP was made with send_ops_flags.
  SendBatch* batch() const { return batch_.get(); }

  // Both are guarded by the device.
  QueuePair& pair() const { return *pair_; }
  absl::flat_hash_set<IpAddress>& groups() { return groups_; }

 private:
  Qp(ibv_context* context, const ibv_qp_init_attr_ex& request);
  void Join(QueuePair& pair, std::shared_ptr<QpHandles> handles);
  void OnEvent(ibv_event_type type);

  QueuePair* pair_ = nullptr;
  std::unique_ptr<SendBatch> batch_;
  std::shared_ptr<QpHandles> handles_;
  Xrcd* const xrcd_;
  const bool signals_all_;
  const Use pd_use_;
  const Use xrcd_use_;
  const Use srq_use_;
  const Use send_cq_use_;
  const Use receive_cq_use_;
  absl::flat_hash_set<IpAddress> groups_;
  EventSource async_events_;
};

}  // namespace spraynic::verbs
