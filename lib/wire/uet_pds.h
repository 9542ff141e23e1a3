// The headers of UET's packet delivery sublayer.
#pragma once

#include <array>
#include <cstdint>

#include "lib/base/bytes.h"

namespace spraynic::uet {

enum class Type : uint8_t {
  kTss = 1,
  kRud,
  kRod,
  kRudiRequest,
  kRudiResponse,
  kUud,
  kAck,
  kAckCc,
  kAckCcx,
  kNack,
  kControl,
  kNackCcx,
  kRudCc,
  kRodCc,
};

// Which SES header follows.
enum class Next : uint8_t {
  kNone,
  kSmallRequest,
  kMediumRequest,
  kRequest,
  kResponse,
  kDataResponse,
  kSmallDataResponse,
};

enum class Control : uint8_t {
  kNoop,
  kAckRequest,
  kClearCommand,
  kClearRequest,
  kCloseCommand,
  kCloseRequest,
  kProbe,
  kCredit,
  kCreditRequest,
  kNegotiation,
};

namespace flag {
inline constexpr uint8_t kRetransmission = 0x10;  // A reply echoes it.
// Of requests and control packets.
inline constexpr uint8_t kIsRod = 0x20, kAckRequest = 0x08, kSyn = 0x04;
// Of replies.
inline constexpr uint8_t kMarked = 0x20;
inline constexpr uint8_t kAnswersProbe = 0x08, kPleaseClose = 0x04, kPleaseClear = 0x02;  // ACK.
inline constexpr uint8_t kAboutRudi = 0x08;                                               // NACK.
}  // namespace flag

enum class NackCode : uint8_t {
  kTrimmed = 0x01,
  kTrimmedLastHop,
  kTrimmedAck,
  kNoPdc,
  kNoCcc,
  kNoBitmap,
  kNoPacketBuffer,
  kNoRoomForResponse,
  kNoMessageState,
  kNoResource,
  kOutOfWindow,
  kRodOutOfOrder = 0x0d,
  kInvalidPdc,
  kHeaderMismatch,
  kClosing,
  kClosingInError,
  kNotReceived,
  kResponseGone,
  kAckWithData,
  kInvalidSyn,
  kModeMismatch,
  kNewStartPsn,
  kStillProcessing,
  kUnexpectedEvent,
  kInferredLoss,
  kExperimental = 0xfd,
  kExperimentalError,
  kExperimentalFatal,
};

inline constexpr uint32_t kPsnsPerMpr = 128;
inline constexpr uint32_t kByteCountUnit = 256;  // Of received bytes and of credit.

// The fields that all types keep in the same places. Shorter types end early.
struct Pds {
  static constexpr size_t kBasicSize = 12;
  static constexpr uint16_t kPsnOffsetMask = 0xfff;

  static constexpr std::array<uint8_t, 32> kSizeByType = {0,  0,  12, 12, 8,  8,  4, 12,
                                                          32, 40, 16, 16, 32, 16, 16};

  // 0 for a type that is not a PDS header. An ACK's congestion state counts as part of it.
  static constexpr size_t SizeOf(Type type) { return kSizeByType[static_cast<size_t>(type)]; }

  size_t size() const { return SizeOf(type); }
  bool Has(uint8_t bits) const { return (flags & bits) != 0; }
  Next next() const { return static_cast<Next>(subtype); }
  Control control() const { return static_cast<Control>(subtype); }
  NackCode nack_code() const { return static_cast<NackCode>(word >> 8); }
  // A request's CLEAR_PSN, or the packet that an ACK answers.
  uint32_t offset_psn() const { return psn + static_cast<int16_t>(word); }
  uint32_t start_psn() const { return psn - (destination_id & kPsnOffsetMask); }

  bool is_rod() const { return type == Type::kRod || type == Type::kRodCc; }
  bool has_credit_target() const { return type == Type::kRudCc || type == Type::kRodCc; }
  bool is_request() const {
    return type == Type::kRud || type == Type::kRod || has_credit_target();
  }
  bool is_ack() const { return type >= Type::kAck && type <= Type::kAckCcx; }
  bool is_nack() const { return type == Type::kNack || type == Type::kNackCcx; }
  bool is_syn() const { return (is_request() || type == Type::kControl) && Has(flag::kSyn); }

  // Of a request.
  static uint32_t PsnAt(const uint8_t* at) { return Load32(at + 4); }
  static uint32_t ClearPsnAt(const uint8_t* at) {
    return PsnAt(at) + static_cast<int16_t>(Load16(at + 2));
  }
  static bool AsksForAck(const uint8_t* at) { return (at[1] & flag::kAckRequest) != 0; }

  // `at` holds size() bytes of the type that its first byte gives.
  void Read(const uint8_t* at) {
    const uint32_t start = Load32(at);
    const size_t length = SizeOf(static_cast<Type>(start >> 27));
    const uint32_t ids = length > 8 ? Load32(at + 8) : 0;
    psn = length > 4 ? Load32(at + 4) : 0;
    payload = length > kBasicSize ? Load32(at + kBasicSize) : 0;
    type = static_cast<Type>(start >> 27);
    subtype = start >> 23 & 0xf;
    flags = start >> 16 & 0x7f;
    word = start;
    source_id = ids >> 16;
    destination_id = ids;
  }

  // The same for a request of this type and PDC.
  void ReadAlike(const uint8_t* at) {
    const uint64_t start = Load64(at);
    if (has_credit_target()) payload = Load32(at + kBasicSize);
    flags = start >> 48 & 0x7f;
    word = start >> 32;
    psn = start;
  }

  // Writes 16 bytes, so whatever follows a shorter header is written after it.
  void Write(uint8_t* at) const {
    WriteBasic(at);
    Store32(at + kBasicSize, payload);
  }
  void WriteBasic(uint8_t* at) const {
    const uint32_t prologue = uint32_t{static_cast<uint8_t>(type)} << 11 | subtype << 7 | flags;
    Store64(at, uint64_t{prologue << 16 | word} << 32 | psn);
    Store32(at + 8, uint32_t{source_id} << 16 | destination_id);
  }
  // Over a copy of this request's header: makes it that of the packet `distance` later, with the
  // same CLEAR_PSN and start PSN.
  void WriteLater(uint8_t* at, uint32_t distance) const {
    Store16(at + 2, word - distance);
    Store32(at + 4, psn + distance);
    if (Has(flag::kSyn)) Store16(at + 10, destination_id + distance);
  }

  Type type{};
  uint8_t subtype = 0;  // A Next, or in a control packet a Control.
  uint8_t flags = 0;
  uint16_t word = 0;  // A signed PSN offset, a NACK's two codes, or a probe's opaque value.
  uint32_t psn = 0;   // In an ACK, the cumulative one. For RUDI, the packet ID.
  uint16_t source_id = 0;
  uint16_t destination_id = 0;  // With kSyn, the distance from the start PSN.
  uint32_t payload = 0;         // Of a NACK or control packet; or a ccc_id and credit target.
};

// What an ACK_CC has after the first 12 bytes. Of an ACK_CCX, only the SACK fields are understood.
struct AckState {
  enum Kind : uint8_t { kNscc, kCredit, kUnknown };
  static constexpr uint16_t kNotCounted = 0xffff;

  static AckState Read(const uint8_t* pds, Type type) {
    const uint8_t* at = pds + Pds::kBasicSize;
    const uint8_t cc_type = at[0] >> 4;
    AckState state{.kind = type == Type::kAckCc && cc_type < kUnknown ? Kind{cc_type} : kUnknown,
                   .mpr = at[1],
                   .bitmap_offset = static_cast<int16_t>(Load16(at + 2)),
                   .bitmap = Load64(at + 4)};
    const uint64_t cc = Load64(at + 12);
    if (state.kind != kUnknown) state.out_of_order = cc;
    if (state.kind == kCredit) state.units = cc >> 40;
    if (state.kind == kNscc) {
      state.service_time = cc >> 48;
      state.restore = (cc >> 47 & 1) != 0;
      state.penalty = cc >> 40 & 0x7f;
      state.units = cc >> 16 & 0xffffff;
    }
    return state;
  }

  void Write(uint8_t* pds) const {
    uint8_t* at = pds + Pds::kBasicSize;
    Store32(at, uint32_t{kind} << 28 | mpr << 16 | static_cast<uint16_t>(bitmap_offset));
    Store64(at + 4, bitmap);
    const uint64_t count = units & 0xffffff;
    const uint64_t nscc = uint64_t{service_time} << 48 | uint64_t{restore} << 47 |
                          uint64_t{penalty} << 40 | count << 16;
    Store64(at + 12, (kind == kCredit ? count << 40 : nscc) | out_of_order);
  }

  Kind kind = kUnknown;
  uint8_t mpr = 0;
  int16_t bitmap_offset = 0;
  uint64_t bitmap = 0;
  uint16_t service_time = 0;
  bool restore = false;
  uint8_t penalty = 0;
  uint32_t units = 0;  // Cumulative, in 24 bits: the bytes received, or the credit given.
  uint16_t out_of_order = kNotCounted;
};

// Each is null for a value with no meaning.
const char* NameOf(Type type);
const char* NameOf(Control control);
const char* NameOf(NackCode code);

}  // namespace spraynic::uet
