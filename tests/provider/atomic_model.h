// The atomic operations, as fi_atomic(3) defines them, on the compiler's own types.
#pragma once

#include <rdma/fi_atomic.h>

#include <optional>

namespace spraynic::testing {

template <typename T>
concept Ordered = requires(T a) { a < a; };
template <typename T>
concept Bitwise = requires(T a) { a | a; };

template <Ordered T>
std::optional<bool> Replaces(fi_op op, T target, T operand, T compare) {
  if (op == FI_MIN) return operand < target;
  if (op == FI_MAX) return operand > target;
  if (op == FI_CSWAP_LE) return compare <= target;
  if (op == FI_CSWAP_LT) return compare < target;
  if (op == FI_CSWAP_GE) return compare >= target;
  if (op == FI_CSWAP_GT) return compare > target;
  return std::nullopt;
}

template <Bitwise T>
std::optional<T> OnIntegers(fi_op op, T target, T operand, T compare) {
  T wrapped{};
  if (op == FI_SUM) return __builtin_add_overflow(target, operand, &wrapped), wrapped;
  if (op == FI_PROD) return __builtin_mul_overflow(target, operand, &wrapped), wrapped;
  if (op == FI_BOR) return target | operand;
  if (op == FI_BAND) return target & operand;
  if (op == FI_BXOR) return target ^ operand;
  if (op == FI_MSWAP) return (operand & compare) | (target & ~compare);
  return std::nullopt;
}

// What the target holds afterwards. Nothing if the type has no such operation.
template <typename T>
std::optional<T> Apply(fi_op op, T target, T operand, T compare) {
  if constexpr (Ordered<T>) {
    if (const auto replaces = Replaces(op, target, operand, compare)) {
      return *replaces ? operand : target;
    }
  }
  if constexpr (Bitwise<T>) {
    if (const auto result = OnIntegers(op, target, operand, compare)) return result;
  }
  const bool left = target != T(0), right = operand != T(0);
  switch (op) {
    case FI_SUM:
      return target + operand;
    case FI_PROD:
      return target * operand;
    case FI_LOR:
      return T(left || right);
    case FI_LAND:
      return T(left && right);
    case FI_LXOR:
      return T(left != right);
    case FI_ATOMIC_READ:
      return target;
    case FI_ATOMIC_WRITE:
      return operand;
    case FI_CSWAP:
      return compare == target ? operand : target;
    case FI_CSWAP_NE:
      return compare != target ? operand : target;
    default:
      return std::nullopt;
  }
}

}  // namespace spraynic::testing
