// One frame, through every parser that a NIC or `spraynic decode` may give it to. What parses must
// come back the same from its writer.
#include <algorithm>
#include <array>
#include <memory>

#include "apps/spraynic/frame_fields.h"
#include "lib/neighbor/messages.h"
#include "lib/tss/packet_protection.h"
#include "lib/wire/envelope_writer.h"
#include "lib/wire/mrc_packet.h"
#include "lib/wire/roce_packet.h"
#include "tests/fuzz/exchange.h"
#include "tests/fuzz/neighbor_frames.h"
#include "tests/fuzz/repair.h"

namespace spraynic::testing {
namespace {

// The first byte of an input. The two bits above these are the TSS mode.
constexpr uint8_t kAsItIs = 1, kKeepLengths = 2, kEncrypt = 4;
constexpr int kModeShift = 3;

const neighbor::Binding kOwn4{IpAddress::FromV4(0xc0000202), {2, 0, 0, 0, 0, 2}};
const neighbor::Binding kOwn6{neighbor::LinkLocalAddress(kOwn4.mac), kOwn4.mac};

// `rewrite(from, to)` reads a header and writes it. Reserved bits are lost the first time.
template <typename Rewrite>
void ExpectStable(const uint8_t* header, Rewrite rewrite) {
  std::array<uint8_t, 64> once{}, twice{};
  rewrite(header, once.data());
  rewrite(once.data(), twice.data());
  EXPECT_EQ(once, twice);
}

template <typename... Headers>
void CheckWhicheverOf(const mrc::Packet& packet) {
  const auto check = [&]<typename Header>(Header) {
    if (packet.bth.opcode != Header::kOpcode) return;
    ExpectStable(packet.extension.data(),
                 [](const uint8_t* from, uint8_t* to) { Header::Read(from).Write(to); });
  };
  (check(Headers{}), ...);
}

void CheckMrc(Bytes frame) {
  mrc::Packet packet;
  if (mrc::ParsePacket(frame, kDefaultUdpPort, {}, packet) != ParseResult::kOk) return;
  if (packet.trimmed) return;
  ExpectStable(packet.envelope.udp_payload.data(),
               [](const uint8_t* from, uint8_t* to) { mrc::Bth::Read(from).Write(to); });
  if (mrc::IsWrite(packet.bth.opcode)) {
    ExpectStable(packet.extension.data(), [&](const uint8_t* from, uint8_t* to) {
      mrc::WriteHeader::Read(packet.bth, from).Write(packet.bth, to);
    });
  }
  CheckWhicheverOf<mrc::Ack, mrc::Sack, mrc::Nack, mrc::Probe, mrc::EndpointRequest,
                   mrc::EndpointResponse>(packet);
}

void CheckRoce(const Envelope& envelope) {
  roce::Packet packet;
  if (CheckIbEnvelope(envelope, kDefaultUdpPort) != ParseResult::kOk) return;
  if (roce::ParseBody(envelope, packet) != ParseResult::kOk) return;
  ExpectStable(envelope.udp_payload.data(), [&](const uint8_t* from, uint8_t* to) {
    const size_t size = packet.size() + (packet.bth.pad + 3) / 4 * 4 + kIcrcSize;
    const Envelope bare{.udp_payload = {from, size},
                        .udp_length = static_cast<uint16_t>(udp::kSize + size)};
    roce::Packet read;
    ASSERT_EQ(roce::ParseBody(bare, read), ParseResult::kOk);
    read.Write(to);
  });
}

void CheckUet(const Envelope& envelope) {
  uet::OwnerOf(envelope);
  uet::Packet packet;
  const std::optional<Bytes> body = uet::CheckedBody(envelope);
  if (!body || uet::ParseBody(*body, packet) != ParseResult::kOk) return;
  ExpectStable(packet.start, [](const uint8_t* from, uint8_t* to) {
    uet::Pds pds;
    pds.Read(from);
    pds.Write(to);
    if (pds.type == uet::Type::kAckCc) uet::AckState::Read(from, pds.type).Write(to);
  });
  const bool with_data = packet.next() == uet::Next::kDataResponse;
  if (packet.next() == uet::Next::kRequest) {
    ExpectStable(packet.ses, [](const uint8_t* from, uint8_t* to) {
      uet::Request request;
      uet::Request::Part part;
      request.Read(from);
      uet::Request::ReadPart(from, part);
      request.Write(to, part);
    });
  } else if (with_data || packet.next() == uet::Next::kResponse) {
    ExpectStable(packet.ses, [&](const uint8_t* from, uint8_t* to) {
      uet::Response response;
      response.Read(from, with_data);
      response.Write(to);
    });
  }
}

// The same body in a new envelope that says the same.
Data Rewrapped(const Envelope& envelope, Bytes body, TrailerKind trailer,
               Sealer* sealer = nullptr) {
  const EvMode mode = envelope.routing != nullptr ? EvMode::kSrv6Srh
                      : envelope.outer != nullptr ? EvMode::kSrv6
                                                  : EvMode::kUdpPort;
  const EnvelopeWriter writer({.source = envelope.source,
                               .destination = envelope.destination,
                               .mode = mode,
                               .udp_port = envelope.destination_port,
                               .trailer = trailer,
                               .protocol = envelope.ip_only ? protocol::kUet : protocol::kUdp});
  TxFrame frame;
  const Bytes headers = body.first(std::min<size_t>(body.size(), 16));
  std::ranges::copy(headers, writer.Start(frame, {envelope.entropy}, envelope.traffic_class,
                                          headers.size(), body.subspan(headers.size())));
  frame.sealer = sealer;
  Data bytes(frame.size());
  frame.WriteTo(bytes.data());
  return bytes;
}

Envelope EnvelopeOf(Bytes frame) {
  Envelope envelope;
  EXPECT_EQ(ParseEnvelope(frame, envelope), ParseResult::kOk);
  return envelope;
}

void CheckEnvelope(const Envelope& envelope) {
  const Data frame = Rewrapped(envelope, envelope.udp_payload, TrailerKind::kCrc32c);
  const Envelope again = EnvelopeOf(frame);
  EXPECT_TRUE(again.source == envelope.source && again.destination == envelope.destination);
  EXPECT_EQ(again.destination_port, envelope.destination_port);
  EXPECT_EQ(SourcePortIn(again.entropy), SourcePortIn(envelope.entropy));
  EXPECT_EQ(again.traffic_class, envelope.traffic_class);
  EXPECT_TRUE(std::ranges::equal(uet::CheckedBody(again).value(), envelope.udp_payload));
}

void Decode(Bytes frame, tss::Observer* observer = nullptr) {
  Fields fields;
  AddFrameFields(frame, {.observer = observer}, fields);
  const std::string json = fields.dump();
  for (const char* name : {"protocol", "opcode", "psn", "crc_ok"}) {
    EXPECT_TRUE(fields.contains(name)) << json;
  }
}

tss::KeySet KeysFor(uint8_t options) {
  return {.domain = {.mode = static_cast<tss::Mode>(options >> kModeShift & 3), .rekey_shift = 4},
          .keys = {tss::Key(), std::nullopt}};
}

// `name` decides the nonces that it sends with.
tss::PacketProtection Holder(const tss::KeySet& keys, uint64_t name) {
  return {std::make_shared<tss::Keyring>(keys), [name] { return name; }};
}

// A server's packets are for a client, and no two clients share a key.
void CheckEncryption(const Envelope& envelope, const tss::KeySet& keys) {
  if (keys.domain.mode >= tss::Mode::kServer) return;
  tss::PacketProtection sender = Holder(keys, envelope.entropy), receiver = Holder(keys, 0);
  const Data frame = Rewrapped(envelope, envelope.udp_payload, TrailerKind::kTag, &sender);
  Bytes body;
  EXPECT_FALSE(receiver.Open(EnvelopeOf(frame), body));
  EXPECT_TRUE(std::ranges::equal(body, envelope.udp_payload));
  EXPECT_TRUE(receiver.Open(EnvelopeOf(frame), body)) << "a replay was accepted";
  tss::PacketObserver observer(keys);
  Decode(frame, &observer);
}

// Only the seeds were ever sealed, and their bodies are all zeros.
void CheckOpening(Bytes frame, const Envelope& envelope, const tss::KeySet& keys) {
  Bytes body;
  tss::PacketProtection receiver = Holder(keys, 0);
  if (!receiver.Open(envelope, body)) {
    EXPECT_EQ(std::ranges::count(body, 0), std::ssize(body)) << "a forgery was accepted";
  }
  tss::PacketObserver observer(keys);
  Decode(frame, &observer);
}

void CheckNeighbor(Bytes frame) {
  if (!neighbor::IsControl(frame)) return;
  if (const std::optional<neighbor::Message> message = neighbor::ReadMessage(frame)) {
    const neighbor::Binding& own = message->sender.address.is_v4() ? kOwn4 : kOwn6;
    if (const auto answer = neighbor::ReadMessage(neighbor::Answer(own, message->sender))) {
      EXPECT_TRUE(answer->sender.address == own.address && answer->sender.mac == own.mac);
    }
  }
  if (neighbor::PingedAddress(frame)) {
    const Data reply = neighbor::PingReply(frame, kOwn4.mac);
    EXPECT_LE(reply.size(), frame.size());
    EXPECT_FALSE(neighbor::PingedAddress(reply));
  }
}

}  // namespace

Corpus MakeCorpus() {
  Corpus corpus{.longest = 512};
  const std::vector<Data> frames = SampleFrames();
  for (const Data& frame : frames) corpus.Add(0, frame);
  for (const neighbor::Binding& own : {kOwn4, kOwn6}) {
    for (const Data& frame : NeighborFrames(own)) corpus.Add(0, frame);
  }
  const auto is_uet = [](const Data& frame) {
    return uet::IsUet(EnvelopeOf(frame), uet::kDefaultUdpPort);
  };
  const Data& clear = *std::ranges::find_if(frames, is_uet);
  for (uint8_t mode = 0; mode < 4; ++mode) {
    const uint8_t options = mode << kModeShift;
    tss::PacketProtection sender = Holder(KeysFor(options), 1);
    corpus.Add(options, Rewrapped(EnvelopeOf(clear), Data(16), TrailerKind::kTag, &sender));
    corpus.Add(options | kEncrypt, clear);
  }
  return corpus;
}

void Fuzz(Bytes input) {
  const uint8_t options = input[0];
  Data frame(input.begin() + 1, input.end());
  if ((options & kAsItIs) == 0) Repair(frame, (options & kKeepLengths) != 0);
  Decode(frame);
  CheckNeighbor(frame);
  CheckMrc(frame);
  Envelope envelope;
  if (ParseEnvelope(frame, envelope) != ParseResult::kOk) return;
  CheckRoce(envelope);
  if (envelope.source.is_v4() != envelope.destination.is_v4()) return;
  CheckEnvelope(envelope);
  if (!uet::IsUet(envelope, uet::kDefaultUdpPort)) return;
  CheckUet(envelope);
  if ((options & kEncrypt) != 0) CheckEncryption(envelope, KeysFor(options));
  if (uet::TssHeader::Starts(envelope.udp_payload)) CheckOpening(frame, envelope, KeysFor(options));
}

}  // namespace spraynic::testing
