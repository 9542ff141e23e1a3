#include "lib/verbs/qp_request.h"

#include <array>
#include <utility>

#include "lib/verbs/cq.h"
#include "lib/verbs/domains.h"
#include "lib/verbs/srq.h"

namespace spraynic::verbs {
namespace {

constexpr uint32_t kOfferedFields = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
                                    IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;

constexpr std::array<std::pair<uint64_t, ibv_wr_opcode>, 11> kSendOperations = {{
    {IBV_QP_EX_WITH_RDMA_WRITE, IBV_WR_RDMA_WRITE},
    {IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM},
    {IBV_QP_EX_WITH_SEND, IBV_WR_SEND},
    {IBV_QP_EX_WITH_SEND_WITH_IMM, IBV_WR_SEND_WITH_IMM},
    {IBV_QP_EX_WITH_RDMA_READ, IBV_WR_RDMA_READ},
    {IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_CMP_AND_SWP},
    {IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_FETCH_AND_ADD},
    {IBV_QP_EX_WITH_LOCAL_INV, IBV_WR_LOCAL_INV},
    {IBV_QP_EX_WITH_BIND_MW, IBV_WR_BIND_MW},
    {IBV_QP_EX_WITH_SEND_WITH_INV, IBV_WR_SEND_WITH_INV},
    {IBV_QP_EX_WITH_ATOMIC_WRITE, IBV_WR_ATOMIC_WRITE},
}};

// The structure is only as long as the caller's headers made it, so no field is read unless named.
bool Names(const ibv_qp_init_attr_ex& given, uint32_t field) {
  return (given.comp_mask & field) != 0;
}

absl::Status TakeFlags(const ibv_qp_init_attr_ex& given, ibv_qp_init_attr_ex& clean) {
  RETURN_IF_ERROR(CheckOffered("comp_mask", given.comp_mask, kOfferedFields));
  if (Names(given, IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) clean.send_ops_flags = given.send_ops_flags;
  if (!Names(given, IBV_QP_INIT_ATTR_CREATE_FLAGS) || given.create_flags == 0) {
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(CheckOffered("create_flags", given.create_flags, IBV_QP_CREATE_SOURCE_QPN));
  if (given.qp_type != IBV_QPT_UD || given.source_qpn != kManagementQpn) {
    return absl::UnimplementedError("the only source_qpn on offer is 1, for a UD QP");
  }
  clean.source_qpn = given.source_qpn;
  return absl::OkStatus();
}

absl::Status TakeSendSide(const ibv_context* context, const ibv_qp_init_attr_ex& given,
                          ibv_qp_init_attr_ex& clean) {
  clean.pd = Names(given, IBV_QP_INIT_ATTR_PD) ? given.pd : nullptr;
  clean.send_cq = given.send_cq;
  clean.cap.max_send_wr = given.cap.max_send_wr;
  clean.cap.max_send_sge = given.cap.max_send_sge;
  clean.cap.max_inline_data = given.cap.max_inline_data;
  RETURN_IF_ERROR(CheckMember("pd", clean.pd, context));
  return CheckMember("send_cq", clean.send_cq, context);
}

absl::Status TakeReceiveSide(const ibv_context* context, const ibv_qp_init_attr_ex& given,
                             ibv_qp_init_attr_ex& clean) {
  clean.recv_cq = given.recv_cq;
  clean.srq = given.srq;
  if (clean.srq == nullptr) {
    clean.cap.max_recv_wr = given.cap.max_recv_wr;
    clean.cap.max_recv_sge = given.cap.max_recv_sge;
  } else {
    RETURN_IF_ERROR(CheckMember("srq", clean.srq, context));
    if (Srq::Of(clean.srq).is_xrc()) return absl::InvalidArgumentError("srq is an XRC SRQ");
  }
  return CheckMember("recv_cq", clean.recv_cq, context);
}

CompletionQueue* QueueOf(ibv_cq* cq) { return cq == nullptr ? nullptr : &Cq::Of(cq).queue(); }

}  // namespace

absl::StatusOr<ibv_qp_init_attr_ex> CleanRequest(const ibv_context* context,
                                                 const ibv_qp_init_attr_ex& given) {
  ibv_qp_init_attr_ex clean{.qp_context = given.qp_context,
                            .qp_type = given.qp_type,
                            .sq_sig_all = given.sq_sig_all,
                            .comp_mask = given.comp_mask};
  RETURN_IF_ERROR(TakeFlags(given, clean));
  switch (given.qp_type) {
    case IBV_QPT_RC:
    case IBV_QPT_UC:
    case IBV_QPT_UD:
      RETURN_IF_ERROR(TakeReceiveSide(context, given, clean));
      [[fallthrough]];
    case IBV_QPT_XRC_SEND:
      RETURN_IF_ERROR(TakeSendSide(context, given, clean));
      return clean;
    case IBV_QPT_XRC_RECV:
      clean.xrcd = Names(given, IBV_QP_INIT_ATTR_XRCD) ? given.xrcd : nullptr;
      RETURN_IF_ERROR(CheckMember("xrcd", clean.xrcd, context));
      return clean;
    default:
      return absl::UnimplementedError("the device has RC, UC, UD and XRC QPs, and no others");
  }
}

QpSpec SpecOf(const ibv_qp_init_attr_ex& clean) {
  return {.type = clean.qp_type,
          .domain = clean.xrcd != nullptr ? Xrcd::Of(clean.xrcd).domain().number
                                          : Pd::Of(clean.pd).domain(),
          .send_cq = QueueOf(clean.send_cq),
          .receive_cq = QueueOf(clean.recv_cq),
          .shared_receives = clean.srq == nullptr ? nullptr : &Srq::Of(clean.srq).queue(),
          .capacity = clean.cap,
          .signal_all = clean.sq_sig_all != 0,
          .management = clean.source_qpn == kManagementQpn};
}

absl::Status CheckSendOperations(uint64_t send_ops_flags, const OpcodeSupport& opcodes) {
  uint64_t known = 0;
  for (const auto& [flag, opcode] : kSendOperations) {
    known |= flag;
    if ((send_ops_flags & flag) != 0 && !opcodes.Has(opcode)) {
      return absl::UnimplementedError(opcodes.Refusal(opcode).message());
    }
  }
  return CheckOffered("send_ops_flags", send_ops_flags, known);
}

}  // namespace spraynic::verbs
