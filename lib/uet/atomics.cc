#include "lib/uet/atomics.h"

#include <algorithm>
#include <array>
#include <bit>
#include <complex>
#include <cstring>

namespace spraynic::uet {
namespace {

using Op = AtomicOp;
using Element = std::array<uint8_t, kSwapOperandSize>;
using Bits = unsigned __int128;

bool IsInteger(AtomicType type) { return type <= AtomicType::kUint128; }
bool IsBitwise(Op op) {
  return op == Op::kBitOr || op == Op::kBitAnd || op == Op::kBitXor || op == Op::kMaskedSwap;
}
bool NeedsOrder(Op op) {
  return op == Op::kMin || op == Op::kMax ||
         (op >= Op::kSwapIfLessOrEqual && op <= Op::kSwapIfGreater);
}

// Whether the operand replaces the value, for the operations that NeedsOrder.
template <typename T>
bool Replaces(Op op, T value, T operand, T compare) {
  switch (op) {
    case Op::kMin:
      return operand < value;
    case Op::kMax:
      return operand > value;
    case Op::kSwapIfLessOrEqual:
      return compare <= value;
    case Op::kSwapIfLess:
      return compare < value;
    case Op::kSwapIfGreaterOrEqual:
      return compare >= value;
    default:
      return compare > value;
  }
}

template <typename T>
T Compute(Op op, T value, T operand, T compare) {
  if constexpr (requires { value < operand; }) {
    if (NeedsOrder(op)) return Replaces(op, value, operand, compare) ? operand : value;
  }
  const auto truth = [](bool condition) { return condition ? T{1} : T{0}; };
  switch (op) {
    case Op::kSum:
      return value + operand;
    case Op::kDifference:
      return value - operand;
    case Op::kProduct:
      return value * operand;
    case Op::kLogicalOr:
      return truth(value != T{} || operand != T{});
    case Op::kLogicalAnd:
      return truth(value != T{} && operand != T{});
    case Op::kLogicalXor:
      return truth((value != T{}) != (operand != T{}));
    case Op::kSwapIfEqual:
      return compare == value ? operand : value;
    case Op::kSwapIfNotEqual:
      return compare != value ? operand : value;
    default:
      return operand;
  }
}

// Every width is done in 128 bits, which wrap as the narrower types must.
Bits ComputeInteger(Op op, AtomicType type, Bits value, Bits operand, Bits compare) {
  if (op == Op::kBitOr) return value | operand;
  if (op == Op::kBitAnd) return value & operand;
  if (op == Op::kBitXor) return value ^ operand;
  if (op == Op::kMaskedSwap) return (value & compare) ^ operand;
  if (!NeedsOrder(op)) return Compute(op, value, operand, compare);
  // With their top bits flipped, signed numbers compare as unsigned ones.
  const bool is_signed = static_cast<int>(type) % 2 == 0;
  const Bits sign = is_signed ? Bits{1} << (8 * SizeOf(type) - 1) : 0;
  return Replaces(op, value ^ sign, operand ^ sign, compare ^ sign) ? operand : value;
}

template <typename T>
Bits ComputeAs(Op op, Bits value, Bits operand, Bits compare) {
  const auto as_number = [](const Bits& bits) {
    return LoadRaw<T>(reinterpret_cast<const uint8_t*>(&bits));
  };
  const T result = Compute(op, as_number(value), as_number(operand), as_number(compare));
  Bits bits = 0;
  StoreRaw(reinterpret_cast<uint8_t*>(&bits), result);
  return bits;
}

// The top half of a float, rounded to nearest even.
Bits ComputeBfloat(Op op, Bits value, Bits operand, Bits compare) {
  const Bits wide = ComputeAs<float>(op, value << 16, operand << 16, compare << 16);
  return (wide + 0x7fff + (wide >> 16 & 1)) >> 16;
}

Bits ComputeAny(Op op, AtomicType type, Bits value, Bits operand, Bits compare) {
  if (op == Op::kRead) return value;
  switch (type) {
    case AtomicType::kFloat:
      return ComputeAs<float>(op, value, operand, compare);
    case AtomicType::kDouble:
      return ComputeAs<double>(op, value, operand, compare);
    case AtomicType::kFloatComplex:
      return ComputeAs<std::complex<float>>(op, value, operand, compare);
    case AtomicType::kDoubleComplex:
      return ComputeAs<std::complex<double>>(op, value, operand, compare);
    case AtomicType::kBfloat16:
      return ComputeBfloat(op, value, operand, compare);
    case AtomicType::kFloat16:
      return ComputeAs<_Float16>(op, value, operand, compare);
    default:
      return ComputeInteger(op, type, value, operand, compare);
  }
}

static_assert(std::endian::native == std::endian::little);

Bits FromWire(AtomicType type, const uint8_t* at) {
  Element element{};
  if (at != nullptr) std::copy_n(at, SizeOf(type), element.begin());
  ReverseElements(type, std::span(element).first(SizeOf(type)));
  return std::bit_cast<Bits>(element);
}

}  // namespace

ReturnCode CheckAtomic(AtomicOp op, AtomicType type) {
  // The format of a long double differs from one machine to the next.
  if (SizeOf(type) == 0 || type == AtomicType::kLongDouble ||
      type == AtomicType::kLongDoubleComplex) {
    return ReturnCode::kAtomicUnsupportedType;
  }
  const bool defined = op <= Op::kMaskedSwap && (IsInteger(type) || !IsBitwise(op)) &&
                       !(IsComplex(type) && NeedsOrder(op));
  return defined ? ReturnCode::kOk : ReturnCode::kAtomicUnsupportedOperation;
}

void ReverseElements(AtomicType type, std::span<uint8_t> elements) {
  const size_t step = PartSizeOf(type);
  for (size_t at = 0; at < elements.size(); at += step)
    std::ranges::reverse(elements.subspan(at, step));
}

bool ApplyAtomic(const MemoryTable& memory, AtomicOp op, AtomicType type, uint8_t* target,
                 const uint8_t* operand, const uint8_t* compare, uint8_t* fetched) {
  const uint32_t size = SizeOf(type);
  const Bits right = FromWire(type, operand), other = FromWire(type, compare);
  Element former{};
  // A word is changed atomically for the processor too, as verbs programs expect.
  if (size == sizeof(uint64_t) && op != Op::kRead &&
      reinterpret_cast<uintptr_t>(target) % size == 0) {
    const std::optional<uint64_t> word = memory.Update(target, [&](uint64_t value) -> uint64_t {
      return ComputeAny(op, type, value, right, other);
    });
    if (!word) return false;
    StoreRaw(former.data(), *word);
  } else {
    if (!memory.Load(former.data(), target, size)) return false;
    const auto changed =
        std::bit_cast<Element>(ComputeAny(op, type, std::bit_cast<Bits>(former), right, other));
    if (std::memcmp(changed.data(), former.data(), size) != 0) {
      memory.Store(target, {changed.data(), size}, true);
    }
  }
  std::copy_n(former.begin(), size, fetched);
  ReverseElements(type, {fetched, size});
  return true;
}

}  // namespace spraynic::uet
