#include "lib/roce/requests.h"

#include <algorithm>

#include "lib/transport/verbs_rules.h"

namespace spraynic::roce {
namespace {

// Sends and Writes number their six operations in the same order.
Operation DataOperation(Operation first_operation, bool first, bool last, bool immediate) {
  const int step = last ? (first ? 4 : 2) + int{immediate} : int{!first};
  return static_cast<Operation>(static_cast<int>(first_operation) + step);
}

Operation OperationFor(ibv_wr_opcode opcode, bool first, bool last) {
  switch (opcode) {
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return DataOperation(Operation::kWriteFirst, first, last,
                           opcode == IBV_WR_RDMA_WRITE_WITH_IMM);
    case IBV_WR_RDMA_READ:
      return Operation::kReadRequest;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
      return Operation::kCompareSwap;
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      return Operation::kFetchAdd;
    case IBV_WR_ATOMIC_WRITE:
      return Operation::kAtomicWrite;
    default:
      if (opcode == IBV_WR_SEND_WITH_INV && last) {
        return first ? Operation::kSendOnlyInvalidate : Operation::kSendLastInvalidate;
      }
      return DataOperation(Operation::kSendFirst, first, last, opcode == IBV_WR_SEND_WITH_IMM);
  }
}

}  // namespace

void BeginRequest(SendQueue& queue, Psn psn, uint32_t mtu) {
  SendRequest& request = queue.Begin();
  request.first_psn = psn;
  request.last_psn = psn + PacketCount(request.length, mtu) - 1;
}

Headers RequestHeaders(Service service, const SendRequest& request, Psn psn, uint32_t mtu) {
  const uint32_t offset = (psn - request.first_psn) * mtu;
  const bool last = psn == request.last_psn;
  Headers headers{
      .bth = {.opcode = OpcodeOf(service, OperationFor(request.opcode, offset == 0, last)),
              .solicited = request.solicited && last &&
                           (IsSend(request.opcode) || request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM),
              .psn = psn},
      .length = request.length - offset};
  TakeOperands(request, headers);
  headers.address += offset;
  if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    headers.swap_or_add = request.atomic.compare_or_add;
  } else if (request.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    headers.swap_or_add = request.atomic.swap;
    headers.compare = request.atomic.compare_or_add;
  }
  return headers;
}

bool SendRequestPacket(Channel& channel, const SendQueue& queue, uint32_t index, Headers& headers,
                       uint32_t mtu, bool is_new) {
  const uint32_t offset = queue[index].length - headers.length;
  const uint32_t size = headers.Has(kPayload) ? std::min(headers.length, mtu) : 0;
  if (offset == 0 && size != headers.length && !queue.Accessible(index)) return false;
  const uint8_t* data = nullptr;
  if (size != 0) {
    data = queue.Read(index, offset, size, [&] { return channel.node().tx_burst.Scratch(); });
    if (data == nullptr) return false;
  }
  const Bytes payload(data, size);
  channel.Send(headers, is_new ? payload : channel.node().tx_burst.Snapshot(payload));
  channel.Count(is_new ? Counter::kTxPayloadBytes : Counter::kTxRetransmits, is_new ? size : 1);
  return true;
}

}  // namespace spraynic::roce
