#include "lib/uet/qp_flow.h"

#include <algorithm>

#include "lib/transport/verbs_rules.h"
#include "lib/uet/qp_resource.h"

namespace spraynic::uet {
namespace {

// A request that meets a QP which is not ready yet is retried at growing intervals.
constexpr int kWaitsPerRefusalTime = 4;

void DescribeAtomic(Opcode opcode, AtomicOp op, Request& request) {
  request.opcode = opcode;
  request.atomic_op = op;
  request.atomic_type = AtomicType::kUint64;
  if (IsSwap(op)) request.length = 2 * kSwapOperandSize;
}

void DescribeNotice(const SendRequest& work, Request& request) {
  const bool has_value = work.opcode != IBV_WR_SEND;
  if (!has_value && !work.solicited) return;
  request.flags |= Request::kHeaderData;
  request.header_data = (has_value ? work.immediate : qp_header_data::kNoImmediate) |
                        (work.solicited ? qp_header_data::kSolicited : 0) |
                        (work.opcode == IBV_WR_SEND_WITH_INV ? qp_header_data::kInvalidate : 0);
}

ibv_wc_status StatusOf(ReturnCode code) {
  if (IsNotReady(code)) return IBV_WC_RNR_RETRY_EXC_ERR;
  if (IsTransient(code)) return IBV_WC_RETRY_EXC_ERR;
  switch (code) {
    case ReturnCode::kOk:
      return IBV_WC_SUCCESS;
    case ReturnCode::kUndeliverable:
      return IBV_WC_RETRY_EXC_ERR;
    case ReturnCode::kInitiatorError:
      return IBV_WC_LOC_PROT_ERR;
    default:
      return *StatusOfNak(SyndromeOf(code));
  }
}

}  // namespace

void QpFlow::Begin(Message& message) {
  const uint32_t index = NextIndex();
  if (to_repeat_ != 0) {
    --to_repeat_;
  } else {
    queue_.Begin();
  }
  const SendRequest& work = queue_[index];
  Request& request = message.request;
  message.ticket = index;
  Address(message);
  request.length = work.length;
  if (!IsSend(work.opcode)) {
    request.buffer_offset = work.remote_address;
    request.match_bits = work.rkey;
  }
  switch (work.opcode) {
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      DescribeNotice(work, request);
      [[fallthrough]];
    case IBV_WR_RDMA_WRITE:
      request.opcode = Opcode::kWrite;
      break;
    case IBV_WR_RDMA_READ:
      request.opcode = Opcode::kRead;
      break;
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      DescribeAtomic(Opcode::kFetchingAtomic, AtomicOp::kSum, request);
      break;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
      DescribeAtomic(Opcode::kFetchingAtomic, AtomicOp::kSwapIfEqual, request);
      break;
    case IBV_WR_ATOMIC_WRITE:
      DescribeAtomic(Opcode::kAtomic, AtomicOp::kWrite, request);
      break;
    default:
      request.opcode = Opcode::kSend;
      DescribeNotice(work, request);
  }
  // Reading the payload of a single packet checks as much.
  const bool checked_anyway = work.length <= spec().mtu && !FetchesData(work.opcode);
  message.spoiled = !checked_anyway && !queue_.Accessible(index);
}

[[gnu::flatten]] uint32_t QpFlow::BeginAlike(const Message& model, std::span<Message> messages,
                                             const uint8_t** data, TxBurst& burst) {
  const Request& request = model.request;
  const bool writes = request.opcode == Opcode::kWrite;
  if (to_repeat_ != 0 || request.Has(Request::kHeaderData) ||
      (!writes && request.opcode != Opcode::kSend)) {
    return 0;
  }
  SendQueue& queue = queue_;
  const uint32_t first = queue.cursor(), length = request.length;
  for (Message& message : messages) {
    *data = queue.BeginAlike(writes ? IBV_WR_RDMA_WRITE : IBV_WR_SEND, length,
                             [&] { return burst.Scratch(); });
    if (*data++ == nullptr) break;
    const SendRequest& work = queue.newest();
    message = model;
    message.ticket = queue.cursor() - 1;
    if (!writes) continue;
    message.request.buffer_offset = work.remote_address;
    message.request.match_bits = work.rkey;
  }
  return queue.cursor() - first;
}

const uint8_t* QpFlow::Read(const Message& message, uint32_t offset, uint32_t size,
                            TxBurst& burst) {
  if (IsAtomic(message.request.opcode)) return AtomicOperands(message.ticket, burst.Scratch());
  return queue_.Read(message.ticket, offset, size, [&] { return burst.Scratch(); });
}

const uint8_t* QpFlow::AtomicOperands(uint32_t index, uint8_t* out) const {
  const SendRequest& work = queue_[index];
  if (work.opcode == IBV_WR_ATOMIC_WRITE) {
    const uint8_t* value = queue_.Read(index, 0, kAtomicSize, [&] { return out; });
    if (value == nullptr) return nullptr;
    Store64(out, LoadRaw<uint64_t>(value));
  } else if (work.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    Store64(out, work.atomic.compare_or_add);
  } else {
    std::fill_n(out, 2 * kSwapOperandSize, 0);
    Store64(out + kSwapOperandSize - kAtomicSize, work.atomic.compare_or_add);
    Store64(out + 2 * kSwapOperandSize - kAtomicSize, work.atomic.swap);
  }
  return out;
}

bool QpFlow::Write(const Message& message, uint32_t offset, Bytes data) {
  if (!IsAtomic(message.request.opcode)) return queue_.Write(message.ticket, offset, data);
  const uint64_t value = Load64(data.data());
  return queue_.Write(message.ticket, 0, {reinterpret_cast<const uint8_t*>(&value), sizeof value});
}

void QpFlow::Finish(const Message& message) {
  if (queues_.fault) return;
  scheduler_.Touch(connection_);
  // A target that does not keep RC's order may have let it pass one that it refused.
  const bool overtook = message.ticket != queue_.begin_index();
  if (message.code != ReturnCode::kOk || overtook) {
    queues_.fault = {.send_status = overtook ? IBV_WC_RETRY_EXC_ERR : StatusOf(message.code)};
    return;
  }
  not_ready_count_ = 0;
  queues_.CompleteSend();
}

bool QpFlow::FinishAll(const Message& first, uint32_t count) {
  Finish(first);
  while (--count != 0 && !queues_.fault) queues_.CompleteSend();
  return true;
}

void QpFlow::Retry(const Message& /*message*/) {
  to_repeat_ = queue_.cursor() - queue_.begin_index();
}

std::optional<Nanos> QpFlow::RetryDelay(ReturnCode code, Nanos refused_for) {
  const ibv_qp_attr& attributes = queues_.attributes;
  if (!IsNotReady(code)) {
    if (refused_for >= spec().retry.patience) return std::nullopt;
    return std::min(refused_for / kWaitsPerRefusalTime, spec().retry.base());
  }
  if (!MayRetryNotReady(attributes, not_ready_count_)) return std::nullopt;
  // A UET response has no room for the peer's timer, and programs give both ends the same.
  return NotReadyDelay(attributes.min_rnr_timer);
}

}  // namespace spraynic::uet
