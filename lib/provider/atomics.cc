// fi_atomic, fi_fetch_atomic, fi_compare_atomic and their like.
#include "lib/uet/atomics.h"

#include <array>
#include <optional>

#include "lib/provider/endpoint.h"

namespace spraynic::provider {
namespace {

using Op = uet::AtomicOp;
using Type = uet::AtomicType;

// In the order of fi_op and fi_datatype.
constexpr std::array kOps = {Op::kMin,
                             Op::kMax,
                             Op::kSum,
                             Op::kProduct,
                             Op::kLogicalOr,
                             Op::kLogicalAnd,
                             Op::kBitOr,
                             Op::kBitAnd,
                             Op::kLogicalXor,
                             Op::kBitXor,
                             Op::kRead,
                             Op::kWrite,
                             Op::kSwapIfEqual,
                             Op::kSwapIfNotEqual,
                             Op::kSwapIfLessOrEqual,
                             Op::kSwapIfLess,
                             Op::kSwapIfGreaterOrEqual,
                             Op::kSwapIfGreater,
                             Op::kMaskedSwap};
constexpr std::array kTypes = {Type::kInt8,         Type::kUint8,
                               Type::kInt16,        Type::kUint16,
                               Type::kInt32,        Type::kUint32,
                               Type::kInt64,        Type::kUint64,
                               Type::kFloat,        Type::kDouble,
                               Type::kFloatComplex, Type::kDoubleComplex,
                               Type::kLongDouble,   Type::kLongDoubleComplex,
                               Type::kInt128,       Type::kUint128};

constexpr uint64_t kPlain = 0;

// `family` is kPlain, FI_FETCH_ATOMIC or FI_COMPARE_ATOMIC. Nothing if it has no such operation.
std::optional<endpoint::Atomic> AtomicOf(fi_datatype type, fi_op op, uint64_t family) {
  if (static_cast<size_t>(type) >= kTypes.size() || static_cast<size_t>(op) >= kOps.size()) {
    return std::nullopt;
  }
  const endpoint::Atomic atomic{kOps[op], kTypes[type]};
  const bool belongs = IsSwap(atomic.op) == (family == FI_COMPARE_ATOMIC) &&
                       (atomic.op != Op::kRead || family == FI_FETCH_ATOMIC);
  if (!belongs || CheckAtomic(atomic.op, atomic.type) != uet::ReturnCode::kOk) return std::nullopt;
  return atomic;
}

// The first element of a list. Null if it has none.
void* FirstOf(const fi_ioc* pieces, size_t count) {
  for (const fi_ioc& piece : std::span(pieces, count)) {
    if (piece.count != 0) return piece.addr;
  }
  return nullptr;
}

ssize_t Post(fid_ep* ep, const fi_msg_atomic& message, uint64_t family, const void* compare,
             void* result, uint64_t flags) {
  const std::optional<endpoint::Atomic> atomic = AtomicOf(message.datatype, message.op, family);
  if (!atomic) return -FI_EOPNOTSUPP;
  const bool fetches = family != kPlain;
  endpoint::Operation operation{
      .opcode = fetches ? uet::Opcode::kFetchingAtomic : uet::Opcode::kAtomic,
      .atomic = {atomic->op, atomic->type, compare, result},
      .label = {message.context, FI_ATOMIC | (fetches ? FI_READ : FI_WRITE)}};
  const size_t unit = SizeOf(atomic->type);
  // A read has no operands, and may have no list of them.
  const size_t pieces = message.msg_iov != nullptr ? message.iov_count : 0;
  if (!ToSegments(message.msg_iov, pieces, operation.local, unit) || message.rma_iov_count != 1 ||
      message.rma_iov->count < operation.local.size() / unit) {
    return -FI_EINVAL;
  }
  if (fetches && operation.local.size() > unit) return -FI_EMSGSIZE;
  operation.tag_or_key = message.rma_iov->key;
  operation.remote_address = message.rma_iov->addr;
  return FiEndpoint::Of(ep).Transmit(operation, message.addr, message.data, flags);
}

// What the calls that take no fi_msg_atomic have in its place.
struct Call {
  ssize_t Post(const fi_ioc* pieces, size_t count, uint64_t family = kPlain,
               const void* compare = nullptr, void* result = nullptr) const {
    const fi_rma_ioc remote{address, SIZE_MAX, key};
    return provider::Post(ep, {pieces, nullptr, count, peer, &remote, 1, type, op, context}, family,
                          compare, result, flags.value_or(FiEndpoint::Of(ep).transmit_flags()));
  }
  ssize_t PostOne(const void* start, size_t count, uint64_t family = kPlain,
                  const void* compare = nullptr, void* result = nullptr) const {
    const fi_ioc piece{const_cast<void*>(start), count};
    return Post(&piece, 1, family, compare, result);
  }

  fid_ep* ep;
  fi_addr_t peer;
  uint64_t address;
  uint64_t key;
  fi_datatype type;
  fi_op op;
  void* context;
  std::optional<uint64_t> flags;
};

template <uint64_t kFamily>
int Validate(fid_ep* /*ep*/, fi_datatype type, fi_op op, size_t* count) {
  fi_atomic_attr attributes{};
  const int error = QueryAtomic(type, op, kFamily, attributes);
  if (error == 0) *count = attributes.count;
  return error;
}

}  // namespace

int QueryAtomic(fi_datatype type, fi_op op, uint64_t flags, fi_atomic_attr& attributes) {
  if (flags == FI_TAGGED) return -FI_ENOSYS;
  if (flags != kPlain && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC) {
    return -FI_EBADFLAGS;
  }
  const std::optional<endpoint::Atomic> atomic = AtomicOf(type, op, flags);
  if (!atomic) return -FI_EOPNOTSUPP;
  attributes.size = SizeOf(atomic->type);
  // In UET, whatever fetches acts on one element.
  attributes.count = flags == kPlain ? endpoint::kLongestAtomic / attributes.size : 1;
  return 0;
}

// Each `where` is the peer, address, key, type, operation and context, as a Call has them.
fi_ops_atomic atomic_operations = {
    .size = sizeof(fi_ops_atomic),
    .write = [](fid_ep* ep, const void* start, size_t count, void* /*key*/,
                auto... where) { return Call{ep, where...}.PostOne(start, count); },
    .writev = [](fid_ep* ep, const fi_ioc* pieces, void** /*keys*/, size_t count,
                 auto... where) { return Call{ep, where...}.Post(pieces, count); },
    .writemsg = [](fid_ep* ep, const fi_msg_atomic* message,
                   uint64_t flags) { return Post(ep, *message, kPlain, nullptr, nullptr, flags); },
    .inject =
        [](fid_ep* ep, const void* start, size_t count, auto... where) {
          return Call{ep, where..., nullptr, FiEndpoint::kSilentInject}.PostOne(start, count);
        },
    .readwrite =
        [](fid_ep* ep, const void* start, size_t count, void* /*key*/, void* result,
           void* /*result_key*/, auto... where) {
          return Call{ep, where...}.PostOne(start, count, FI_FETCH_ATOMIC, nullptr, result);
        },
    .readwritev =
        [](fid_ep* ep, const fi_ioc* pieces, void** /*keys*/, size_t count, fi_ioc* results,
           void** /*result_keys*/, size_t result_count, auto... where) {
          return Call{ep, where...}.Post(pieces, count, FI_FETCH_ATOMIC, nullptr,
                                         FirstOf(results, result_count));
        },
    .readwritemsg =
        [](fid_ep* ep, const fi_msg_atomic* message, fi_ioc* results, void** /*result_keys*/,
           size_t result_count, uint64_t flags) {
          return Post(ep, *message, FI_FETCH_ATOMIC, nullptr, FirstOf(results, result_count),
                      flags);
        },
    .compwrite =
        [](fid_ep* ep, const void* start, size_t count, void* /*key*/, const void* compare,
           void* /*compare_key*/, void* result, void* /*result_key*/, auto... where) {
          return Call{ep, where...}.PostOne(start, count, FI_COMPARE_ATOMIC, compare, result);
        },
    .compwritev =
        [](fid_ep* ep, const fi_ioc* pieces, void** /*keys*/, size_t count, const fi_ioc* compares,
           void** /*compare_keys*/, size_t compare_count, fi_ioc* results, void** /*result_keys*/,
           size_t result_count, auto... where) {
          return Call{ep, where...}.Post(pieces, count, FI_COMPARE_ATOMIC,
                                         FirstOf(compares, compare_count),
                                         FirstOf(results, result_count));
        },
    .compwritemsg =
        [](fid_ep* ep, const fi_msg_atomic* message, const fi_ioc* compares,
           void** /*compare_keys*/, size_t compare_count, fi_ioc* results, void** /*result_keys*/,
           size_t result_count, uint64_t flags) {
          return Post(ep, *message, FI_COMPARE_ATOMIC, FirstOf(compares, compare_count),
                      FirstOf(results, result_count), flags);
        },
    .writevalid = Validate<kPlain>,
    .readwritevalid = Validate<FI_FETCH_ATOMIC>,
    .compwritevalid = Validate<FI_COMPARE_ATOMIC>};

}  // namespace spraynic::provider
