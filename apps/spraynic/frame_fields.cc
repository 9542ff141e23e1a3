#include "apps/spraynic/frame_fields.h"

#include <string>

#include "apps/spraynic/uet_fields.h"
#include "lib/neighbor/next_hops.h"
#include "lib/wire/mrc_packet.h"
#include "lib/wire/roce_packet.h"

namespace spraynic {
namespace {

std::string MacText(const uint8_t* at) { return neighbor::MacText(LoadRaw<MacAddress>(at)); }

std::string Ipv6Text(const uint8_t* at) { return IpAddress::FromV6(at).ToString(); }

const char* SyndromeName(Syndrome syndrome) {
  if (IsPositive(syndrome)) return "ack";
  if (IsNotReady(syndrome)) return "receiver_not_ready";
  switch (syndrome) {
    case Syndrome::kSequenceError:
      return "sequence_error";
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
  if (envelope.ip_only) return;
  fields["dst_port"] = envelope.destination_port;
  fields["udp_length"] = envelope.udp_length;
}

template <typename Opcode>
void AddBth(const BasicBth<Opcode>& bth, const char* opcode_name, Fields& fields) {
  fields["opcode"] = NameOr(opcode_name, bth.opcode);
  fields["psn"] = bth.psn;
  fields["opcode_value"] = bth.opcode;
  fields["solicited"] = bth.solicited;
  fields["pad"] = bth.pad;
  fields["pkey"] = bth.pkey;
  fields["qpn"] = bth.qpn;
  fields["ack_request"] = bth.ack_request;
}

void AddAeth(Syndrome syndrome, uint32_t msn, Fields& fields) {
  fields["syndrome"] = NameOr(SyndromeName(syndrome), syndrome);
  fields["syndrome_value"] = syndrome;
  fields["msn"] = msn;
}

void Add(const mrc::Timestamp& timestamp, Fields& fields) {
  if (!timestamp.present) return;
  fields["timestamp"] = timestamp.ticks;
  fields["timestamp_private_units"] = timestamp.private_units;
}

void Add(const mrc::Ack& ack, Fields& fields) { AddAeth(ack.syndrome, ack.msn, fields); }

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

ParseResult AddMrc(Bytes frame, uint16_t udp_port, Fields& fields) {
  mrc::Packet packet;
  const ParseResult result = mrc::ParsePacket(frame, udp_port, DscpPlan{}, packet);
  if (result != ParseResult::kOk) return result;
  fields["protocol"] = "mrc";
  fields["trimmed"] = packet.trimmed;
  if (!packet.trimmed) fields["crc_ok"] = packet.IcrcMatches();
  AddBth(packet.bth, mrc::OpcodeName(packet.bth.opcode), fields);
  fields["retransmission"] = packet.bth.retransmission;
  if (mrc::IsWrite(packet.bth.opcode)) {
    AddWrite(packet, fields);
  } else {
    AddWhicheverOf<mrc::Ack, mrc::Sack, mrc::Nack, mrc::Probe, mrc::EndpointRequest,
                   mrc::EndpointResponse>(packet, fields);
  }
  return result;
}

void AddExtensions(const roce::Packet& packet, Fields& fields) {
  if (packet.Has(roce::kDeth)) {
    fields["qkey"] = packet.qkey;
    fields["source_qpn"] = packet.source_qpn;
  }
  if (packet.Has(roce::kXrcEth)) fields["xrc_srq"] = packet.xrc_srq;
  if (packet.Has(roce::kReth | roce::kAtomicEth)) {
    fields["address"] = Hex64(packet.address);
    fields["rkey"] = packet.rkey;
  }
  if (packet.Has(roce::kReth)) fields["message_length"] = packet.length;
  if (packet.Has(roce::kAtomicEth)) {
    fields["swap_or_add"] = Hex64(packet.swap_or_add);
    fields["compare"] = Hex64(packet.compare);
  }
  if (packet.Has(roce::kAeth)) AddAeth(packet.syndrome, packet.msn, fields);
  if (packet.Has(roce::kAtomicAckEth)) fields["original"] = Hex64(packet.original);
  if (packet.Has(roce::kImmediate)) fields["immediate"] = packet.immediate;
  if (packet.Has(roce::kInvalidate)) fields["invalidate_rkey"] = packet.immediate;
  if (packet.Has(roce::kPayload)) fields["payload_length"] = packet.payload.size();
}

ParseResult AddRoce(Bytes frame, uint16_t udp_port, Fields& fields) {
  Envelope envelope;
  roce::Packet packet;
  ParseResult result = ParseIbEnvelope(frame, udp_port, envelope);
  if (result == ParseResult::kOk) result = roce::ParseBody(envelope, packet);
  if (result != ParseResult::kOk) return result;
  fields["protocol"] = "roce";
  fields["crc_ok"] = IcrcMatches(envelope);
  const std::string name = roce::OpcodeName(packet.bth.opcode);
  AddBth(packet.bth, name.empty() ? nullptr : name.c_str(), fields);
  AddExtensions(packet, fields);
  return result;
}

}  // namespace

void AddFrameFields(Bytes frame, const FrameReading& reading, Fields& fields) {
  fields["protocol"] = "other";
  for (const char* name : {"opcode", "psn", "crc_ok"}) fields[name] = nullptr;
  AddEthernet(frame, fields);
  Envelope envelope;
  ParseResult result = ParseEnvelope(frame, envelope);
  if (result == ParseResult::kOk) {
    AddEnvelope(envelope, fields);
    // A port that was named for MRC is MRC's, even if it is UET's by default.
    const bool is_uet =
        uet::IsUet(envelope, reading.uet_port) && envelope.destination_port != reading.udp_port;
    result = is_uet ? uet::AddFields(envelope, reading.observer, fields)
                    : AddMrc(frame, reading.udp_port, fields);
    if (result == ParseResult::kOtherProtocol) result = AddRoce(frame, reading.udp_port, fields);
  }
  if (result == ParseResult::kMalformed) fields["protocol"] = "malformed";
}

}  // namespace spraynic
