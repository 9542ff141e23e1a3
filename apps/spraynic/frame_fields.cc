#include "apps/spraynic/frame_fields.h"

#include <string>

#include "absl/strings/str_format.h"
#include "lib/wire/mrc_packet.h"

namespace spraynic {
namespace {

using Fields = nlohmann::ordered_json;

// A value that the specification reserves has no name, and is shown as a number.
template <typename Enum>
std::string NameOr(const char* name, Enum value) {
  return name != nullptr ? name : absl::StrFormat("0x%02x", static_cast<unsigned>(value));
}

std::string Hex64(uint64_t value) { return absl::StrFormat("0x%016x", value); }

std::string MacText(const uint8_t* at) {
  return absl::StrFormat("%02x:%02x:%02x:%02x:%02x:%02x", at[0], at[1], at[2], at[3], at[4], at[5]);
}

std::string Ipv6Text(const uint8_t* at) { return IpAddress::FromV6(at).ToString(); }

const char* SyndromeName(Syndrome syndrome) {
  if (IsPositive(syndrome)) return "ack";
  switch (syndrome) {
    case Syndrome::kInvalidRequest:
      return "invalid_request";
    case Syndrome::kRemoteAccessError:
      return "remote_access_error";
    case Syndrome::kRemoteOperationError:
      return "remote_operation_error";
    default:
      return nullptr;
  }
}

std::string MarkName(mrc::PathMark mark) {
  constexpr const char* kNames[] = {"none", "skip_once", "always_skip", nullptr};
  return NameOr(kNames[static_cast<size_t>(mark)], mark);
}

std::string OperationName(mrc::EndpointOp op) {
  constexpr const char* kNames[] = {"port_status", "ev_probe", nullptr, nullptr};
  return NameOr(kNames[static_cast<size_t>(op)], op);
}

void AddEthernet(Bytes frame, Fields& fields) {
  if (frame.size() < ethernet::kSize) return;
  fields["src_mac"] = MacText(&frame[ethernet::kSource]);
  fields["dst_mac"] = MacText(&frame[ethernet::kDestination]);
  fields["ethertype"] = Load16(&frame[ethernet::kType]);
}

void AddSrh(const uint8_t* header, Fields& fields) {
  fields["srh_segments_left"] = header[srh::kSegmentsLeft];
  Fields& segments = fields["srh_segments"] = Fields::array();
  const size_t room = (srh::SizeOf(header) - srh::kSegments) / srh::kSegmentSize;
  for (size_t i = 0; i < room && i <= header[srh::kLastEntry]; ++i) {
    segments.push_back(Ipv6Text(header + srh::kSegments + i * srh::kSegmentSize));
  }
}

void AddEnvelope(const Envelope& envelope, Fields& fields) {
  if (envelope.outer != nullptr) {
    fields["srv6_src"] = Ipv6Text(envelope.outer + ipv6::kSource);
    fields["srv6_dst"] = Ipv6Text(envelope.outer + ipv6::kDestination);
  }
  if (envelope.routing != nullptr) AddSrh(envelope.routing, fields);
  fields["src"] = envelope.source.ToString();
  fields["dst"] = envelope.destination.ToString();
  fields["dscp"] = DscpOf(envelope.traffic_class);
  fields["ecn"] = envelope.traffic_class & ecn::kMask;
  fields["entropy"] = envelope.entropy;
  fields["src_port"] = SourcePortIn(envelope.entropy);
  fields["dst_port"] = envelope.destination_port;
  fields["udp_length"] = envelope.udp_length;
}

void Add(const mrc::Bth& bth, Fields& fields) {
  fields["opcode"] = NameOr(mrc::OpcodeName(bth.opcode), bth.opcode);
  fields["psn"] = bth.psn;
  fields["opcode_value"] = bth.opcode;
  fields["solicited"] = bth.solicited;
  fields["pad"] = bth.pad;
  fields["pkey"] = bth.pkey;
  fields["qpn"] = bth.qpn;
  fields["ack_request"] = bth.ack_request;
  fields["retransmission"] = bth.retransmission;
}

void Add(const mrc::Timestamp& timestamp, Fields& fields) {
  if (!timestamp.present) return;
  fields["timestamp"] = timestamp.ticks;
  fields["timestamp_private_units"] = timestamp.private_units;
}

void Add(const mrc::Ack& ack, Fields& fields) {
  fields["syndrome"] = NameOr(SyndromeName(ack.syndrome), ack.syndrome);
  fields["syndrome_value"] = ack.syndrome;
  fields["msn"] = ack.msn;
}

template <typename Header>
void AddQpns(const Header& header, Fields& fields) {
  fields["requester_qpn"] = header.requester_qpn;
  fields["responder_qpn"] = header.responder_qpn;
}

void Add(const mrc::Sack& sack, Fields& fields) {
  fields["mark"] = MarkName(sack.mark);
  fields["answers_probe"] = sack.answers_probe;
  fields["ack_offset"] = sack.ack_offset;
  fields["echoed_entropy"] = sack.entropy;
  AddQpns(sack, fields);
  fields["cumulative_psn"] = sack.cumulative_psn;
  fields["cc_type"] = sack.cc_type;
  fields["mpr"] = sack.mpr;
  fields["bitmap_offset"] = sack.bitmap_offset;
  fields["bitmap"] = Hex64(sack.bitmap);
  if (sack.cc_type != 0) return;
  fields["timestamp"] = sack.timestamp;
  fields["out_of_order"] = sack.out_of_order;
  fields["restore_window"] = sack.restore_window;
  fields["window_penalty"] = sack.window_penalty;
  fields["received_units"] = sack.received_units;
}

void Add(const mrc::Nack& nack, Fields& fields) {
  fields["reason"] = NameOr(mrc::NackReasonName(nack.reason), nack.reason);
  fields["echoed_entropy"] = nack.entropy;
  AddQpns(nack, fields);
  fields["nack_psn"] = nack.psn;
  fields["timestamp"] = nack.timestamp;
}

void Add(const mrc::Probe& probe, Fields& fields) {
  fields["probe_id"] = probe.id;
  AddQpns(probe, fields);
  Add(probe.timestamp, fields);
}

void Add(const mrc::EndpointRequest& request, Fields& fields) {
  fields["operation"] = OperationName(request.op);
  fields["port_mask"] = request.port_mask;
  Add(request.timestamp, fields);
}

void Add(const mrc::EndpointResponse& response, Fields& fields) {
  fields["operation"] = OperationName(response.op);
  fields["timestamp"] = response.timestamp;
}

// Trimming may have left only part of the headers.
void AddWrite(const mrc::Packet& packet, Fields& fields) {
  const mrc::Bth& bth = packet.bth;
  if (packet.extension.size() < mrc::WriteHeader::SizeFor(bth.opcode, bth.has_timestamp)) {
    return Add(packet.WriteTimestamp(), fields);
  }
  const mrc::WriteHeader write = packet.AsWrite();
  fields["rqmsn"] = write.rqmsn;
  fields["msn"] = write.msn;
  Add(write.timestamp, fields);
  fields["address"] = Hex64(write.address);
  fields["rkey"] = write.rkey;
  fields["message_length"] = write.message_length;
  if (mrc::HasImmediate(bth.opcode)) fields["immediate"] = write.immediate;
  if (!packet.trimmed) fields["payload_length"] = packet.payload.size();
}

template <typename... Headers>
void AddWhicheverOf(const mrc::Packet& packet, Fields& fields) {
  const auto add = [&]<typename Header>(Header) {
    if (packet.bth.opcode != Header::kOpcode || packet.extension.size() < Header::kSize) return;
    Add(packet.As<Header>(), fields);
  };
  (add(Headers{}), ...);
}

}  // namespace

void AddFrameFields(Bytes frame, uint16_t udp_port, Fields& fields) {
  mrc::Packet packet;
  const ParseResult result = mrc::ParsePacket(frame, udp_port, DscpPlan{}, packet);
  fields["protocol"] = result == ParseResult::kOk          ? "mrc"
                       : result == ParseResult::kMalformed ? "malformed"
                                                           : "other";
  for (const char* name : {"opcode", "psn", "crc_ok"}) fields[name] = nullptr;
  AddEthernet(frame, fields);
  if (Envelope envelope; ParseEnvelope(frame, envelope) == ParseResult::kOk) {
    AddEnvelope(envelope, fields);
  }
  if (result != ParseResult::kOk) return;

  fields["trimmed"] = packet.trimmed;
  if (!packet.trimmed) fields["crc_ok"] = packet.IcrcMatches();
  Add(packet.bth, fields);
  if (mrc::IsWrite(packet.bth.opcode)) return AddWrite(packet, fields);
  AddWhicheverOf<mrc::Ack, mrc::Sack, mrc::Nack, mrc::Probe, mrc::EndpointRequest,
                 mrc::EndpointResponse>(packet, fields);
}

}  // namespace spraynic
