#include "apps/gen/receiver.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace spraynic::gen {

void ReceiveTotals::Add(const ReceiveTotals& later) {
  verified_bytes += later.verified_bytes;
  wrong_bytes += later.wrong_bytes;
  wrong_messages += later.wrong_messages;
  if (first_wrong.empty()) first_wrong = later.first_wrong;
}

void ReceiveTotals::NoteWrong(uint32_t qp, uint64_t message, absl::string_view what) {
  ++wrong_messages;
  if (first_wrong.empty())
    first_wrong = absl::StrCat("message ", message, " of QP ", qp, " ", what);
}

void ReceiveTotals::NoteBytes(uint32_t qp, uint64_t message, size_t size,
                              const Pattern::Mismatch& mismatch) {
  verified_bytes += size - mismatch.bytes;
  wrong_bytes += mismatch.bytes;
  if (mismatch.bytes == 0) return;
  NoteWrong(qp, message, absl::StrCat("has a wrong byte at offset ", mismatch.first_offset));
}

Receiver::Receiver(const Endpoint& endpoint, uint64_t seed, ReceiveTotals& totals)
    : endpoint_(endpoint),
      seed_(seed),
      credit_step_(std::max(endpoint.traffic().CreditWindow() / 4, 1U)),
      totals_(totals),
      flows_(endpoint.traffic().qps) {
  const Traffic& traffic = endpoint.traffic();
  if (traffic.op != Op::kRead || !traffic.verify) return;
  for (uint32_t qp = 0; qp < traffic.qps; ++qp) {
    for (uint32_t slot = 0; slot < traffic.Slots(); ++slot) {
      Pattern(seed, qp, slot).Fill(endpoint.Slot(qp, slot));
    }
  }
}

absl::Status Receiver::Poll() {
  return endpoint_.Poll([this](auto completions) { return Complete(completions); });
}

absl::Status Receiver::Complete(std::span<const ibv_wc> completions) {
  for (const ibv_wc& completion : completions) {
    const uint32_t qp = QpIndexOf(completion);
    Flow& flow = flows_[qp];
    if ((completion.opcode & IBV_WC_RECV) != 0) {
      Inspect(qp, flow.consumed, completion);
      ++consumed_;
      RETURN_IF_ERROR(endpoint_.PostReceive(qp, flow.consumed++));
    } else {
      flow.credit_in_flight = false;
    }
    if (!flow.credit_in_flight && flow.consumed - flow.credited >= credit_step_) {
      RETURN_IF_ERROR(ReturnCredit(qp));
    }
  }
  return absl::OkStatus();
}

void Receiver::Inspect(uint32_t qp, uint64_t message, const ibv_wc& completion) {
  const Traffic& traffic = endpoint_.traffic();
  if (const uint32_t number = ntohl(completion.imm_data);
      traffic.op != Op::kSend && number != static_cast<uint32_t>(message)) {
    totals_.NoteWrong(qp, message, absl::StrCat("was due, but message ", number, " came"));
  } else if (completion.byte_len != traffic.size) {
    totals_.NoteWrong(
        qp, message, absl::StrCat("has ", completion.byte_len, " bytes instead of ", traffic.size));
  } else if (traffic.verify) {
    totals_.NoteBytes(qp, message, traffic.size,
                      Pattern(seed_, qp, message).Compare(endpoint_.Slot(qp, message)));
  }
}

absl::Status Receiver::ReturnCredit(uint32_t qp) {
  Flow& flow = flows_[qp];
  flow.credited = flow.consumed;
  flow.credit_in_flight = true;
  ibv_send_wr credit{
      .wr_id = qp, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .send_flags = IBV_SEND_SIGNALED};
  ibv_sge unused{};
  endpoint_.Aim(qp, 0, credit, unused);
  credit.num_sge = 0;
  credit.imm_data = htonl(static_cast<uint32_t>(flow.credited));
  return endpoint_.PostSend(qp, credit);
}

}  // namespace spraynic::gen
