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

bool CrcMatchesDespiteChecksum(const Envelope& envelope, Bytes body) {
  constexpr std::array<uint8_t, 2> kZero{};
  const uint32_t crc =
      ExtendCrc32c(kCrc32cStart, {SourceAddressIn(envelope.ip), body.data() - kZero.size()});
  return ~ExtendCrc32c(ExtendCrc32c(crc, kZero), body) == Load32(body.data() + body.size());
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
