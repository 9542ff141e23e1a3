#include "apps/spraynic/uet_fields.h"

#include <array>
#include <optional>
#include <span>
#include <string>

#include "absl/strings/ascii.h"
#include "lib/wire/crc32c.h"
#include "lib/wire/uet_packet.h"
#include "lib/wire/uet_tss.h"

namespace spraynic::uet {
namespace {

constexpr size_t kRendezvousSize = 24;
constexpr uint32_t kLengthMask = 0x3fff;

// clang-format off
constexpr const char* kNextHeaders[] = {
    "none", "small_request", "medium_request", "request", "response", "data_response",
    "small_data_response"};
constexpr const char* kResponses[] = {
    "default_response", "response", "response_w_data", "no_response"};
constexpr const char* kLists[] = {"expected", "overflow"};
constexpr const char* kCcTypes[] = {"nscc", "credit"};
constexpr const char* kAtomicOps[] = {
    "min", "max", "sum", "diff", "prod", "lor", "land", "bor", "band", "lxor", "bxor", "read",
    "write", "cswap", "cswap_ne", "cswap_le", "cswap_lt", "cswap_ge", "cswap_gt", "mswap", "inval"};
constexpr const char* kAtomicTypes[] = {
    "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "int128", "uint128",
    "float", "double", "float_complex", "double_complex", "long_double", "long_double_complex",
    "bfloat16", "float16"};
// clang-format on

std::string NameIn(std::span<const char* const> names, size_t value) {
  return NameOr(value < names.size() ? names[value] : nullptr, value);
}

template <typename Enum>
std::string Named(Enum value) {
  return absl::AsciiStrToLower(NameOr(NameOf(value), value));
}

void AddTss(const TssHeader& header, Fields& fields) {
  fields["opcode"] = Named(Type::kTss);
  fields["tss_key"] = header.key_number;
  fields["tss_domain"] = header.domain;
  if (header.source) fields["tss_source"] = *header.source;
  fields["tss_epoch"] = header.epoch;
  fields["tss_counter"] = header.counter;
}

void AddCreditTarget(uint32_t word, Fields& fields) {
  fields["ccc_id"] = word >> 24;
  fields["credit_target"] = word & 0xffffff;
}

void AddPdcIds(const Pds& pds, Fields& fields) {
  fields["source_pdc"] = pds.source_id;
  if (pds.is_syn()) {
    fields["start_psn"] = pds.start_psn();
  } else {
    fields["destination_pdc"] = pds.destination_id;
  }
}

void AddControl(const Pds& pds, Fields& fields) {
  fields["opcode"] = fields["control"] = Named(pds.control());
  fields["rod"] = pds.Has(flag::kIsRod);
  switch (pds.control()) {
    case Control::kAckRequest:
      fields["message_id"] = pds.payload & 0xffff;
      return;
    case Control::kClearCommand:
    case Control::kClearRequest:
      fields["clear_psn"] = pds.payload;
      return;
    case Control::kProbe:
      fields["probe_id"] = pds.word;
      fields["bitmap_psn"] = pds.payload;
      return;
    case Control::kCredit:
      fields["credit"] = pds.payload >> 8;
      return;
    case Control::kCreditRequest:
      return AddCreditTarget(pds.payload, fields);
    default:
      fields["control_payload"] = pds.payload;
  }
}

void AddAck(const Packet& packet, Fields& fields) {
  const Pds& pds = packet.pds;
  fields["answers_probe"] = pds.Has(flag::kAnswersProbe);
  fields["please_close"] = pds.Has(flag::kPleaseClose);
  fields["please_clear"] = pds.Has(flag::kPleaseClear);
  if (pds.Has(flag::kAnswersProbe)) {
    fields["probe_id"] = pds.word;
  } else {
    fields["ack_psn"] = pds.offset_psn();
  }
  if (pds.type == Type::kAck) return;
  const AckState state = packet.ack_state();
  if (pds.type == Type::kAckCc) {
    fields["cc_type"] = NameIn(kCcTypes, packet.start[Pds::kBasicSize] >> 4);
  }
  fields["mpr"] = state.mpr;
  fields["bitmap_offset"] = state.bitmap_offset;
  fields["bitmap"] = Hex64(state.bitmap);
  if (state.kind == AckState::kNscc) {
    fields["service_time"] = state.service_time;
    fields["restore_window"] = state.restore;
    fields["window_penalty"] = state.penalty;
    fields["received_units"] = state.units;
  }
  if (state.kind == AckState::kCredit) fields["credit"] = state.units;
  if (state.kind != AckState::kUnknown) fields["out_of_order"] = state.out_of_order;
}

void AddNack(const Pds& pds, Fields& fields) {
  fields["about_rudi"] = pds.Has(flag::kAboutRudi);
  fields["reason"] = Named(pds.nack_code());
  fields["vendor_code"] = pds.word & 0xff;
  fields["nack_payload"] = pds.payload;
}

void AddPds(const Packet& packet, Fields& fields) {
  const Pds& pds = packet.pds;
  const bool control = pds.type == Type::kControl;
  fields["opcode"] = fields["pds_type"] = Named(pds.type);
  if (!control) fields["next_header"] = NameIn(kNextHeaders, pds.subtype);
  if (pds.type == Type::kUud) return;
  fields["psn"] = pds.psn;
  fields["retransmission"] = pds.Has(flag::kRetransmission);
  if (pds.is_request() || control) {
    fields["ack_request"] = pds.Has(flag::kAckRequest);
    fields["syn"] = pds.is_syn();
  } else if (pds.type != Type::kRudiRequest) {
    fields["marked"] = pds.Has(flag::kMarked);
  }
  if (pds.size() >= Pds::kBasicSize) AddPdcIds(pds, fields);
  if (pds.is_request()) fields["clear_psn"] = pds.offset_psn();
  if (pds.has_credit_target()) AddCreditTarget(pds.payload, fields);
  if (control) AddControl(pds, fields);
  if (pds.is_ack()) AddAck(packet, fields);
  if (pds.is_nack()) AddNack(pds, fields);
}

// The 12 bytes that all three sizes of request begin with, but for their bytes 2 and 3.
void AddRequestStart(const uint8_t* at, Fields& fields) {
  constexpr std::pair<const char*, uint8_t> kFlags[] = {
      {"delivery_complete", Request::kDeliveryComplete},
      {"initiator_error", Request::kInitiatorError},
      {"relative", Request::kRelative},
      {"last", Request::kLast},
      {"first", Request::kFirst}};
  fields["opcode"] = Named(Request::OpcodeAt(at));
  for (const auto& [name, bit] : kFlags) fields[name] = (at[1] & bit) != 0;
  fields["generation"] = at[4];
  fields["job"] = Load32(at + 4) & 0xffffff;
  fields["pid"] = Load16(at + 8) & 0xfff;
  fields["resource_index"] = Load16(at + 10) & 0xfff;
}

void AddStandardRequest(const uint8_t* at, Fields& fields) {
  Request request;
  Request::Part part;
  request.Read(at);
  Request::ReadPart(at, part);
  fields["message_id"] = request.message_id;
  fields["buffer_offset"] = Hex64(request.buffer_offset);
  fields["initiator"] = request.initiator;
  fields["match_bits"] = Hex64(request.match_bits);
  if ((part.flags & Request::kFirst) == 0) {
    fields["part_length"] = part.size;
    fields["message_offset"] = part.offset;
  } else if (request.Has(Request::kHeaderData)) {
    fields["header_data"] = Hex64(request.header_data);
  }
  fields["message_length"] = request.length;
}

void AddOptimizedRequest(const uint8_t* at, bool medium, Fields& fields) {
  fields["message_length"] = Load16(at + 2) & kLengthMask;
  const bool header_data = medium && (at[1] & Request::kHeaderData) != 0;
  fields[header_data ? "header_data" : "buffer_offset"] = Hex64(Load64(at + 12));
  if (!medium) return;
  fields["initiator"] = Load32(at + 20);
  fields["match_bits"] = Hex64(Load64(at + 24));
}

// Returns its size, or 0 if `rest` is too short for it.
size_t AddExtension(Opcode opcode, Bytes rest, Fields& fields) {
  const bool atomic = IsAtomic(opcode) || opcode == Opcode::kTaggedAtomic ||
                      opcode == Opcode::kTaggedFetchingAtomic;
  if (atomic && rest.size() >= Request::kAtomicSize) {
    fields["atomic_op"] = NameIn(kAtomicOps, rest[0]);
    fields["atomic_type"] = NameIn(kAtomicTypes, rest[1]);
    return Request::kAtomicSize;
  }
  const bool rendezvous =
      opcode == Opcode::kRendezvousSend || opcode == Opcode::kRendezvousTaggedSend;
  if (!rendezvous || rest.size() < kRendezvousSize) return 0;
  fields["eager_length"] = Load32(rest.data());
  fields["read_generation"] = rest[4];
  fields["read_pid"] = Load32(&rest[4]) >> Request::kIndexBits & 0xfff;
  fields["read_resource_index"] = Load32(&rest[4]) & 0xfff;
  fields["read_offset"] = Hex64(Load64(&rest[8]));
  fields["read_key"] = Hex64(Load64(&rest[16]));
  return kRendezvousSize;
}

void AddResponse(const Packet& packet, Fields& fields) {
  const uint8_t* at = packet.ses;
  Response response;
  response.Read(at, packet.next() == Next::kDataResponse);
  fields["list"] = NameIn(kLists, at[0] >> 6);
  fields["response"] = NameIn(kResponses, at[0] & 0x3f);
  if (!packet.pds.is_ack()) fields["opcode"] = NameIn(kResponses, at[0] & 0x3f);
  fields["return_code"] = Named(response.code);
  fields["job"] = response.job;
  if (packet.next() == Next::kSmallDataResponse) {
    fields["part_length"] = Load16(at + 2) & kLengthMask;
    fields["request_psn"] = Load32(at + 8);
    return;
  }
  fields["message_id"] = response.message_id;
  fields["modified_length"] = response.modified_length;
  if (packet.next() == Next::kResponse) {
    fields["generation"] = response.generation;
  } else {
    fields["response_message_id"] = Load16(at + 2);
    fields["part_length"] = response.payload_length;
    fields["message_offset"] = response.offset;
  }
}

// Returns the size of the payload.
size_t AddSes(const Packet& packet, Fields& fields) {
  const Next next = packet.next();
  if (next >= Next::kResponse) AddResponse(packet, fields);
  if (next >= Next::kResponse || next == Next::kNone) return packet.payload.size();
  AddRequestStart(packet.ses, fields);
  Bytes rest = packet.payload;
  if (next == Next::kRequest) {
    AddStandardRequest(packet.ses, fields);
    rest = {packet.ses + Request::kSize, rest.data() + rest.size()};
  } else {
    AddOptimizedRequest(packet.ses, next == Next::kMediumRequest, fields);
  }
  return rest.size() - AddExtension(Request::OpcodeAt(packet.ses), rest, fields);
}

// Trimming may have left the PDS header alone, or not even that.
ParseResult AddBody(Bytes body, bool trimmed, Fields& fields) {
  Packet packet;
  const bool whole = ParseBody(body, packet) == ParseResult::kOk;
  if (!whole && !trimmed) return ParseResult::kMalformed;
  if (whole || ParsePds(body, packet) == ParseResult::kOk) AddPds(packet, fields);
  if (!whole) return ParseResult::kOk;
  const size_t payload_size = AddSes(packet, fields);
  if (!trimmed && packet.next() != Next::kNone) fields["payload_length"] = payload_size;
  return ParseResult::kOk;
}

ParseResult AddEncrypted(const Envelope& envelope, tss::Observer* observer, Fields& fields) {
  const std::optional<TssHeader> header = TssHeader::Read(envelope.udp_payload);
  if (!header) return ParseResult::kMalformed;
  AddTss(*header, fields);
  if (observer == nullptr) return ParseResult::kOk;
  const std::optional<Bytes> body = observer->Open(envelope);
  fields["authentic"] = body.has_value();
  return body ? AddBody(*body, false, fields) : ParseResult::kOk;
}

}  // namespace

ParseResult AddFields(const Envelope& envelope, tss::Observer* observer, Fields& fields) {
  const Bytes bytes = envelope.udp_payload;
  const bool trimmed = DscpPlan().IsTrimmed(DscpOf(envelope.traffic_class));
  if (!trimmed && (envelope.cut_short || bytes.size() < kCrc32cSize)) {
    return ParseResult::kMalformed;
  }
  fields["protocol"] = "uet";
  fields["trimmed"] = trimmed;
  if (TssHeader::Starts(bytes)) return AddEncrypted(envelope, trimmed ? nullptr : observer, fields);
  if (trimmed) return AddBody(bytes, true, fields);
  fields["crc_ok"] = CheckedBody(envelope).has_value();
  return AddBody(bytes.first(bytes.size() - kCrc32cSize), false, fields);
}

}  // namespace spraynic::uet
