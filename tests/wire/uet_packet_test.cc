// UET's headers against bytes that were written from the specification's tables.
#include "lib/wire/uet_packet.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <tuple>
#include <vector>

#include "lib/base/random.h"
#include "lib/wire/envelope_writer.h"
#include "lib/wire/uet_tss.h"
#include "tests/support/hex.h"
#include "tests/support/seeds.h"
#include "tests/support/status.h"

namespace spraynic::uet {
namespace {

using Buffer = std::vector<uint8_t>;
using testing::Hex;
using testing::Must;

constexpr uint8_t Subtype(auto value) { return static_cast<uint8_t>(value); }

// `write` may run on past `size`, as Pds::Write does.
Buffer Written(size_t size, auto write) {
  Buffer bytes(size + 16, 0xee);
  write(bytes.data());
  bytes.resize(size);
  return bytes;
}

Buffer FrameOf(const char* from, const char* to, uint8_t ip_protocol, const Buffer& headers,
               const Buffer& payload = {}) {
  const EnvelopeWriter writer({.source = Must(IpAddress::Parse(from)),
                               .destination = Must(IpAddress::Parse(to)),
                               .udp_port = kDefaultUdpPort,
                               .trailer = TrailerKind::kCrc32c,
                               .protocol = ip_protocol});
  TxFrame frame;
  std::ranges::copy(headers, writer.Start(frame, {.entropy = 0xc001}, 0, headers.size(), payload));
  return Written(frame.size(), [&](uint8_t* at) { frame.WriteTo(at); });
}

Buffer AfterIpv4(const Buffer& frame) {
  return {frame.begin() + ethernet::kSize + ipv4::kSize, frame.end()};
}

std::optional<Packet> Parsed(const Buffer& frame) {
  Envelope envelope;
  Packet packet;
  if (ParseEnvelope(frame, envelope) != ParseResult::kOk) return std::nullopt;
  const std::optional<Bytes> body = CheckedBody(envelope);
  if (!body || ParseBody(*body, packet) != ParseResult::kOk) return std::nullopt;
  return packet;
}

TEST(Crc32c, HasTheStandardCheckValue) {
  EXPECT_EQ(~ExtendCrc32c(kCrc32cStart, Hex("313233343536373839")), 0xe3069283);
}

TEST(WorkedExample, AWriteThatOpensAPdc) {
  const Buffer headers = Written(12 + Request::kSize, [](uint8_t* at) {
    Pds{Type::kRud, Subtype(Next::kRequest), flag::kAckRequest | flag::kSyn, 0xffff, 0x12345678, 1}
        .Write(at);
    Request{.buffer_offset = 0x1000,
            .match_bits = 0xab,
            .length = 4,
            .job = 1,
            .target = 2 << Request::kIndexBits | 15,
            .initiator = 16,
            .message_id = 7,
            .opcode = Opcode::kWrite,
            .flags = Request::kRelative}
        .Write(at + 12, {.flags = Request::kFirst | Request::kLast});
  });
  const std::string body =
      "118c ffff 12345678 0001 0000  01 0b 0007 00000001 0002 000f 0000000000001000 00000010"
      "00000000000000ab 0000000000000000 00000004 deadbeef";
  for (const auto& [ip_protocol, expected] :
       {std::pair(protocol::kUdp, "c001 12b9 0048 0000" + body + "efb4290a"),
        std::pair(protocol::kUet, "c001 0000" + body + "a9da497f")}) {
    const Buffer frame = FrameOf("192.0.2.1", "192.0.2.2", ip_protocol, headers, Hex("deadbeef"));
    EXPECT_EQ(AfterIpv4(frame), Hex(expected));
    const Packet packet = Parsed(frame).value();
    EXPECT_TRUE(packet.pds.is_syn());
    EXPECT_EQ(packet.pds.start_psn(), 0x12345678);
    EXPECT_EQ(packet.pds.offset_psn(), 0x12345677);
    EXPECT_TRUE(std::ranges::equal(packet.payload, Hex("deadbeef")));
  }
}

TEST(WorkedExample, ItsAcknowledgement) {
  const Buffer headers = Written(32 + Response::kSize, [](uint8_t* at) {
    Pds{Type::kAckCc, Subtype(Next::kResponse), 0, 0, 0x12345678, 9, 1}.Write(at);
    AckState{.kind = AckState::kNscc,
             .mpr = 8,
             .bitmap = 1,
             .service_time = 4,
             .units = 1,
             .out_of_order = 0}
        .Write(at);
    Response{.kind = Response::kPlain, .message_id = 7, .job = 1, .modified_length = 4}.Write(at +
                                                                                              32);
  });
  const Buffer frame = FrameOf("192.0.2.2", "192.0.2.1", protocol::kUdp, headers);
  EXPECT_EQ(AfterIpv4(frame),
            Hex("c001 12b9 0038 0000  4200 0000 12345678 0009 0001  00 08 0000 0000000000000001"
                "0004 00 000001 0000  01 01 0007 00000001 00000004  029af657"));
  EXPECT_EQ(Parsed(frame).value().ack_state().service_time, 4);
}

TEST(Trailer, CoversAllFromTheSourceAddressButTheUdpChecksum) {
  const Buffer frame =
      FrameOf("2001:db8::1", "2001:db8::2", protocol::kUdp, Hex("30000000"), Buffer(1001, 0x5a));
  constexpr size_t kIp = ethernet::kSize, kChecksum = kIp + ipv6::kSize + udp::kChecksum;
  for (size_t at = kIp + ipv6::kHopLimit; at < frame.size(); ++at) {
    Buffer changed = frame;
    changed[at] ^= 0x10;
    const bool covered = at != kIp + ipv6::kHopLimit && at != kChecksum && at != kChecksum + 1;
    EXPECT_NE(Parsed(changed).has_value(), covered) << at;
  }
  Buffer padded = frame;
  padded.resize(frame.size() + 7);
  EXPECT_EQ(Parsed(padded).value().payload.size(), 1001);
}

TEST(Layout, OfEachPdsHeader) {
  using enum Type;
  constexpr uint32_t kPsn = 0x01020304;
  const std::pair<Pds, const char*> cases[] = {
      {{kRod, 3, flag::kRetransmission, 0xfffe, kPsn, 5, 6}, "1990 fffe 01020304 0005 0006"},
      {{kRudiRequest, 3, 0, 0, kPsn}, "2180 0000 01020304"},
      {{kRudiResponse, 4, flag::kMarked, 0, kPsn}, "2a20 0000 01020304"},
      {{kUud, 3}, "3180 0000"},
      {{kAck, 0, flag::kAnswersProbe | flag::kPleaseClear, 7, kPsn, 5, 6},
       "380a 0007 01020304 0005 0006"},
      {{kAck, 0, flag::kPleaseClose, 0, kPsn, 5, 6}, "3804 0000 01020304 0005 0006"},
      {{kNack, 0, flag::kAboutRudi, Subtype(NackCode::kNewStartPsn) << 8, kPsn, 5, 6, 8},
       "5008 1700 01020304 0005 0006 00000008"},
      {{kControl, Subtype(Control::kProbe), flag::kIsRod, 7, 0, 5, 6, 8},
       "5b20 0007 00000000 0005 0006 00000008"},
      {{kRudCc, 3, 0, 0, kPsn, 5, 6, 0x0a00000b}, "6980 0000 01020304 0005 0006 0a 00000b"},
      {{kRodCc, 5, 0, 0, kPsn, 5, 6, 0x0a00000b}, "7280 0000 01020304 0005 0006 0a 00000b"}};
  const auto bytes_of = [](const Pds& pds) {
    return Written(pds.size(), [&](uint8_t* at) { pds.Write(at); });
  };
  for (const auto& [pds, text] : cases) {
    EXPECT_EQ(bytes_of(pds), Hex(text));
    Pds read;
    read.Read(Hex(text).data());
    EXPECT_EQ(bytes_of(read), Hex(text));
  }
  EXPECT_EQ(Pds::SizeOf(kAckCcx), 40);
  EXPECT_EQ(Pds::SizeOf(kNackCcx), 32);
}

TEST(Layout, OfBothCongestionStates) {
  const std::pair<AckState, const char*> cases[] = {
      {{AckState::kNscc, 2, -8, 0x8000000000000001, 3, true, 0x45, 0x060708, 9},
       "00 02 fff8 8000000000000001 0003 c5 060708 0009"},
      {{.kind = AckState::kCredit, .mpr = 2, .units = 0x060708},
       "10 02 0000 0000000000000000 060708 000000 ffff"}};
  for (const auto& [state, text] : cases) {
    const Buffer expected = Hex(std::string(24, 'e') + text);
    for (const AckState& each : {state, AckState::Read(expected.data(), Type::kAckCc)}) {
      EXPECT_EQ(Written(32, [&](uint8_t* at) { each.Write(at); }), expected);
    }
  }
}

TEST(Layout, OfRequests) {
  Request request{.buffer_offset = 0x1112131415161718,
                  .match_bits = 0x2122232425262728,
                  .header_data = 0x3132333435363738,
                  .length = 0x41424344,
                  .job = 0x515253,
                  .target = 0x616263,
                  .initiator = 0x71727374,
                  .message_id = 0x8182,
                  .flags = Request::kDeliveryComplete | Request::kHeaderData,
                  .generation = 0x91,
                  .atomic_op = AtomicOp::kMaskedSwap,
                  .atomic_type = AtomicType::kFloat16};
  const std::string middle = "8182 91 515253 0616 0263 1112131415161718 71727374 2122232425262728";
  const std::tuple<Opcode, Request::Part, std::string> cases[] = {
      {Opcode::kTaggedSend, {Request::kFirst}, "09 25" + middle + "3132333435363738 41424344"},
      {Opcode::kDeferrableTaggedSend,
       {Request::kLast | Request::kInitiatorError, 0xa1a2a3a4, 0x1000},
       "0b 32" + middle + "00001000 a1a2a3a4 41424344"},
      {Opcode::kFetchingAtomic,
       {Request::kFirst | Request::kLast},
       "04 27" + middle + "3132333435363738 41424344 13 11 0000"}};
  for (const auto& [opcode, part, text] : cases) {
    const Buffer expected = Hex(text);
    const size_t size = Request::SizeFor(request.opcode = opcode);
    EXPECT_EQ(Written(size, [&](uint8_t* at) { request.Write(at, part); }), expected);
    Request read;
    Request::Part read_part;
    read.Read(expected.data());
    Request::ReadPart(expected.data(), read_part);
    EXPECT_EQ(Written(size, [&](uint8_t* at) { read.Write(at, read_part); }), expected);
  }
}

TEST(Layout, OfResponses) {
  const std::pair<Response, const char*> cases[] = {
      {{Response::kPlain, ReturnCode::kBadKey, true, 2, 3, 0, 0x040506, 7},
       "41 1c 0003 02 040506 00000007"},
      {{Response::kWithData, ReturnCode::kTooLong, false, 0, 3, 0x1000, 0x040506, 7, 8},
       "02 22 0003 00 040506 0003 1000 00000007 00000008"}};
  for (const auto& [response, text] : cases) {
    Response read;
    read.Read(Hex(text).data(), response.kind == Response::kWithData);
    for (const Response& each : {response, read}) {
      EXPECT_EQ(Written(each.size(), [&](uint8_t* at) { each.Write(at); }), Hex(text));
    }
  }
}

TEST(Layout, OfTheSecurityHeader) {
  const std::pair<TssHeader, const char*> cases[] = {
      {{0x010203, 1, 0x04050607, 0x0809, 0x0a0b0c0d0e0f}, "0d 010203 04050607 0809 0a0b0c0d0e0f"},
      {{0x010203, 0, std::nullopt, 0x0809, 0x0a0b0c0d0e0f}, "08 010203 0809 0a0b0c0d0e0f"}};
  for (const auto& [header, text] : cases) {
    const Buffer expected = Hex(text);
    for (const TssHeader& each : {header, TssHeader::Read(expected).value()}) {
      EXPECT_EQ(Written(each.size(), [&](uint8_t* at) { each.Write(at); }), expected);
    }
    EXPECT_FALSE(TssHeader::Read(Bytes(expected).first(expected.size() - 1)));
  }
}

TEST(Names, FollowTheCodesAcrossTheirGaps) {
  EXPECT_STREQ(NameOf(NackCode::kRodOutOfOrder), "ROD_OOO");
  EXPECT_STREQ(NameOf(NackCode::kInferredLoss), "RCVR_INFER_LOSS");
  EXPECT_STREQ(NameOf(NackCode{0x1a}), "RCVR_INFER_LOSS");
  EXPECT_EQ(NameOf(NackCode{0x0c}), nullptr);
  EXPECT_STREQ(NameOf(ReturnCode::kAtomicUnaligned), "AMO_UNALIGNED");
  EXPECT_STREQ(NameOf(ReturnCode::kBadJob), "BAD_JOB_ID");
  EXPECT_STREQ(NameOf(ReturnCode::kDropped), "DROPPED");
}

TEST(Parsing, NeverReachesPastWhatItIsGiven) {
  testing::ForEachSeed(20'000, [](uint64_t seed) {
    Random random(seed);
    Buffer body(random.Below(100));
    std::ranges::generate(body, [&] { return random.Next() & random.Next(); });
    Packet packet;
    if (ParseBody(body, packet) != ParseResult::kOk) return;
    EXPECT_EQ(packet.ses, body.data() + packet.pds.size());
    EXPECT_LE(packet.payload.size(), body.size() - packet.pds.size());
    if (packet.next() == Next::kRequest) Request().Read(packet.ses);
    if (packet.pds.is_ack()) packet.ack_state();
  });
}

}  // namespace
}  // namespace spraynic::uet
