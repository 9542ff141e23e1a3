#include "lib/rdma/receive_queue.h"

#include <endian.h>

#include "absl/strings/str_cat.h"

namespace spraynic {

absl::Status ReceiveQueue::Push(const ibv_recv_wr& request) {
  if (ids_.full()) return absl::ResourceExhaustedError("the receive queue is full");
  if (static_cast<uint32_t>(request.num_sge) > max_segments_) {
    return absl::InvalidArgumentError(absl::StrCat("the request has ", request.num_sge,
                                                   " scatter-gather entries, and the limit is ",
                                                   max_segments_));
  }
  ids_.Push() = request.wr_id;
  return absl::OkStatus();
}

bool ReceiveQueue::CompleteWrite(uint32_t length, uint32_t immediate, uint32_t source_qpn,
                                 bool solicited) {
  return Complete({.status = IBV_WC_SUCCESS,
                   .opcode = IBV_WC_RECV_RDMA_WITH_IMM,
                   .byte_len = length,
                   .imm_data = htobe32(immediate),
                   .src_qp = source_qpn,
                   .wc_flags = IBV_WC_WITH_IMM},
                  solicited);
}

void ReceiveQueue::Flush() {
  while (!empty()) Complete({.status = IBV_WC_WR_FLUSH_ERR, .opcode = IBV_WC_RECV}, false);
}

bool ReceiveQueue::Complete(ibv_wc completion, bool solicited) {
  completion.wr_id = ids_.front();
  completion.qp_num = qpn_;
  ids_.Pop();
  return completions_.Push(completion, solicited);
}

}  // namespace spraynic
