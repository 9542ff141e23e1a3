// UET's atomic operations.
#pragma once

#include <cstdint>
#include <span>

#include "lib/rdma/memory_table.h"
#include "lib/wire/uet_ses.h"

namespace spraynic::uet {

constexpr bool IsComplex(AtomicType type) {
  return type == AtomicType::kFloatComplex || type == AtomicType::kDoubleComplex;
}
// Of each half of a complex number, or of the whole of any other.
constexpr uint32_t PartSizeOf(AtomicType type) { return SizeOf(type) / (IsComplex(type) ? 2 : 1); }

// kOk if a target here can do that.
ReturnCode CheckAtomic(AtomicOp op, AtomicType type);

// Operands and results travel big-endian. Turns whole elements from either order into the other.
void ReverseElements(AtomicType type, std::span<uint8_t> elements);

// Changes the element at `target`, which the table's latest Resolve gave. `operand`, `compare` and
// the former value that goes to `fetched` are in wire order. False if the memory has gone. A masked
// swap stores (target AND compare) XOR operand.
bool ApplyAtomic(const MemoryTable& memory, AtomicOp op, AtomicType type, uint8_t* target,
                 const uint8_t* operand, const uint8_t* compare, uint8_t* fetched);

}  // namespace spraynic::uet
