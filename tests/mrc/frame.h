// The peer's own MRC codec. It follows the specification's field tables bit by bit and shares no
// code with lib/wire, so that a mistake there cannot cancel out.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lib/wire/address.h"

namespace spraynic::testing {

// clang-format off
enum Op : int64_t {
  kFirst = 0xc6, kMiddle, kLast, kLastImm, kOnly, kOnlyImm, kAck = 0xd1,
  kEndpointRequest = 0xd8, kEndpointResponse, kSack = 0xdc, kNack, kProbe,
};
// clang-format on

enum class Wrap : uint8_t { kNone, kOuter, kOuterAndSrh };

// Every field of every header, under the specification's names. The opcode says which are in use.
struct Frame {
  using Field = int64_t;

  Frame With(Field Frame::* field, Field value) const {
    Frame changed = *this;
    changed.*field = value;
    return changed;
  }
  Frame WithAr() const { return With(&Frame::ar, 1); }

  // What an answer must echo.
  Field ev() const { return (flow_label & 0xffff) << 16 | source_port; }

  Field opcode = 0, psn = 0, qpn = 0, se = 0, pad = 0, tver = 0, pkey = 0xffff;
  Field ar = 0, rtx = 0, ts = 0;
  Field rqmsn = 0, msn = 0, va = 0, rkey = 0, dmalen = 0, immediate = 0, syndrome = 0;
  Field timestamp = 0, tsr = 0, ftype = 0;
  Field m = 0, pr = 0, ack_offset = 0, entropy = 0, spdcid = 0, dpdcid = 0, cack = 0, cc_type = 0;
  Field mpr = 0, sack_offset = 0, bitmap = 0, ooo = 0, restore = 0, penalty = 0, rcvd_bytes = 0;
  Field reason = 0, nack_psn = 0, probe_id = 0, op = 0, port_mask = 0;
  std::vector<uint8_t> payload;

  Wrap wrap = Wrap::kNone;
  IpAddress source, destination, usids, segment;
  Field dscp = 0, ecn = 0;  // Of the outermost header.
  Field flow_label = 0, segments_left = 0, source_port = 0, destination_port = 0;
  Field udp_length = 0;  // 0 to send the true one.
  Field trim_to = 0;     // If not 0, the frame ends this many bytes into UDP.
  Field port = 0, time = 0;
};

std::vector<uint8_t> Encode(Frame frame);

// Throws unless lengths, checksums and the ICRC are right and every reserved bit is 0.
Frame Decode(const std::vector<uint8_t>& bytes);

}  // namespace spraynic::testing
