// A received UET packet.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/wire/crc32c.h"
#include "lib/wire/envelope.h"
#include "lib/wire/uet_pds.h"
#include "lib/wire/uet_ses.h"

namespace spraynic::uet {

inline constexpr uint16_t kDefaultUdpPort = 4793;

inline bool IsUet(const Envelope& envelope, uint16_t udp_port) {
  return envelope.ip_only || envelope.destination_port == udp_port;
}

// Points into the bytes that it was parsed from.
struct Packet {
  Next next() const { return pds.type == Type::kControl ? Next::kNone : pds.next(); }
  AckState ack_state() const {
    return pds.type == Type::kAck ? AckState() : AckState::Read(start, pds.type);
  }

  // For a request with a CRC: whether the packet of the same size at `at` is one of the same PDC,
  // with headers of the same kinds, and no other flags but for kAckRequest.
  bool IsLike(const uint8_t* at) const {
    constexpr uint16_t kOpcodeAndVersion = 0xffc0;
    return ((Load16(at) ^ Load16(start)) & ~flag::kAckRequest) == 0 &&
           LoadRaw<uint32_t>(at + 8) == LoadRaw<uint32_t>(start + 8) &&
           ((Load16(at + (ses - start)) ^ Load16(ses)) & kOpcodeAndVersion) == 0;
  }
  // Makes it that packet.
  void ReadAlike(const uint8_t* at) {
    payload = {at + (payload.data() - start), payload.size()};
    ses = at + (ses - start);
    start = at;
    pds.ReadAlike(at);
  }

  Pds pds;
  const uint8_t* start = nullptr;
  const uint8_t* ses = nullptr;  // As long as next() says, an atomic's extension included.
  Bytes payload;
};

// Of a packet that a switch may have trimmed, only the PDS header can be read.
ParseResult ParsePds(Bytes body, Packet& packet);
// `body` runs from the PDS header to the end of the payload. Checks that every header is whole.
ParseResult ParseBody(Bytes body, Packet& packet);

// A UDP checksum counts as zero, which is also what a sender should put there.
bool CrcMatchesDespiteChecksum(const Envelope& envelope, Bytes body);

inline bool HasUdpChecksum(const Envelope& envelope) {
  return !envelope.ip_only && Load16(envelope.udp_payload.data() - 2) != 0;
}

// What lies between the envelope and the CRC trailer, or nothing if the CRC is wrong.
inline std::optional<Bytes> CheckedBody(const Envelope& envelope, ptrdiff_t lead = 0) {
  const Bytes bytes = envelope.udp_payload;
  if (bytes.size() < kCrc32cSize) return std::nullopt;
  const Bytes body = bytes.first(bytes.size() - kCrc32cSize);
  const uint8_t* end = body.data() + body.size();
  const bool matches =
      !HasUdpChecksum(envelope)
          ? ~ExtendCrc32c(kCrc32cStart, {SourceAddressIn(envelope.ip), end}, lead) == Load32(end)
          : CrcMatchesDespiteChecksum(envelope, body);
  return matches ? std::optional(body) : std::nullopt;
}

// Processes and queues that share an address divide its PDC IDs as they do its QP numbers.
inline constexpr int kNumbersPerPdcBits = 8;
constexpr uint32_t NumberOfPdc(uint16_t id) { return uint32_t{id} << kNumbersPerPdcBits; }
// They divide them by no more than the top six bits, so numbers with the same have one owner.
constexpr uint8_t BlockOf(uint32_t number) { return number >> 18; }

inline bool AnswersRudi(const Pds& pds) {
  return pds.type == Type::kRudiResponse || (pds.is_nack() && pds.Has(flag::kAboutRudi));
}
// The receiver's ID of the PDC that a packet is for. Nothing if the sender can know of none.
inline std::optional<uint16_t> DestinationPdc(const Pds& pds) {
  if (pds.is_syn() || pds.type == Type::kRudiRequest || pds.type == Type::kUud) return std::nullopt;
  return AnswersRudi(pds) ? pds.psn >> 16 : pds.destination_id;
}

// A number in the QP range of the one that a packet is for. Nothing if the packet does not show
// it, being encrypted or malformed, or a first request that was trimmed or has a relative address.
std::optional<uint32_t> OwnerOf(const Envelope& envelope);
// The same for a packet that has passed ParseBody.
std::optional<uint32_t> OwnerOf(const Packet& packet);

}  // namespace spraynic::uet
