#include "lib/uet/access.h"

#include <algorithm>

#include "lib/uet/atomics.h"

namespace spraynic::uet {

uint32_t Access::extent() const {
  return IsAtomic(request_.opcode) && IsSwap(request_.atomic_op) ? SizeOf(request_.atomic_type)
                                                                 : request_.length;
}

ReturnCode Access::CheckOperands() const {
  if (const ReturnCode code = CheckAtomic(request_.atomic_op, request_.atomic_type);
      code != ReturnCode::kOk) {
    return code;
  }
  const uint32_t size = SizeOf(request_.atomic_type);
  const bool fits = IsSwap(request_.atomic_op) ? request_.length == 2 * kSwapOperandSize
                    : request_.opcode == Opcode::kFetchingAtomic ? request_.length == size
                                                                 : request_.length % size == 0;
  if (!fits) return ReturnCode::kAtomicUnsupportedSize;
  // A complex number need only be aligned as its parts are.
  const bool aligned = request_.buffer_offset % PartSizeOf(request_.atomic_type) == 0;
  return aligned ? ReturnCode::kOk : ReturnCode::kAtomicUnaligned;
}

ReturnCode Access::Check() const {
  if (IsAtomic(request_.opcode)) {
    if (const ReturnCode code = CheckOperands(); code != ReturnCode::kOk) return code;
  }
  // A message of no bytes needs no key.
  if (extent() == 0 || Locate(0, extent()) != nullptr) return ReturnCode::kOk;
  const std::optional<uint32_t> granted =
      key() > UINT32_MAX ? std::nullopt : memory_.RightsOf(key(), resource_.spec().domain);
  if (!granted) return ReturnCode::kBadKey;
  const bool allowed = (*granted & resource_.rights() & rights_) == rights_;
  return allowed ? ReturnCode::kBadAddress : ReturnCode::kPermissionViolation;
}

ReturnCode Access::Update(uint32_t offset, Bytes operands, uint8_t* fetched) const {
  const uint32_t size = SizeOf(request_.atomic_type);
  const uint8_t* compare = nullptr;
  if (IsSwap(request_.atomic_op)) {
    if (operands.size() != request_.length) return ReturnCode::kAtomicUnsupportedSize;
    // A narrow value is in the low-order bytes.
    compare = &operands[kSwapOperandSize - size];
    operands = operands.last(size);
  }
  if (offset % size != 0 || operands.size() % size != 0) return ReturnCode::kAtomicUnsupportedSize;
  if (operands.empty()) return ReturnCode::kOk;
  uint8_t* target = Locate(offset, operands.size());
  if (target == nullptr) return ReturnCode::kBadKey;
  for (size_t at = 0; at < operands.size(); at += size) {
    if (!ApplyAtomic(memory_, request_.atomic_op, request_.atomic_type, target + at, &operands[at],
                     compare, fetched)) {
      return ReturnCode::kBadAddress;
    }
  }
  return ReturnCode::kOk;
}

}  // namespace spraynic::uet
