#include "lib/wire/infiniband.h"

namespace spraynic {

ParseResult ParseIbEnvelope(Bytes frame, uint16_t udp_port, Envelope& envelope) {
  if (const ParseResult result = ParseEnvelope(frame, envelope); result != ParseResult::kOk) {
    return result;
  }
  return CheckIbEnvelope(envelope, udp_port);
}

ParseResult CheckIbEnvelope(const Envelope& envelope, uint16_t udp_port) {
  if (envelope.destination_port != udp_port) return ParseResult::kOtherProtocol;
  const Bytes bytes = envelope.udp_payload;
  const bool known = bytes.size() >= BasicBth<uint8_t>::kSize && (bytes[1] & 0x0f) == 0;
  return known ? ParseResult::kOk : ParseResult::kMalformed;
}

}  // namespace spraynic
