#include "lib/endpoint/outbound.h"

#include <algorithm>

#include "lib/uet/atomics.h"

namespace spraynic::endpoint {
namespace {

using uet::AtomicOp;
using uet::kSwapOperandSize;
using uet::Request;

bool IsValidAtomic(const Operation& operation) {
  const Atomic& atomic = operation.atomic;
  if (uet::CheckAtomic(atomic.op, atomic.type) != ReturnCode::kOk) return false;
  const size_t element = SizeOf(atomic.type), size = operation.local.size();
  if (operation.opcode == Opcode::kAtomic) {
    return size % element == 0 && !IsSwap(atomic.op) && atomic.op != AtomicOp::kRead;
  }
  return (size == element || atomic.op == AtomicOp::kRead) && atomic.result != nullptr &&
         (atomic.compare != nullptr || !IsSwap(atomic.op));
}

// Each value goes at the end of its field, since a narrow one is in the low-order bytes.
void EncodeSwap(const Operation& operation, std::vector<uint8_t>& wire) {
  const Atomic& atomic = operation.atomic;
  const size_t size = SizeOf(atomic.type);
  wire.assign(2 * kSwapOperandSize, 0);
  const std::span compare = std::span(wire).first(kSwapOperandSize).last(size);
  const std::span operand = std::span(wire).last(size);
  std::memcpy(compare.data(), atomic.compare, size);
  operation.local.Gather(0, operand);
  if (atomic.op == AtomicOp::kMaskedSwap) {
    // UET stores (target AND mask) XOR operand.
    for (size_t i = 0; i < size; ++i) {
      operand[i] &= compare[i];
      compare[i] = ~compare[i];
    }
  }
  uet::ReverseElements(atomic.type, compare);
  uet::ReverseElements(atomic.type, operand);
}

void DescribeAtomic(const Operation& operation, Outbound& outbound) {
  const Atomic& atomic = operation.atomic;
  if (IsSwap(atomic.op)) {
    EncodeSwap(operation, outbound.copy);
  } else if (atomic.op == AtomicOp::kRead) {
    outbound.copy.assign(SizeOf(atomic.type), 0);
  } else {
    outbound.copy.resize(operation.local.size());
    operation.local.Gather(0, outbound.copy);
    uet::ReverseElements(atomic.type, outbound.copy);
  }
  outbound.copied = true;
  outbound.local = Segments(atomic.result, SizeOf(atomic.type));
  outbound.request.length = outbound.copy.size();
  outbound.request.atomic_op = atomic.op;
  outbound.request.atomic_type = atomic.type;
}

Opcode WireOpcode(const Operation& operation, bool datagram) {
  if (datagram) return Opcode::kDatagramSend;
  const bool defers = operation.local.size() > kLongestEagerSend || operation.until_matched;
  if (defers && operation.opcode == Opcode::kSend) return Opcode::kDeferrableSend;
  if (defers && operation.opcode == Opcode::kTaggedSend) return Opcode::kDeferrableTaggedSend;
  return operation.opcode;
}

}  // namespace

Refusal Check(const Operation& operation, std::optional<uint32_t> mtu) {
  const size_t size = operation.local.size();
  if (IsAtomic(operation.opcode)) {
    if (!IsValidAtomic(operation)) return Refusal::kBadAtomic;
    return size > kLongestAtomic ? Refusal::kTooLong : Refusal::kNone;
  }
  const bool fits =
      size <= mtu.value_or(kLongestMessage) && (!operation.copy || size <= kLongestCopy);
  return fits ? Refusal::kNone : Refusal::kTooLong;
}

void Describe(const Operation& operation, bool datagram, Outbound& outbound) {
  // Every record in the pool could otherwise come to hold the longest copy. It cannot go when its
  // operation ends, since a frame of that same burst may still point to it. So it goes
  // now, unless it is about to be used again.
  constexpr size_t kLongestKept = 1024;
  const bool needs_long =
      (operation.copy || IsAtomic(operation.opcode)) && operation.local.size() > kLongestKept;
  if (outbound.copy.capacity() > kLongestKept && !needs_long)
    outbound.copy = std::vector<uint8_t>();
  Request& request = outbound.request;
  request.opcode = WireOpcode(operation, datagram);
  const bool delivery_complete = operation.delivery_complete || operation.until_matched;
  request.flags = (operation.data ? Request::kHeaderData : 0) |
                  (delivery_complete ? Request::kDeliveryComplete : 0);
  request.header_data = operation.data.value_or(0);
  request.match_bits = operation.tag_or_key;
  request.buffer_offset = operation.remote_address;
  request.length = operation.local.size();
  outbound.label = operation.label;
  outbound.fence = operation.fence;
  if (IsAtomic(operation.opcode)) return DescribeAtomic(operation, outbound);

  outbound.copied = operation.copy && operation.opcode != Opcode::kRead;
  if (outbound.copied) {
    outbound.copy.resize(request.length);
    operation.local.Gather(0, outbound.copy);
  } else {
    outbound.local = operation.local;
  }
}

}  // namespace spraynic::endpoint
