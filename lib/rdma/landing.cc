#include "lib/rdma/landing.h"

#include <endian.h>

#include <algorithm>
#include <utility>

#include "lib/rdma/send_request.h"

namespace spraynic {

bool Landing::Claim(ReceiveQueue& source) {
  length_ = 0;
  if (claimed()) return true;
  if (source.empty()) return false;
  const ReceiveQueue::Request request = source.Take();
  source_ = &source;
  id_ = request.id;
  segments_.assign(request.segments.begin(), request.segments.end());
  capacity_ = 0;
  for (const ibv_sge& segment : segments_) capacity_ += segment.length;
  capacity_ = std::min(capacity_, kMaxMessageSize);
  return true;
}

ibv_wc_status Landing::Append(Bytes data, bool ends_message) {
  if (length_ + data.size() > capacity_) return IBV_WC_LOC_LEN_ERR;
  if (!Place(length_, data, ends_message)) return IBV_WC_LOC_PROT_ERR;
  length_ += data.size();
  return IBV_WC_SUCCESS;
}

std::span<uint8_t> Landing::FirstBytes(uint32_t size) const {
  if (segments_.empty() || size > segments_[0].length) return {};
  return memory_.Expose(segments_[0].lkey, source_->spec().domain, segments_[0].addr, size,
                        IBV_ACCESS_LOCAL_WRITE);
}

bool Landing::Complete(const Summary& summary, ibv_wc_status status) {
  CompletionQueue* xrc = std::exchange(source_, nullptr)->spec().xrc_completions;
  const bool invalidated = (summary.flags & IBV_WC_WITH_INV) != 0;
  return (xrc != nullptr ? xrc : completions_)
      ->Push({.wr_id = id_,
              .status = status,
              .opcode = summary.opcode,
              .byte_len = summary.length,
              .imm_data = invalidated ? summary.immediate : htobe32(summary.immediate),
              .qp_num = qpn_,
              .src_qp = summary.source_qpn,
              .wc_flags = summary.flags,
              .sl = summary.service_level},
             summary.solicited);
}

void Landing::Flush(ReceiveQueue* own) {
  while (claimed() || (own != nullptr && Claim(*own))) Complete({}, IBV_WC_WR_FLUSH_ERR);
}

}  // namespace spraynic
