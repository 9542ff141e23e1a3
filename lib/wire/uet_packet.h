// A received UET packet.
#pragma once

#include <cstdint>
#include <optional>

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

  Pds pds;
  const uint8_t* start = nullptr;
  const uint8_t* ses = nullptr;  // As long as next() says, an atomic's extension included.
  Bytes payload;
};

// Of a packet that a switch may have trimmed, only the PDS header can be read.
ParseResult ParsePds(Bytes body, Packet& packet);
// `body` runs from the PDS header to the end of the payload. Checks that every header is whole.
ParseResult ParseBody(Bytes body, Packet& packet);

// What lies between the envelope and the CRC trailer, or nothing if the CRC is wrong.
std::optional<Bytes> CheckedBody(const Envelope& envelope);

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
