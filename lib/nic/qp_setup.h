// Takes an RC QP from RESET to RTS, for code that learns of both ends with no connection manager.
// It is all in the header, so that a program on verbs can use it without linking the NIC.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "lib/base/status.h"

namespace spraynic {

// ibv_modify_qp or Nic::ModifyQp, for one QP.
using QpModifier = absl::FunctionRef<absl::Status(ibv_qp_attr& change, int mask)>;

struct QpTerms {
  static constexpr uint8_t kPort = 1;
  static constexpr uint8_t kHopLimit = 64;
  static constexpr uint8_t kMostRetries = 7;  // After an RNR NAK, this means without end.
  static constexpr uint32_t kPsnMask = 0xffffff;

  ibv_gid peer_gid{};
  uint8_t gid_index = 0;
  ibv_mtu mtu = IBV_MTU_256;
  uint32_t peer_qpn = 0;
  uint32_t receive_psn = 0;
  uint32_t send_psn = 0;
  uint8_t max_fetches = 0;  // Reads and atomics that may be open at once, in each direction.
  uint8_t timeout = 0;
  uint8_t rnr_timer = 0;
  uint8_t rnr_retries = 0;
  bool sends = true;  // If not, it stops at RTR.
};

// To INIT, in which receives can be posted.
inline absl::Status InitialiseQp(QpModifier modify, uint32_t access) {
  ibv_qp_attr change{
      .qp_state = IBV_QPS_INIT, .qp_access_flags = access, .port_num = QpTerms::kPort};
  return modify(change, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

// From INIT.
inline absl::Status ConnectQp(QpModifier modify, const QpTerms& terms) {
  const ibv_global_route route{
      .dgid = terms.peer_gid, .sgid_index = terms.gid_index, .hop_limit = QpTerms::kHopLimit};
  ibv_qp_attr change{.qp_state = IBV_QPS_RTR,
                     .path_mtu = terms.mtu,
                     .rq_psn = terms.receive_psn,
                     .sq_psn = terms.send_psn,
                     .dest_qp_num = terms.peer_qpn,
                     .ah_attr = {.grh = route, .is_global = 1, .port_num = QpTerms::kPort},
                     .max_rd_atomic = terms.max_fetches,
                     .max_dest_rd_atomic = terms.max_fetches,
                     .min_rnr_timer = terms.rnr_timer,
                     .timeout = terms.timeout,
                     .retry_cnt = QpTerms::kMostRetries,
                     .rnr_retry = terms.rnr_retries};
  RETURN_IF_ERROR(modify(change, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                     IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                                     IBV_QP_MIN_RNR_TIMER));
  if (!terms.sends) return absl::OkStatus();
  change.qp_state = IBV_QPS_RTS;
  return modify(change, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                            IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

}  // namespace spraynic
