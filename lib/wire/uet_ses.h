// The headers of UET's semantics sublayer.
#pragma once

#include <array>
#include <cstdint>

#include "lib/base/bytes.h"

namespace spraynic::uet {

enum class Opcode : uint8_t {
  kNoOp,
  kWrite,
  kRead,
  kAtomic,
  kFetchingAtomic,
  kSend,
  kRendezvousSend,
  kDatagramSend,
  kDeferrableSend,
  kTaggedSend,
  kRendezvousTaggedSend,
  kDeferrableTaggedSend,
  kReadyToRestart,
  kTaggedAtomic,
  kTaggedFetchingAtomic,
  kMessageError,
};

constexpr bool IsAtomic(Opcode opcode) {
  return opcode == Opcode::kAtomic || opcode == Opcode::kFetchingAtomic;
}
constexpr bool IsDeferrable(Opcode opcode) {
  return opcode == Opcode::kDeferrableSend || opcode == Opcode::kDeferrableTaggedSend;
}
// Whether the message's length is that of data which its packets carry.
constexpr bool CarriesData(Opcode opcode) {
  return opcode != Opcode::kRead && opcode != Opcode::kReadyToRestart;
}

enum class ReturnCode : uint8_t {
  kNull,
  kOk,
  kBadGeneration,
  kDisabled,
  kDisabledGeneration,
  kNoMatch,
  kUnsupportedOperation,
  kUnsupportedSize,
  kHostFailure = 0x0e,
  kAtomicUnsupportedOperation,
  kAtomicUnsupportedType,
  kAtomicUnsupportedSize,
  kAtomicUnaligned,
  kPermissionViolation = 0x17,
  kOperationViolation,
  kBadIndex,
  kBadPid,
  kBadJob,
  kBadKey,
  kBadAddress,
  kCancelled,
  kUndeliverable,
  kTooLong = 0x22,
  kInitiatorError,
  kDropped,
};

enum class AtomicOp : uint8_t {
  kMin,
  kMax,
  kSum,
  kDifference,
  kProduct,
  kLogicalOr,
  kLogicalAnd,
  kBitOr,
  kBitAnd,
  kLogicalXor,
  kBitXor,
  kRead,
  kWrite,
  kSwapIfEqual,
  kSwapIfNotEqual,
  kSwapIfLessOrEqual,
  kSwapIfLess,
  kSwapIfGreaterOrEqual,
  kSwapIfGreater,
  kMaskedSwap,
};

// These carry two 16-byte operands, the value to compare (or the mask) and the one to store.
constexpr bool IsSwap(AtomicOp op) {
  return op >= AtomicOp::kSwapIfEqual && op <= AtomicOp::kMaskedSwap;
}
inline constexpr uint32_t kSwapOperandSize = 16;

enum class AtomicType : uint8_t {
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kInt128,
  kUint128,
  kFloat,
  kDouble,
  kFloatComplex,
  kDoubleComplex,
  kLongDouble,
  kLongDoubleComplex,
  kBfloat16,
  kFloat16,
};

// 0 for a type with no meaning.
constexpr uint32_t SizeOf(AtomicType type) {
  constexpr std::array<uint8_t, 18> kSizes = {1,  1, 2, 2, 4,  4,  8,  8, 16,
                                              16, 4, 8, 8, 16, 16, 32, 2, 2};
  return static_cast<size_t>(type) < kSizes.size() ? kSizes[static_cast<size_t>(type)] : 0;
}

// A memory key with this bit names a region that RUDI may reach.
inline constexpr uint64_t kIdempotentKey = uint64_t{1} << 63;

// The standard request header, and the extension that an atomic adds to it.
struct Request {
  static constexpr size_t kSize = 44, kAtomicSize = 4, kOffsetField = 36;
  static constexpr uint8_t kDeliveryComplete = 0x20, kInitiatorError = 0x10, kRelative = 0x08,
                           kHeaderData = 0x04, kLast = 0x02, kFirst = 0x01;
  static constexpr int kIndexBits = 12;

  // What differs among the packets of a message.
  struct Part {
    uint8_t flags = 0;  // kFirst, kLast and kInitiatorError.
    uint32_t offset = 0;
    uint32_t size = 0;  // Of its payload, or of what it asks to read.
  };

  static constexpr size_t SizeFor(Opcode opcode) {
    return IsAtomic(opcode) ? kSize + kAtomicSize : kSize;
  }
  bool Has(uint8_t bits) const { return (flags & bits) != 0; }

  // The size of a first packet is left 0: the wire does not hold it.
  static void ReadPart(const uint8_t* at, Part& part) {
    part.flags = at[1] & (kFirst | kLast | kInitiatorError);
    const uint64_t place = (at[1] & kFirst) != 0 ? 0 : Load64(at + 32);
    part.offset = place;
    part.size = place >> 32 & 0x3fff;
  }
  static Opcode OpcodeAt(const uint8_t* at) { return static_cast<Opcode>(at[0] & 0x3f); }
  static uint16_t MessageIdAt(const uint8_t* at) { return Load16(at + 2); }

  // Whether it has none of the flags of a Part.
  static bool IsMiddle(const uint8_t* at) {
    return (at[1] & (kFirst | kLast | kInitiatorError)) == 0;
  }
  // Whether it is the only packet of its message, and has not been spoiled.
  static bool IsWhole(const uint8_t* at) {
    return (at[1] & (kFirst | kLast | kInitiatorError)) == (kFirst | kLast);
  }
  static bool IsWholeWriteWithoutHeaderData(const uint8_t* at) {
    return OpcodeAt(at) == Opcode::kWrite && IsWhole(at) && (at[1] & kHeaderData) == 0;
  }

  void Read(const uint8_t* at) {
    opcode = OpcodeAt(at);
    flags = at[1] & (kDeliveryComplete | kRelative | kHeaderData);
    message_id = MessageIdAt(at);
    generation = at[4];
    job = Load32(at + 4) & 0xffffff;
    target = (Load16(at + 8) & 0xfff) << kIndexBits | (Load16(at + 10) & 0xfff);
    buffer_offset = Load64(at + 12);
    initiator = Load32(at + 20);
    match_bits = Load64(at + 24);
    header_data = (at[1] & kFirst) != 0 ? Load64(at + 32) : 0;
    length = Load32(at + 40);
    atomic_op = IsAtomic(opcode) ? AtomicOp{at[kSize]} : AtomicOp{};
    atomic_type = IsAtomic(opcode) ? AtomicType{at[kSize + 1]} : AtomicType{};
  }

  // Writes SizeFor(opcode) bytes.
  void Write(uint8_t* at, const Part& part) const {
    const bool first = (part.flags & kFirst) != 0;
    const uint32_t all_flags = (first ? flags : flags & ~kHeaderData) | part.flags;
    const uint32_t word =
        uint32_t{static_cast<uint8_t>(opcode)} << 24 | all_flags << 16 | message_id;
    Store64(at, uint64_t{word} << 32 | uint32_t{generation} << 24 | job);
    Store32(at + 8, target >> kIndexBits << 16 | (target & 0xfff));
    Store64(at + 12, buffer_offset);
    Store32(at + 20, initiator);
    Store64(at + 24, match_bits);
    Store64(at + 32, first ? header_data : uint64_t{part.size} << 32 | part.offset);
    Store32(at + 40, length);
    if (IsAtomic(opcode)) {
      Store32(at + kSize, uint32_t{static_cast<uint8_t>(atomic_op)} << 24 |
                              uint32_t{static_cast<uint8_t>(atomic_type)} << 16);
    }
  }

  // Over the header of a message that differs in no more than these three fields.
  void WriteIdAndPlace(uint8_t* at) const {
    Store16(at + 2, message_id);
    Store64(at + 12, buffer_offset);
    Store64(at + 24, match_bits);
  }

  uint64_t buffer_offset = 0;  // In a deferrable send, the initiator's token and then the target's.
  uint64_t match_bits = 0;  // A tag or a memory key. In a kReadyToRestart, the sender's token and
                            // then the receiver's.
  uint64_t header_data = 0;
  uint32_t length = 0;
  uint32_t job = 0;
  uint32_t target = 0;  // PIDonFEP, and then the resource index.
  uint32_t initiator = 0;
  uint16_t message_id = 0;
  Opcode opcode = Opcode::kNoOp;
  uint8_t flags = 0;  // kDeliveryComplete, kRelative and kHeaderData.
  uint8_t generation = 0;
  AtomicOp atomic_op{};
  AtomicType atomic_type{};
};

// A response, with or without data.
struct Response {
  static constexpr size_t kSize = 12, kSizeWithData = 20, kOffsetField = 16;
  enum Kind : uint8_t { kDefault, kPlain, kWithData, kNone };

  size_t size() const { return kind == kWithData ? kSizeWithData : kSize; }

  void Read(const uint8_t* at, bool with_data) {
    overflow = at[0] >> 6 == 1;
    const uint8_t opcode = at[0] & 0x3f;
    kind = with_data ? kWithData : opcode < kWithData ? Kind{opcode} : kNone;
    code = static_cast<ReturnCode>(at[1] & 0x3f);
    message_id = Load16(at + (with_data ? 8 : 2));
    generation = at[4];
    job = Load32(at + 4) & 0xffffff;
    modified_length = Load32(at + (with_data ? 12 : 8));
    payload_length = with_data ? Load16(at + 10) & 0x3fff : 0;
    offset = with_data ? Load32(at + kOffsetField) : 0;
  }

  void Write(uint8_t* at) const {
    const uint32_t word = uint32_t{overflow} << 30 | uint32_t{kind} << 24 |
                          uint32_t{static_cast<uint8_t>(code)} << 16 | message_id;
    Store64(at, uint64_t{word} << 32 | uint32_t{generation} << 24 | job);
    if (kind != kWithData) return Store32(at + 8, modified_length);
    Store64(at + 8, uint64_t{uint32_t{message_id} << 16 | payload_length} << 32 | modified_length);
    Store32(at + kOffsetField, offset);
  }

  Kind kind = kNone;
  ReturnCode code = ReturnCode::kOk;
  bool overflow = false;  // The message was unexpected.
  uint8_t generation = 0;
  uint16_t message_id = 0;
  uint16_t payload_length = 0;
  uint32_t job = 0;
  uint32_t modified_length = 0;  // How much of the message the target took.
  uint32_t offset = 0;
};

// Each is null for a value with no meaning.
const char* NameOf(Opcode opcode);
const char* NameOf(ReturnCode code);

}  // namespace spraynic::uet
