#include "lib/wire/mrc_packet.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "lib/base/random.h"
#include "lib/wire/envelope_writer.h"
#include "tests/support/hex.h"
#include "tests/support/seeds.h"
#include "tests/support/status.h"

namespace spraynic::mrc {
namespace {

using Buffer = std::vector<uint8_t>;
using testing::Hex;
using testing::Must;

// The examples' DSCP of 48 is control, and no code point of theirs means trimmed.
constexpr DscpPlan kDscp;
constexpr uint8_t kExampleControl = TrafficClass(48, ecn::kNotCapable);

ParseResult Parse(const Buffer& frame, Packet& packet) {
  return ParsePacket(frame, kDefaultUdpPort, kDscp, packet);
}

EnvelopeWriter Writer(const char* from, const char* to, EvMode mode = EvMode::kUdpPort) {
  return EnvelopeWriter({Must(IpAddress::Parse(from)), Must(IpAddress::Parse(to)),
                         Must(IpAddress::Parse("2001:db8::9")), mode, kDefaultUdpPort});
}

Buffer Finished(const TxFrame& frame) {
  Buffer bytes(frame.size());
  frame.WriteTo(bytes.data());
  return bytes;
}

template <typename Header>
TxFrame ControlFrame(const EnvelopeWriter& writer, const Packet& packet) {
  TxFrame frame;
  uint8_t* at =
      writer.Start(frame, {.entropy = 0xc002}, kExampleControl, Bth::kSize + Header::kSize);
  packet.bth.Write(at);
  packet.As<Header>().Write(at + Bth::kSize);
  return frame;
}

TEST(WorkedExample, WriteOnlyWithImmediate) {
  const Buffer example = Hex(
      "000000000000 000000000000 0800 45020050 00004000 4011b697 c0000201 c0000202 c00112b7 "
      "003c0000"
      "cb30ffff 00000022 90000100 00010001 12340001 00000000 00010000 00000077 00000005 0000002a"
      "68656c6c 6f000000 287d26bb");
  Packet packet;
  ASSERT_EQ(Parse(example, packet), ParseResult::kOk);
  EXPECT_TRUE(packet.IcrcMatches());
  EXPECT_EQ(packet.envelope.source.ToString(), "192.0.2.1");
  EXPECT_EQ(packet.bth.opcode, Opcode::kWriteOnlyImm);
  EXPECT_EQ(packet.bth.qpn, 0x22);
  EXPECT_EQ(packet.bth.psn, 0x100);
  EXPECT_TRUE(packet.bth.ack_request);
  const WriteHeader write = packet.AsWrite();
  EXPECT_EQ(write.timestamp.ticks, 0x1234);
  EXPECT_EQ(write.address, 0x10000);
  EXPECT_EQ(write.rkey, 0x77);
  EXPECT_EQ(write.immediate, 42);
  EXPECT_EQ(std::string(packet.payload.begin(), packet.payload.end()), "hello");

  TxFrame frame;
  uint8_t* at = Writer("192.0.2.1", "192.0.2.2")
                    .Start(frame, {.entropy = 0xc001}, ecn::kCapable,
                           Bth::kSize + packet.extension.size(), packet.payload);
  packet.bth.Write(at);
  write.Write(packet.bth, at + Bth::kSize);
  EXPECT_EQ(Finished(frame), example);
}

TEST(WorkedExample, Sack) {
  const Buffer example = Hex(
      "000000000000 000000000000 86dd 6c000000 003c1140 20010db8 00000000 00000000 00000002"
      "20010db8 00000000 00000000 00000001 c00212b7 003c0000 dc00ffff 00000011 000000ff 00200003"
      "0005c001 00110022 000000ff 00000000 00000000 00000009 12340001 00000011 36f86ac0");
  Packet packet;
  ASSERT_EQ(Parse(example, packet), ParseResult::kOk);
  EXPECT_TRUE(packet.IcrcMatches());
  const auto sack = packet.As<Sack>();
  EXPECT_EQ(sack.mark, PathMark::kSkipOnce);
  EXPECT_EQ(sack.cumulative_psn + sack.ack_offset, 0x102);
  EXPECT_EQ(sack.entropy, PackEntropy(5, 0xc001));
  EXPECT_EQ(sack.bitmap, 0b1001);
  EXPECT_EQ(Finished(ControlFrame<Sack>(Writer("2001:db8::2", "2001:db8::1"), packet)), example);
}

TEST(WorkedExample, TrimNackWithTheUdpLengthOfItsPacket) {
  const Buffer example =
      Hex("000000000000 000000000000 0800 45c00040 00004000 4011b5e9 c0000202 c0000201 c00212b7 "
          "10300000"
          "dd00ffff 00000011 00000101 00000100 0000c001 00110022 00000101 20001234 f2ee62b0");
  Packet packet;
  ASSERT_EQ(Parse(example, packet), ParseResult::kOk);
  EXPECT_TRUE(packet.IcrcMatches());
  EXPECT_EQ(packet.As<Nack>().reason, NackReason::kTrimmed);
  EXPECT_EQ(packet.As<Nack>().psn, 0x101);
  TxFrame frame = ControlFrame<Nack>(Writer("192.0.2.2", "192.0.2.1"), packet);
  Store16(&frame.header[frame.ip_offset + ipv4::kSize + udp::kLength], packet.envelope.udp_length);
  EXPECT_EQ(Finished(frame), example);
}

// The header must write these bytes, and write them again after reading them.
template <typename Header>
void ExpectLayout(const Header& header, const std::string& hex) {
  const Buffer expected = Hex(hex);
  for (const Header& each : {header, Header::Read(expected.data())}) {
    Buffer written(Header::kSize, 0xee);
    each.Write(written.data());
    EXPECT_EQ(written, expected) << hex;
  }
}

TEST(Layout, OfEveryFixedHeader) {
  const Timestamp stamp{.present = true, .private_units = true, .ticks = 0xabcd};
  ExpectLayout(Bth{Opcode::kWriteLast, true, 2, 0x0102, 0x030405, false, true, false, 0x060708},
               "c8a00102 00030405 20060708");
  ExpectLayout(Bth{.opcode = Opcode::kAck, .ack_request = true}, "d100ffff 00000000 80000000");
  ExpectLayout(Bth{.opcode = Opcode::kProbe, .has_timestamp = true}, "de00ffff 00000000 10000000");
  ExpectLayout(stamp, "abcd8001");
  ExpectLayout(Ack{Syndrome::kRemoteAccessError, 0x010203}, "62010203");
  ExpectLayout(Sack{PathMark::kAlwaysSkip, true, -2, 0x01020304, 0x0506, 0x0708, 0x090a0b, 3, 0x0c,
                    -3, 0x1112131415161718, 0x191a, 0x1b1c, true, 0x1d, 0x1e1f20},
               "0042fffe 01020304 05060708 00090a0b 300cfffd 11121314 15161718 191a1b1c 9d1e1f20");
  ExpectLayout(Nack{NackReason::kUnexpectedEvent, 0x01020304, 0x0506, 0x0708, 0x090a0b, 0x0c0d},
               "00001900 01020304 05060708 00090a0b 20000c0d");
  ExpectLayout(Probe{0x0102, 0x0304, 0x0506, stamp}, "00000000 01020000 03040506 abcd8001");
  ExpectLayout(EndpointRequest{EndpointOp::kEvProbe, 0x01020304, stamp},
               "00010000 01020304 00000000 abcd8001");
  ExpectLayout(EndpointResponse{EndpointOp::kEvProbe, 0x0102},
               "00040000 00000000 00000000 00000000 00000000 00000000 00000000 01020000 00000000");
}

TEST(Layout, OfAWriteWithoutItsOptionalHeaders) {
  const Bth bth{.opcode = Opcode::kWriteMiddle};
  const Buffer expected = Hex("01020304 05060708 090a0b0c 0d0e0f10 11121314");
  const WriteHeader header{0x0102, 0x0304, {}, 0x05060708090a0b0c, 0x0d0e0f10, 0x11121314};
  for (const WriteHeader& each : {header, WriteHeader::Read(bth, expected.data())}) {
    Buffer written(WriteHeader::SizeFor(bth.opcode, false));
    each.Write(bth, written.data());
    EXPECT_EQ(written, expected);
  }
}

struct Sample {
  Buffer bytes;
  size_t ip_offset;
  size_t bth_offset;
};

// Every opcode in every encapsulation.
std::vector<Sample> Samples(uint8_t dscp = 0) {
  const std::map<uint8_t, uint32_t> udp_lengths = {{0xc6, 44}, {0xc7, 44}, {0xc8, 44}, {0xc9, 48},
                                                   {0xca, 44}, {0xcb, 48}, {0xd1, 28}, {0xd8, 40},
                                                   {0xd9, 60}, {0xdc, 60}, {0xdd, 44}, {0xde, 40}};
  const Buffer payload(8, 0x5a);
  std::vector<Sample> samples;
  for (const EvMode mode : {EvMode::kUdpPort, EvMode::kSrv6, EvMode::kSrv6Srh}) {
    for (const EnvelopeWriter& writer :
         {Writer("192.0.2.1", "192.0.2.2", mode), Writer("2001:db8::1", "2001:db8::2", mode)}) {
      for (const auto& [opcode, udp_length] : udp_lengths) {
        const Bth bth{.opcode = Opcode{opcode}};
        TxFrame frame{};
        bth.Write(writer.Start(frame, {}, TrafficClass(dscp, 0),
                               udp_length - udp::kSize - kIcrcSize,
                               IsWrite(bth.opcode) ? Bytes(payload) : Bytes()));
        samples.push_back({Finished(frame), frame.ip_offset, writer.size()});
      }
    }
  }
  return samples;
}

// Each has a buffer of its exact size, so that a sanitizer sees any read past the end.
Buffer Prefix(const Buffer& bytes, size_t size) { return {bytes.begin(), bytes.begin() + size}; }

TEST(Parse, AcceptsEachPacketWholeAndAtNoShorterLength) {
  for (const Sample& sample : Samples()) {
    Packet packet;
    ASSERT_EQ(Parse(sample.bytes, packet), ParseResult::kOk);
    EXPECT_TRUE(packet.IcrcMatches());
    EXPECT_NE(OpcodeName(packet.bth.opcode), nullptr);
    EXPECT_EQ(packet.payload.size(), IsWrite(packet.bth.opcode) ? 8 : 0);
    for (size_t size = 0; size < sample.bytes.size(); ++size) {
      ASSERT_EQ(Parse(Prefix(sample.bytes, size), packet), ParseResult::kMalformed) << size;
    }
  }
}

TEST(Parse, ATrimmedPacketNeedsOnlyItsBth) {
  for (const Sample& sample : Samples(kDscp.trimmed)) {
    for (size_t size = 0; size <= sample.bytes.size(); ++size) {
      Packet packet;
      const bool has_bth = size >= sample.bth_offset + Bth::kSize;
      ASSERT_EQ(Parse(Prefix(sample.bytes, size), packet),
                has_bth ? ParseResult::kOk : ParseResult::kMalformed);
      EXPECT_EQ(packet.trimmed, has_bth);
    }
  }
}

TEST(Parse, IgnoresEthernetPadding) {
  for (Sample& sample : Samples()) {
    sample.bytes.resize(sample.bytes.size() + 7);
    Packet packet;
    ASSERT_EQ(Parse(sample.bytes, packet), ParseResult::kOk);
    EXPECT_TRUE(packet.IcrcMatches());
  }
}

TEST(Icrc, CoversAllButWhatTheNetworkMayChange) {
  for (const Sample& sample : Samples()) {
    Buffer packet(sample.bytes.begin() + sample.ip_offset, sample.bytes.end() - kIcrcSize);
    const size_t bth = sample.bth_offset - sample.ip_offset;
    std::vector<size_t> variant = packet[0] >> 4 == 4 ? std::vector<size_t>{1, 8, 10, 11}
                                                      : std::vector<size_t>{0, 1, 2, 3, 7};
    variant.insert(variant.end(), {bth - 2, bth - 1, bth + 4});
    const uint32_t icrc = Icrc(packet);
    for (size_t at = 0; at < packet.size(); ++at) {
      packet[at] ^= 1;
      ASSERT_EQ(Icrc(packet) == icrc, std::ranges::count(variant, at) == 1) << at;
      packet[at] ^= 1;
    }
  }
}

bool Within(Bytes part, Bytes whole) {
  return part.empty() ||
         (part.data() >= whole.data() && part.data() + part.size() <= whole.data() + whole.size());
}

// A packet that passes its ICRC must have the transport bytes that were sent.
void ExpectHarmless(const Buffer& damaged, const Sample& sample) {
  Packet packet;
  if (Parse(damaged, packet) != ParseResult::kOk) return;
  ASSERT_TRUE(Within(packet.extension, damaged) && Within(packet.payload, damaged));
  if (packet.trimmed || !packet.IcrcMatches()) return;
  Packet sent;
  ASSERT_EQ(Parse(sample.bytes, sent), ParseResult::kOk);
  EXPECT_TRUE(std::ranges::equal(packet.extension, sent.extension));
  EXPECT_TRUE(std::ranges::equal(packet.payload, sent.payload));
}

TEST(Parse, SurvivesRandomDamage) {
  const std::vector<Sample> samples = Samples();
  testing::ForEachSeed(20, [&](uint64_t seed) {
    Random random(seed);
    for (int round = 0; round < 10'000; ++round) {
      const Sample& sample = samples[random.Below(samples.size())];
      const size_t size = sample.bytes.size();
      Buffer damaged = Prefix(sample.bytes, random.Chance(0.8) ? size : 1 + random.Below(size));
      for (int edits = 1 + random.Below(4); edits > 0; --edits) {
        damaged[random.Below(damaged.size())] =
            random.Chance(0.5) ? random.Next() : random.Below(64);
      }
      ExpectHarmless(damaged, sample);
    }
  });
}

TEST(Address, ParsesAndPrintsBothFamilies) {
  EXPECT_EQ(Must(IpAddress::Parse("192.0.2.1")), Must(IpAddress::Parse("::ffff:192.0.2.1")));
  EXPECT_EQ(Must(IpAddress::Parse("2001:DB8:0::1")).ToString(), "2001:db8::1");
  EXPECT_FALSE(Must(IpAddress::Parse("::1")).is_v4());
  for (const char* bad : {"", "1.2.3", "256.0.0.1", "1::2::3", "host"})
    EXPECT_FALSE(IpAddress::Parse(bad).ok());
}

TEST(Ipv4Checksum, FoldsEveryCarry) {
  Random random(1);
  for (int round = 0; round < 10'000; ++round) {
    const uint64_t sum = random.Next() >> random.Below(64) | 1;
    EXPECT_EQ(static_cast<uint16_t>(~ipv4::FoldChecksum(sum)), (sum - 1) % 0xffff + 1);
  }
}

}  // namespace
}  // namespace spraynic::mrc
