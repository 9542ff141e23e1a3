#include "lib/wire/uet_packet.h"

#include <array>

#include "lib/wire/crc32c.h"

namespace spraynic::uet {

ParseResult ParsePds(Bytes body, Packet& packet) {
  if (body.empty()) return ParseResult::kMalformed;
  const size_t size = Pds::SizeOf(static_cast<Type>(body[0] >> 3));
  if (size == 0 || body.size() < size) return ParseResult::kMalformed;
  packet.start = body.data();
  packet.pds.Read(body.data());
  const bool known = packet.pds.type != Type::kControl || NameOf(packet.pds.control()) != nullptr;
  return known ? ParseResult::kOk : ParseResult::kMalformed;
}

[[gnu::flatten]] ParseResult ParseBody(Bytes body, Packet& packet) {
  if (ParsePds(body, packet) != ParseResult::kOk) return ParseResult::kMalformed;
  static constexpr std::array<uint8_t, 7> kSesSizes = {
      0, 20, 32, Request::kSize, Response::kSize, Response::kSizeWithData, Response::kSize};
  const auto next = static_cast<size_t>(packet.next());
  const Bytes rest = body.subspan(packet.pds.size());
  if (next >= kSesSizes.size() || rest.size() < kSesSizes[next]) return ParseResult::kMalformed;
  size_t ses_size = kSesSizes[next];
  if (packet.next() == Next::kRequest) {
    ses_size = Request::SizeFor(Request::OpcodeAt(rest.data()));
    const bool known_version = rest[1] >> 6 == 0;
    if (rest.size() < ses_size || !known_version) return ParseResult::kMalformed;
  }
  packet.ses = rest.data();
  packet.payload = rest.subspan(ses_size);
  return ParseResult::kOk;
}

std::optional<Bytes> CheckedBody(const Envelope& envelope) {
  const Bytes bytes = envelope.udp_payload;
  if (bytes.size() < kCrc32cSize) return std::nullopt;
  const Bytes body = bytes.first(bytes.size() - kCrc32cSize);
  const uint8_t* end = body.data() + body.size();
  uint32_t crc = kCrc32cStart;
  const uint8_t* from = SourceAddressIn(envelope.ip);
  // A UDP checksum counts as zero, which is also what a sender should put there.
  if (!envelope.ip_only && Load16(body.data() - 2) != 0) [[unlikely]] {
    constexpr std::array<uint8_t, 2> kZero{};
    crc = ExtendCrc32c(ExtendCrc32c(crc, {from, body.data() - kZero.size()}), kZero);
    from = body.data();
  }
  if (~ExtendCrc32c(crc, {from, end}) != Load32(end)) return std::nullopt;
  return body;
}

std::optional<uint32_t> OwnerOf(const Envelope& envelope) {
  Packet packet;
  if (ParsePds(envelope.udp_payload, packet) != ParseResult::kOk) return std::nullopt;
  // A packet that names its PDC may have been trimmed.
  const bool readable =
      DestinationPdc(packet.pds) || ParseBody(envelope.udp_payload, packet) == ParseResult::kOk;
  return readable ? OwnerOf(packet) : std::nullopt;
}

std::optional<uint32_t> OwnerOf(const Packet& packet) {
  if (const std::optional<uint16_t> id = DestinationPdc(packet.pds)) return NumberOfPdc(*id);
  if (packet.next() != Next::kRequest) return std::nullopt;
  Request request;
  request.Read(packet.ses);
  if (request.Has(Request::kRelative)) return std::nullopt;
  return request.target;
}

}  // namespace spraynic::uet
