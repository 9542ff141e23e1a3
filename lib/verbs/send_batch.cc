#include "lib/verbs/send_batch.h"

#include <algorithm>

#include "lib/verbs/qp.h"

namespace spraynic::verbs {

SendBatch::SendBatch(const ibv_qp_cap& capacity)
    : depth_(capacity.max_send_wr),
      max_segments_(std::max(capacity.max_send_sge, 1U)),
      max_inline_(std::max(capacity.max_inline_data, kAtomicSize)),
      requests_(std::make_unique_for_overwrite<ibv_send_wr[]>(depth_ + 1)),
      segments_(std::make_unique_for_overwrite<ibv_sge[]>((depth_ + 1) * max_segments_)),
      inline_data_(std::make_unique_for_overwrite<uint8_t[]>((depth_ + 1) * max_inline_)) {}

void SendBatch::Start() {
  mutex_.lock();
  count_ = 0;
  requests_[0].next = nullptr;
  status_ = absl::OkStatus();
}

ibv_send_wr& SendBatch::Add(ibv_wr_opcode opcode, uint64_t id, unsigned flags) {
  if (count_ == depth_) {
    Spoil(absl::StatusCode::kResourceExhausted, "the batch is longer than the send queue");
    return last();
  }
  last().next = &requests_[count_ + 1];
  ++count_;
  // Whether data is inline is for the call that gives it to say.
  return last() = {.wr_id = id, .opcode = opcode, .send_flags = flags & ~IBV_SEND_INLINE};
}

void SendBatch::SetSegments(std::span<const ibv_sge> segments) {
  if (segments.size() > max_segments_) {
    return Spoil(absl::StatusCode::kInvalidArgument,
                 "a request has more than max_send_sge entries");
  }
  last().sg_list = &segments_[count_ * max_segments_];
  last().num_sge = segments.size();
  std::ranges::copy(segments, last().sg_list);
}

// The program may reuse its buffers as soon as this returns.
void SendBatch::SetInline(std::span<const ibv_data_buf> pieces) {
  uint8_t* const copy = &inline_data_[count_ * max_inline_];
  ibv_sge whole{.addr = reinterpret_cast<uintptr_t>(copy)};
  for (const ibv_data_buf& piece : pieces) {
    if (piece.length > max_inline_ - whole.length) {
      return Spoil(absl::StatusCode::kInvalidArgument, "a request exceeds max_inline_data");
    }
    std::copy_n(static_cast<const uint8_t*>(piece.addr), piece.length, copy + whole.length);
    whole.length += piece.length;
  }
  SetSegments({&whole, 1});
  last().send_flags |= IBV_SEND_INLINE;
}

void SendBatch::Spoil(absl::StatusCode code, const char* reason) {
  status_.Update(absl::Status(code, reason));
}

namespace {

SendBatch& BatchOf(ibv_qp_ex* qp) { return *static_cast<Qp*>(qp)->batch(); }

ibv_send_wr& Add(ibv_qp_ex* qp, ibv_wr_opcode opcode) {
  return BatchOf(qp).Add(opcode, qp->wr_id, qp->wr_flags);
}

ibv_send_wr& AddRdma(ibv_qp_ex* qp, ibv_wr_opcode opcode, uint32_t rkey, uint64_t address) {
  ibv_send_wr& request = Add(qp, opcode);
  request.wr.rdma = {address, rkey};
  return request;
}

int Complete(ibv_qp_ex* extended) {
  const Qp& qp = *static_cast<Qp*>(extended);
  SendBatch& batch = *qp.batch();
  absl::Status status = qp.owner().inherited() ? qp.owner().CheckOwned() : batch.status();
  if (status.ok() && batch.first() != nullptr) {
    status = qp.owner().device().PostSend(qp.pair(), *batch.first(), nullptr, /*all_or_none=*/true);
  }
  batch.End();
  return status.ok() ? 0 : RefusePost("ibv_wr_complete", status);
}

void OfferOperations(ibv_qp_ex& calls) {
  calls.wr_send = [](ibv_qp_ex* qp) { Add(qp, IBV_WR_SEND); };
  calls.wr_send_imm = [](ibv_qp_ex* qp, __be32 immediate) {
    Add(qp, IBV_WR_SEND_WITH_IMM).imm_data = immediate;
  };
  calls.wr_send_inv = [](ibv_qp_ex* qp, uint32_t rkey) {
    Add(qp, IBV_WR_SEND_WITH_INV).invalidate_rkey = rkey;
  };
  calls.wr_send_tso = [](ibv_qp_ex* qp, void*, uint16_t, uint16_t) { Add(qp, IBV_WR_TSO); };
  calls.wr_rdma_write = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address) {
    AddRdma(qp, IBV_WR_RDMA_WRITE, rkey, address);
  };
  calls.wr_rdma_write_imm = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address, __be32 immediate) {
    AddRdma(qp, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, address).imm_data = immediate;
  };
  calls.wr_rdma_read = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address) {
    AddRdma(qp, IBV_WR_RDMA_READ, rkey, address);
  };
  calls.wr_atomic_cmp_swp = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address, uint64_t compare,
                               uint64_t swap) {
    Add(qp, IBV_WR_ATOMIC_CMP_AND_SWP).wr.atomic = {address, compare, swap, rkey};
  };
  calls.wr_atomic_fetch_add = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address, uint64_t add) {
    Add(qp, IBV_WR_ATOMIC_FETCH_AND_ADD).wr.atomic = {address, add, 0, rkey};
  };
  calls.wr_atomic_write = [](ibv_qp_ex* qp, uint32_t rkey, uint64_t address, const void* value) {
    AddRdma(qp, IBV_WR_ATOMIC_WRITE, rkey, address);
    const ibv_data_buf word{const_cast<void*>(value), kAtomicSize};
    BatchOf(qp).SetInline({&word, 1});
  };
  calls.wr_bind_mw = [](ibv_qp_ex* qp, ibv_mw* mw, uint32_t rkey, const ibv_mw_bind_info* range) {
    Add(qp, IBV_WR_BIND_MW).bind_mw = {mw, rkey, *range};
  };
  calls.wr_local_inv = [](ibv_qp_ex* qp, uint32_t rkey) {
    Add(qp, IBV_WR_LOCAL_INV).invalidate_rkey = rkey;
  };
}

void OfferSetters(ibv_qp_ex& calls) {
  calls.wr_set_ud_addr = [](ibv_qp_ex* qp, ibv_ah* ah, uint32_t qpn, uint32_t qkey) {
    BatchOf(qp).last().wr.ud = {ah, qpn, qkey};
  };
  calls.wr_set_xrc_srqn = [](ibv_qp_ex* qp, uint32_t number) {
    BatchOf(qp).last().qp_type.xrc.remote_srqn = number;
  };
  calls.wr_set_sge = [](ibv_qp_ex* qp, uint32_t lkey, uint64_t address, uint32_t length) {
    const ibv_sge segment{address, length, lkey};
    BatchOf(qp).SetSegments({&segment, 1});
  };
  calls.wr_set_sge_list = [](ibv_qp_ex* qp, size_t count, const ibv_sge* segments) {
    BatchOf(qp).SetSegments({segments, count});
  };
  calls.wr_set_inline_data = [](ibv_qp_ex* qp, void* start, size_t length) {
    const ibv_data_buf piece{start, length};
    BatchOf(qp).SetInline({&piece, 1});
  };
  calls.wr_set_inline_data_list = [](ibv_qp_ex* qp, size_t count, const ibv_data_buf* pieces) {
    BatchOf(qp).SetInline({pieces, count});
  };
}

}  // namespace

void OfferSendBatches(ibv_qp_ex& qp) {
  qp.wr_start = [](ibv_qp_ex* self) { BatchOf(self).Start(); };
  qp.wr_abort = [](ibv_qp_ex* self) { BatchOf(self).End(); };
  qp.wr_complete = Complete;
  OfferOperations(qp);
  OfferSetters(qp);
}

}  // namespace spraynic::verbs
