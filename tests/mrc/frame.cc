#include "tests/mrc/frame.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <stdexcept>
#include <string>

namespace spraynic::testing {
namespace {

using Field = Frame::Field;

// Reads or writes fields in turn, so that each layout is written down once.
class Cursor {
 public:
  Cursor(std::vector<uint8_t>& bytes, bool reading) : bytes_(bytes), reading_(reading) {}

  size_t offset() const { return bit_ / 8; }

  Cursor& operator()(Field& field, int bits) {
    uint64_t value = 0;
    for (int i = bits - 1; i >= 0; --i, ++bit_) {
      if (!reading_) {
        bytes_.resize(offset() + 1);
        bytes_.back() |= (field >> i & 1) << (7 - bit_ % 8);
      }
      value = value << 1 | (bytes_.at(offset()) >> (7 - bit_ % 8) & 1);
    }
    field = static_cast<Field>(value);
    return *this;
  }
  Cursor& Signed16(Field& field) {
    (*this)(field, 16);
    field = static_cast<int16_t>(field);
    return *this;
  }
  Cursor& Fixed(Field expected, int bits) {
    Field found = expected;
    (*this)(found, bits);
    if (found != expected)
      throw std::runtime_error("wrong field before bit " + std::to_string(bit_));
    return *this;
  }
  Cursor& Zero(int bits) { return Fixed(0, bits); }
  Cursor& Any(Field written, int bits) { return (*this)(written, bits); }
  Cursor& Raw(std::span<uint8_t> data) {
    for (uint8_t& byte : data) {
      Field field = byte;
      (*this)(field, 8);
      byte = field;
    }
    return *this;
  }

 private:
  std::vector<uint8_t>& bytes_;
  bool reading_;
  size_t bit_ = 0;
};

void Stamp(Cursor& at, Frame& f) { at(f.timestamp, 16)(f.tsr, 1).Zero(11)(f.ftype, 4); }

void Transport(Cursor& at, Frame& f) {
  at(f.opcode, 8)(f.se, 1).Zero(1)(f.pad, 2)(f.tver, 4)(f.pkey, 16).Zero(8)(f.qpn, 24);
  at(f.ar, 1).Zero(1)(f.rtx, 1)(f.ts, 1).Zero(4)(f.psn, 24);
  if (f.opcode >= kFirst && f.opcode <= kOnlyImm) {
    at(f.rqmsn, 16)(f.msn, 16);
    if (f.ts != 0) Stamp(at, f);
    at(f.va, 64)(f.rkey, 32)(f.dmalen, 32);
    if (f.opcode == kLastImm || f.opcode == kOnlyImm) at(f.immediate, 32);
  } else if (f.opcode == kAck) {
    at(f.syndrome, 8)(f.msn, 24);
  } else if (f.opcode == kSack) {
    at.Zero(9)(f.m, 2).Zero(3)(f.pr, 1).Zero(1).Signed16(f.ack_offset)(f.entropy, 32);
    at(f.spdcid, 16)(f.dpdcid, 16).Zero(8)(f.cack, 24)(f.cc_type, 4).Zero(4)(f.mpr, 8);
    at.Signed16(f.sack_offset)(f.bitmap, 64)(f.timestamp, 16).Zero(1)(f.ooo, 15);
    at(f.restore, 1)(f.penalty, 7)(f.rcvd_bytes, 24);
  } else if (f.opcode == kNack) {
    at.Zero(16)(f.reason, 8).Zero(8)(f.entropy, 32)(f.spdcid, 16)(f.dpdcid, 16);
    at.Zero(8)(f.nack_psn, 24).Fixed(2, 4).Zero(12)(f.timestamp, 16);
  } else if (f.opcode == kProbe) {
    Stamp(at.Zero(32)(f.probe_id, 16).Zero(16)(f.spdcid, 16)(f.dpdcid, 16), f);
  } else if (f.opcode == kEndpointRequest) {
    Stamp(at.Zero(14)(f.op, 2).Zero(16)(f.port_mask, 32).Zero(32), f);
  } else if (f.opcode == kEndpointResponse) {
    at.Zero(12)(f.op, 2).Zero(18).Zero(64).Zero(64).Zero(64)(f.timestamp, 16).Zero(48);
  }
}

// Everything up to the BTH, in a frame of `size` bytes. Returns where the inner IP header starts.
size_t Envelope(Cursor& at, Frame& f, bool v4, Field size) {
  const auto rest = [&](int less) { return size - static_cast<Field>(at.offset()) - less; };
  const Field inner = v4 ? 4 : 41;
  at.Any(0, 48).Any(0, 48).Fixed(v4 && f.wrap == Wrap::kNone ? 0x0800 : 0x86dd, 16);
  Field dscp = 0;
  Field ecn = 0;
  if (f.wrap != Wrap::kNone) {
    IpAddress outer_source;
    at.Fixed(6, 4)(f.dscp, 6)(f.ecn, 2).Any(0, 20);
    at.Fixed(rest(36), 16).Fixed(f.wrap == Wrap::kOuter ? inner : 43, 8).Any(64, 8);
    at.Raw(outer_source.bytes).Raw(f.usids.bytes);
  }
  if (f.wrap == Wrap::kOuterAndSrh) {
    at.Fixed(inner, 8).Fixed(2, 8).Fixed(4, 8)(f.segments_left, 8).Zero(32).Raw(f.segment.bytes);
  }
  const size_t ip = at.offset();
  at.Fixed(v4 ? 0x45 : 6, v4 ? 8 : 4);
  f.wrap == Wrap::kNone ? at(f.dscp, 6)(f.ecn, 2) : at(dscp, 6)(ecn, 2);
  if (v4) {
    at.Fixed(rest(-2), 16).Any(0, 16).Fixed(0x4000, 16).Any(64, 8).Fixed(17, 8).Any(0, 16);
  } else {
    at(f.flow_label, 20);
    at.Fixed(rest(36), 16).Fixed(17, 8).Any(64, 8);
  }
  for (IpAddress* address : {&f.source, &f.destination}) {
    if (v4) *address = IpAddress::FromV4(address->low32());
    at.Raw(std::span(address->bytes).last(v4 ? 4 : 16));
  }
  at(f.source_port, 16)(f.destination_port, 16)(f.udp_length, 16).Zero(16);
  return ip;
}

uint16_t Ipv4Checksum(const uint8_t* ip) {
  uint32_t sum = 0;
  for (int at = 0; at < 20; at += 2) sum += Load16(ip + at);
  return 0xffff - ((sum - 1) % 0xffff + 1);
}

// Of a packet from its IP header to its ICRC, which is left out.
uint32_t IcrcOf(Bytes packet, bool v4) {
  std::vector<uint8_t> masked(8 + packet.size() - 4, 0xff);
  uint8_t* ip = &masked[8];
  std::copy(packet.begin(), packet.end() - 4, ip);
  for (const int at :
       v4 ? std::vector{1, 8, 10, 11, 26, 27, 32} : std::vector{1, 2, 3, 7, 46, 47, 52}) {
    ip[at] = 0xff;
  }
  if (!v4) ip[0] |= 0x0f;
  return htole32(crc32_gzip_refl(0, masked.data(), masked.size()));
}

}  // namespace

std::vector<uint8_t> Encode(Frame frame) {
  const bool v4 = frame.source.is_v4();
  frame.pad = -frame.payload.size() & 3;
  std::vector<uint8_t> body;
  Cursor transport(body, false);
  Transport(transport, frame);
  body.insert(body.end(), frame.payload.begin(), frame.payload.end());
  body.resize(body.size() + frame.pad + 4);
  if (frame.udp_length == 0) frame.udp_length = 8 + std::ssize(body);
  if (frame.trim_to != 0) body.resize(frame.trim_to - 8);

  const int wrapper = std::array{0, 40, 64}[static_cast<int>(frame.wrap)];
  std::vector<uint8_t> bytes;
  Cursor at(bytes, false);
  const size_t ip = Envelope(at, frame, v4, 14 + wrapper + (v4 ? 20 : 40) + 8 + std::ssize(body));
  if (v4) Store16(&bytes[ip + 10], Ipv4Checksum(&bytes[ip]));
  bytes.insert(bytes.end(), body.begin(), body.end());
  if (frame.trim_to == 0) StoreRaw(&bytes[bytes.size() - 4], IcrcOf(Bytes(bytes).subspan(ip), v4));
  return bytes;
}

Frame Decode(const std::vector<uint8_t>& bytes) {
  Frame frame;
  bool v4 = bytes.at(14) >> 4 == 4;
  if (!v4 && bytes.at(20) != 17) {
    frame.wrap = bytes[20] == 43 ? Wrap::kOuterAndSrh : Wrap::kOuter;
    v4 = bytes.at(frame.wrap == Wrap::kOuter ? 20 : 54) == 4;
  }
  std::vector<uint8_t> copy = bytes;
  Cursor at(copy, true);
  const Bytes packet = Bytes(bytes).subspan(Envelope(at, frame, v4, std::ssize(bytes)));
  const auto udp_length = static_cast<Field>(bytes.size() - at.offset() + 8);
  Transport(at, frame);
  frame.payload.resize(bytes.size() - at.offset() - frame.pad - 4);
  at.Raw(frame.payload).Zero(8 * frame.pad);
  if (udp_length % 4 != 0 || (frame.udp_length != udp_length && frame.opcode != kNack)) {
    throw std::runtime_error("wrong UDP length");
  }
  if (v4 && Ipv4Checksum(packet.data()) != 0) throw std::runtime_error("wrong IPv4 checksum");
  if (LoadRaw<uint32_t>(&bytes[at.offset()]) != IcrcOf(packet, v4)) {
    throw std::runtime_error("wrong ICRC");
  }
  return frame;
}

}  // namespace spraynic::testing
