#include "lib/libmrc/hint.h"

#include <algorithm>

namespace {

constexpr int kWholeHint = MRC_QP_HINT_NUM_QPS_PER_PEER | MRC_QP_HINT_NUM_SEND_PEERS |
                           MRC_QP_HINT_NUM_REMOTE_RECV_PEERS | MRC_QP_HINT_VENDOR_CFG;

}  // namespace

absl::Status mrc_qp_hint::Modify(const mrc_qp_hint_attr& change, int mask) {
  const std::lock_guard lock(mutex_);
  mrc_qp_hint_attr next = attributes_;
  if ((mask & MRC_QP_HINT_NUM_QPS_PER_PEER) != 0) next.num_qps_per_peer = change.num_qps_per_peer;
  if ((mask & MRC_QP_HINT_NUM_SEND_PEERS) != 0) next.num_send_peers = change.num_send_peers;
  if ((mask & MRC_QP_HINT_NUM_REMOTE_RECV_PEERS) != 0) {
    next.num_remote_recv_peers = change.num_remote_recv_peers;
  }
  if ((mask & MRC_QP_HINT_VENDOR_CFG) != 0) std::ranges::copy(change.vendor_cfg, next.vendor_cfg);
  if ((mask & ~kWholeHint) != 0 ||
      std::min({next.num_qps_per_peer, next.num_send_peers, next.num_remote_recv_peers}) < 0) {
    return absl::InvalidArgumentError("the mask has unknown bits, or a count is negative");
  }
  attributes_ = next;
  return absl::OkStatus();
}

mrc_qp_hint_attr mrc_qp_hint::attributes() {
  const std::lock_guard lock(mutex_);
  return attributes_;
}

uint32_t mrc_qp_hint::Sharers() {
  const mrc_qp_hint_attr hint = attributes();
  const int64_t own =
      int64_t{std::max(hint.num_qps_per_peer, 1)} * std::max(hint.num_send_peers, 1);
  return std::clamp<int64_t>(own, hint.num_remote_recv_peers, INT32_MAX);
}

namespace spraynic::libmrc {

extern "C" {

mrc_qp_hint* mrc_create_qp_hint(mrc_context* mrc_ctx, mrc_qp_hint_init_attr* init_attr) {
  return mrc_ctx->verbs.Create<mrc_qp_hint>(__func__, [&]() -> verbs::Made<mrc_qp_hint> {
    RETURN_IF_ERROR(CheckGiven(init_attr, "init_attr"));
    auto hint = std::make_unique<mrc_qp_hint>(*mrc_ctx);
    RETURN_IF_ERROR(hint->Modify(init_attr->attr, kWholeHint));
    return hint;
  });
}

int mrc_query_qp_hint(mrc_qp_hint* qp_hint, mrc_qp_hint_attr* qp_hint_attr,
                      int /*qp_hint_attr_mask*/) {
  if (Report(__func__, CheckGiven(qp_hint, "qp_hint")) != 0) return -1;
  Give(qp_hint_attr, qp_hint->attributes());
  return 0;
}

int mrc_modify_qp_hint(mrc_qp_hint* qp_hint, mrc_qp_hint_attr* qp_hint_attr,
                       int qp_hint_attr_mask) {
  return Attempt(__func__, [&] {
    RETURN_IF_ERROR(CheckGiven(qp_hint, "qp_hint"));
    RETURN_IF_ERROR(CheckGiven(qp_hint_attr, "qp_hint_attr"));
    return qp_hint->Modify(*qp_hint_attr, qp_hint_attr_mask);
  });
}

int mrc_destroy_qp_hint(mrc_qp_hint* qp_hint) {
  if (Report(__func__, CheckGiven(qp_hint, "qp_hint")) != 0) return -1;
  return qp_hint->membership.context().verbs.Destroy(*qp_hint) == 0 ? 0 : -1;
}

}  // extern "C"

}  // namespace spraynic::libmrc
