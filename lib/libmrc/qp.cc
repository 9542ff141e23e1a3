#include "lib/libmrc/qp.h"

#include <spraynic/mrc_extensions.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/control/subscriber.h"
#include "lib/libmrc/cq.h"
#include "lib/libmrc/hint.h"

namespace spraynic::libmrc {
namespace {

// The API does not support these, but programs written for other libraries pass them.
constexpr int kIgnored = IBV_QP_PORT | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                         IBV_QP_MIN_RNR_TIMER | IBV_QP_MAX_QP_RD_ATOMIC |
                         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE;
constexpr int kKnownAttributes = (MRC_QP_CAP << 1) - 1 + MRC_QP_VENDOR_CFG;
constexpr uint32_t kKnownCaps = (MRC_QP_CAP_SVC_TIME_DEST_UNSUPPORTED << 1) - 1;

// The API's example retries for ever, but by default a QP whose peer has gone must fail. This one
// does so after 4.3 s. Probes repair losses long before its timer runs out.
RetryPolicy DefaultRetry() { return RetryPolicy::ForRc(17, RetryPolicy::kMaxLinear, 0); }

// Puts harmless values in the place of those that RC demands and MRC does not.
int AsRc(ibv_qp_state from, ibv_qp_attr& change, int mask) {
  const ibv_qp_state to = (mask & IBV_QP_STATE) != 0 ? change.qp_state : from;
  change.port_num = change.ah_attr.port_num = verbs::kPort;
  change.timeout = change.retry_cnt = change.rnr_retry = change.min_rnr_timer = 0;
  change.max_rd_atomic = change.max_dest_rd_atomic = 0;
  mask &= ~(kIgnored | IBV_QP_CUR_STATE);
  if (from == IBV_QPS_RESET && to == IBV_QPS_INIT) {
    if ((mask & IBV_QP_PKEY_INDEX) == 0) change.pkey_index = 0;
    if ((mask & IBV_QP_ACCESS_FLAGS) == 0) change.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    return mask | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS;
  }
  if (to == IBV_QPS_RTR) return mask | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  if (from != IBV_QPS_RTR || to != IBV_QPS_RTS) return mask;
  return mask | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
}

absl::StatusOr<mrc_qp_attr> Merge(mrc_qp_attr next, const mrc_qp_attr& change, int mask,
                                  ibv_qp_state state) {
  if ((mask & ~kKnownAttributes) != 0) {
    return absl::InvalidArgumentError("the MRC attribute mask has unknown bits");
  }
  absl::Status status;
  const auto take = [&](int bit, const char* name, auto& value, auto given, ibv_qp_state fixed_in) {
    if ((mask & bit) == 0 || value == given) return;
    value = given;
    if (state < fixed_in) return;
    status = absl::InvalidArgumentError(absl::StrCat(
        name, " cannot change once the QP has reached ", fixed_in == IBV_QPS_RTR ? "RTR" : "RTS"));
  };
  take(MRC_QP_EV_PROFILE_ID, "ev_profile_id", next.profile.ev_profile_id,
       change.profile.ev_profile_id, IBV_QPS_RTR);
  take(MRC_QP_CC_PROFILE_ID, "cc_profile_id", next.profile.cc_profile_id,
       change.profile.cc_profile_id, IBV_QPS_RTR);
  take(MRC_QP_MPR_DEST, "mpr_dest", next.mpr.mpr_dest, change.mpr.mpr_dest, IBV_QPS_RTR);
  take(MRC_QP_MAX_WIMM_DEST, "max_wimm_dest", next.wimm.max_wimm_dest, change.wimm.max_wimm_dest,
       IBV_QPS_RTR);
  take(MRC_QP_MPR, "mpr", next.mpr.mpr, change.mpr.mpr, IBV_QPS_RTS);
  take(MRC_QP_MAX_WIMM, "max_wimm", next.wimm.max_wimm, change.wimm.max_wimm, IBV_QPS_RTS);
  take(MRC_QP_TIMEOUT, "timeout", next.timeout, change.timeout, IBV_QPS_RTS);
  take(MRC_QP_RETRY_CNT, "linear_cnt", next.retry.linear_cnt, change.retry.linear_cnt, IBV_QPS_RTS);
  take(MRC_QP_RETRY_CNT, "exp_cnt", next.retry.exp_cnt, change.retry.exp_cnt, IBV_QPS_RTS);
  take(MRC_QP_HINT, "qp_hint", next.qp_hint, change.qp_hint, IBV_QPS_RTS);
  take(MRC_QP_CAP, "cap", next.cap, change.cap, IBV_QPS_RTS);
  if ((mask & MRC_QP_VENDOR_CFG) != 0) std::ranges::copy(change.vendor_cfg, next.vendor_cfg);
  RETURN_IF_ERROR(status);
  if ((next.cap & ~kKnownCaps) != 0) return absl::InvalidArgumentError("cap has unknown bits");
  if (std::max(next.wimm.max_wimm, next.wimm.max_wimm_dest) > kMaxImmediates) {
    return absl::InvalidArgumentError(absl::StrCat("the limit is ", kMaxImmediates, " WIMMs"));
  }
  return next;
}

// Unless the program has counted its retries, only time ends them.
RetryPolicy RetryFor(const mrc_qp_attr& next, bool counted, const RetryPolicy& former) {
  RetryPolicy retry{next.timeout, next.retry.linear_cnt, next.retry.exp_cnt};
  if (!counted && former.patience != kNever && next.timeout <= RetryPolicy::kMaxTimeout) {
    retry.patience = std::max(DefaultRetry().patience, (retry.linear_retries + 1) * retry.base());
  }
  return retry;
}

}  // namespace
}  // namespace spraynic::libmrc

namespace libmrc = spraynic::libmrc;
using spraynic::Nic;
using spraynic::mrc::ConnectionConfig;

spraynic::verbs::Made<mrc_qp> mrc_qp::Create(mrc_context& parent, const mrc_qp_init_attr& request) {
  for (const mrc_cq* cq : {request.send_cq, request.recv_cq}) {
    if (cq == nullptr || &cq->membership.context() != &parent || !cq->takes_completions()) {
      return absl::InvalidArgumentError("a QP needs send and receive CQs of its own MRC context");
    }
  }
  RETURN_IF_ERROR(spraynic::verbs::CheckOffered("protocol_version", request.protocol_version,
                                                MRC_PROTOCOL_VERSION_1));
  RETURN_IF_ERROR(spraynic::verbs::CheckOffered(
      "send_ops_flags", request.send_ops_flags,
      IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM));
  std::unique_ptr<mrc_qp> qp(new mrc_qp(parent, request));
  const ibv_qp_init_attr_ex as_rc{.qp_context = qp.get(),
                                  .send_cq = &request.send_cq->plain,
                                  .recv_cq = &request.recv_cq->plain,
                                  .cap = request.cap,
                                  .qp_type = IBV_QPT_RC,
                                  .sq_sig_all = request.sq_sig_all,
                                  .comp_mask = IBV_QP_INIT_ATTR_PD,
                                  .pd = request.pd};
  ASSIGN_OR_RETURN(qp->qp_, spraynic::verbs::Qp::Create(&parent.verbs.context, as_rc));
  qp->qp_->async_events().DivertTo(parent.async_events);
  qp->TakeDefaults(*parent.verbs.device().Lock());
  return qp;
}

void mrc_qp::TakeDefaults(const Nic& nic) {
  ConnectionConfig config = nic.mrc_defaults();
  config.rc_ordering = false;
  const spraynic::RetryPolicy retry =
      config.retry.emplace(config.retry.value_or(libmrc::DefaultRetry()));
  const spraynic::DeviceOptions& options = qp_->owner().process_device().options();
  attributes_ = {.mpr = {config.peer.mpr, config.local.mpr},
                 .wimm = {config.peer.max_immediates, config.local.max_immediates},
                 .timeout = retry.timeout,
                 .profile = {options.ev_profile.value_or(0), options.cc_profile.value_or(0)},
                 .retry = {retry.linear_retries, retry.exponential_retries}};
  hint_use_.reset();
  qp_->pair().UseMrc(std::move(config));
}

absl::StatusOr<ConnectionConfig> mrc_qp::ConfigFor(const Nic& nic, const mrc_qp_attr& next,
                                                   int mask) const {
  if (next.qp_hint != nullptr && &next.qp_hint->membership.context() != &membership_.context()) {
    return absl::InvalidArgumentError("the hint is of another MRC context");
  }
  ConnectionConfig config = *qp_->pair().mrc_config();
  const spraynic::mrc::Capabilities& device = nic.mrc_defaults().local;
  config.local.mpr = next.mpr.mpr_dest;
  config.local.max_immediates = next.wimm.max_wimm_dest;
  config.peer = {
      .mpr = next.mpr.mpr,
      .max_immediates = next.wimm.max_wimm,
      .dynamic_mpr = (next.cap & MRC_QP_CAP_DYNAMIC_MPR) != 0,
      .trim_nacks = device.trim_nacks && (next.cap & MRC_QP_CAP_TRIM_NACK_DEST_UNSUPPORTED) == 0,
      .service_time =
          device.service_time && (next.cap & MRC_QP_CAP_SVC_TIME_DEST_UNSUPPORTED) == 0};
  config.retry = libmrc::RetryFor(next, (mask & MRC_QP_RETRY_CNT) != 0, *config.retry);
  config.sharers = next.qp_hint == nullptr ? 1 : next.qp_hint->Sharers();
  RETURN_IF_ERROR(spraynic::mrc::CheckConfig(config));

  if (qp_->pair().state() >= IBV_QPS_RTR) return config;
  spraynic::control::Subscriber& profiles = qp_->owner().process_device().subscriber();
  if ((mask & MRC_QP_EV_PROFILE_ID) != 0) {
    ASSIGN_OR_RETURN(config.ev_profile, profiles.UseEvProfile(next.profile.ev_profile_id));
  }
  if ((mask & MRC_QP_CC_PROFILE_ID) != 0) {
    ASSIGN_OR_RETURN(config.congestion, profiles.UseCcProfile(next.profile.cc_profile_id));
  }
  return config;
}

absl::Status mrc_qp::Modify(Nic& nic, const ibv_qp_attr& verbs_change, int verbs_mask,
                            const mrc_qp_attr& change, int mask) {
  spraynic::QueuePair& pair = qp_->pair();
  if ((verbs_mask & IBV_QP_CUR_STATE) != 0 && verbs_change.cur_qp_state != pair.state()) {
    return absl::InvalidArgumentError("the QP is not in the state that cur_qp_state gives");
  }
  ASSIGN_OR_RETURN(const mrc_qp_attr next, libmrc::Merge(attributes_, change, mask, pair.state()));
  ASSIGN_OR_RETURN(ConnectionConfig config, ConfigFor(nic, next, mask));
  ibv_qp_attr as_rc = verbs_change;
  const int rc_mask = libmrc::AsRc(pair.state(), as_rc, verbs_mask);

  std::swap(*pair.mrc_config(), config);
  if (absl::Status status = nic.ModifyQp(pair, as_rc, rc_mask); !status.ok()) {
    std::swap(*pair.mrc_config(), config);
    return status;
  }
  attributes_ = next;
  hint_use_.emplace(next.qp_hint);
  if (pair.state() == IBV_QPS_RESET && (verbs_mask & IBV_QP_STATE) != 0) TakeDefaults(nic);
  return absl::OkStatus();
}

namespace spraynic::libmrc {

extern "C" {

mrc_qp* mrc_create_qp(mrc_context* mrc_ctx, mrc_qp_init_attr* mrc_qp_attr) {
  return mrc_ctx->verbs.Create<mrc_qp>(__func__, [&]() -> verbs::Made<mrc_qp> {
    RETURN_IF_ERROR(CheckGiven(mrc_qp_attr, "mrc_qp_attr"));
    return mrc_qp::Create(*mrc_ctx, *mrc_qp_attr);
  });
}

int mrc_destroy_qp(mrc_qp* qp) { return qp->verbs_qp().owner().Destroy(*qp); }

int mrc_get_qpn(mrc_qp* qp, uint32_t* qpn) {
  *qpn = qp->verbs_qp().qp_base.qp_num;
  return 0;
}

int mrc_modify_qp(mrc_qp* qp, ibv_qp_attr* vattr, int vattr_mask, mrc_qp_attr* mrc_attr,
                  int mrc_attr_mask) {
  return qp->verbs_qp().owner().WithNic(__func__, [&](Nic& nic) {
    if (vattr_mask != 0) RETURN_IF_ERROR(CheckGiven(vattr, "vattr"));
    if (mrc_attr_mask != 0) RETURN_IF_ERROR(CheckGiven(mrc_attr, "mrc_attr"));
    return qp->Modify(nic, vattr_mask != 0 ? *vattr : ibv_qp_attr{}, vattr_mask,
                      mrc_attr_mask != 0 ? *mrc_attr : mrc_qp_attr{}, mrc_attr_mask);
  });
}

int mrc_query_qp(mrc_qp* qp, ibv_qp_attr* vattr, int /*vattr_mask*/, mrc_qp_attr* mrc_attr,
                 int /*mrc_attr_mask*/, mrc_qp_init_attr* init_attr) {
  return qp->verbs_qp().owner().WithNic(__func__, [&](Nic&) {
    ibv_qp_attr attributes = qp->verbs_qp().pair().attributes();
    attributes.cur_qp_state = attributes.qp_state;
    Give(vattr, attributes);
    Give(mrc_attr, qp->attributes());
    Give(init_attr, qp->request());
    return absl::OkStatus();
  });
}

int mrc_post_send(mrc_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  return ibv_post_send(&qp->verbs_qp().qp_base, wr, bad_wr);
}

int mrc_post_recv(mrc_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  return ibv_post_recv(&qp->verbs_qp().qp_base, wr, bad_wr) == 0 ? 0 : -1;
}

ibv_qp* spraynic_mrc_verbs_qp(mrc_qp* qp) { return &qp->verbs_qp().qp_base; }

}  // extern "C"

}  // namespace spraynic::libmrc
