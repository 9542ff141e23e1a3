#include "lib/nic/opcode_support.h"

#include <initializer_list>

#include "absl/strings/str_cat.h"
#include "lib/rdma/send_request.h"

namespace spraynic {
namespace {

constexpr uint32_t SetOf(std::initializer_list<ibv_wr_opcode> opcodes) {
  uint32_t set = 0;
  for (const ibv_wr_opcode opcode : opcodes) set |= 1U << opcode;
  return set;
}

constexpr uint32_t kSends = SetOf({IBV_WR_SEND, IBV_WR_SEND_WITH_IMM});
constexpr uint32_t kWrites = SetOf({IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM});
constexpr uint32_t kUnreliable = kSends | kWrites | SetOf({IBV_WR_BIND_MW, IBV_WR_LOCAL_INV});
constexpr uint32_t kReliable =
    kUnreliable | SetOf({IBV_WR_SEND_WITH_INV, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_CMP_AND_SWP,
                         IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_WRITE});

uint32_t OpcodesOf(ibv_qp_type type, Transport transport) {
  switch (type) {
    case IBV_QPT_RC:
      return transport == Transport::kMrc ? kWrites : kReliable;
    case IBV_QPT_XRC_SEND:
      return kReliable;
    case IBV_QPT_UC:
      return kUnreliable;
    case IBV_QPT_UD:
      return kSends;
    default:
      return 0;
  }
}

const char* NameOf(ibv_wr_opcode opcode) {
  if (IsSend(opcode)) return "Send";
  if (IsAtomic(opcode) || opcode == IBV_WR_ATOMIC_WRITE) return "atomics";
  if (IsLocal(opcode)) return "memory windows";
  return opcode == IBV_WR_RDMA_READ ? "RDMA Read" : "this operation";
}

}  // namespace

OpcodeSupport::OpcodeSupport(ibv_qp_type type, Transport transport)
    : transport_(transport), opcodes_(OpcodesOf(type, transport)) {}

absl::Status OpcodeSupport::Refusal(ibv_wr_opcode opcode) const {
  if (transport_ == Transport::kMrc && OpcodeSupport(IBV_QPT_RC, Transport::kRoce).Has(opcode)) {
    return absl::UnimplementedError(absl::StrCat(
        "MRC does not have ", NameOf(opcode),
        ": it carries only RDMA Write and Write with Immediate; use --transport uet or roce"));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("a QP of this type has no opcode ", static_cast<int>(opcode)));
}

}  // namespace spraynic
