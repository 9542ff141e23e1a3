// How the generator connects its QPs.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

namespace spraynic::gen {

inline constexpr uint32_t kPsnMask = 0xffffff;
inline constexpr uint8_t kHopLimit = 64;
inline constexpr uint8_t kRetries = 7;

// What it sets on the way to INIT, to RTR and to RTS.
inline constexpr int kInitFields =
    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
inline constexpr int kReceiveFields = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                      IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                                      IBV_QP_MIN_RNR_TIMER;
inline constexpr int kSendFields = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT |
                                   IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

}  // namespace spraynic::gen
