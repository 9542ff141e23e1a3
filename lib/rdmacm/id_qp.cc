// The attributes that take a QP through its states, on the terms that the two ends agreed.
#include <algorithm>
#include <cerrno>

#include "lib/rdmacm/id.h"

namespace spraynic::rdmacm {
namespace {

constexpr uint8_t kEndlessRnrRetries = 7;
// A peer with few retries is given the longest wait, as by Linux. For one with no limit, a short
// wait changes nothing but the delay.
constexpr uint8_t kRnrWait655Ms = 0, kRnrWait640Us = 12;

}  // namespace

int Id::QpAttributes(ibv_qp_attr& attributes, int& mask) const {
  if (verbs == nullptr) return EINVAL;
  const ibv_qp_state state = attributes.qp_state;
  const bool reliable = qp_type != IBV_QPT_UC;
  const Service::Device& device = service_.device();
  ibv_qp_attr next{.qp_state = state, .port_num = kPort};
  mask = IBV_QP_STATE;
  if (datagram()) {
    next.qkey = RDMA_UDP_QKEY;
    mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
  } else if (state == IBV_QPS_INIT || state_ != State::kConnecting) {
    if (state_ == State::kConnecting) next.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    if (reliable && terms_.responder_resources != 0) {
      next.qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    }
    mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  } else if (state == IBV_QPS_RTR && terms_.peer_known) {
    next.ah_attr = PeerAddress();
    next.path_mtu = static_cast<ibv_mtu>(path_.mtu);
    next.dest_qp_num = terms_.remote_qpn;
    next.rq_psn = terms_.receive_psn;
    next.max_dest_rd_atomic = std::min(terms_.responder_resources, device.responder_resources);
    next.min_rnr_timer =
        terms_.peer_rnr_retry_count == kEndlessRnrRetries ? kRnrWait640Us : kRnrWait655Ms;
    mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
    if (reliable) mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  } else if (state == IBV_QPS_RTS && terms_.peer_known) {
    next.sq_psn = terms_.send_psn;
    next.timeout = ack_timeout_.value_or(path_.packet_life_time + 1);
    next.retry_cnt = terms_.retry_count;
    next.rnr_retry = terms_.rnr_retry_count;
    next.max_rd_atomic = std::min(terms_.initiator_depth, device.initiator_depth);
    mask |= IBV_QP_SQ_PSN;
    if (reliable) {
      mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
    }
  } else {
    return EINVAL;
  }
  attributes = next;
  return 0;
}

int Id::MoveQp(ibv_qp* pair, ibv_qp_state state) const {
  ibv_qp_attr attributes{.qp_state = state};
  int mask = 0;
  const int error = QpAttributes(attributes, mask);
  return error != 0 ? error : ibv_modify_qp(pair, &attributes, mask);
}

// INIT again, now that the access rights are known.
int Id::StartQp() const {
  if (qp == nullptr || datagram()) return 0;
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    if (const int error = MoveQp(qp, state)) return error;
  }
  return 0;
}

void Id::StopQp() const {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_ERR};
  if (qp != nullptr) ibv_modify_qp(qp, &attributes, IBV_QP_STATE);
}

}  // namespace spraynic::rdmacm
