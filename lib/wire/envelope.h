// What surrounds a transport packet: Ethernet, an optional SRv6 wrapper, IP and UDP.
#pragma once

#include <cstdint>

#include "lib/base/bytes.h"
#include "lib/wire/address.h"
#include "lib/wire/ip.h"

namespace spraynic {

enum class ParseResult : uint8_t { kOk, kMalformed, kOtherProtocol };

// Points into the frame that it was parsed from.
struct Envelope {
  bool congested() const { return (traffic_class & ecn::kMask) == ecn::kCongested; }

  IpAddress source;  // Of the inner header, as is the destination.
  IpAddress destination;
  const uint8_t* outer = nullptr;    // The SRv6 header, if the network left it on.
  const uint8_t* routing = nullptr;  // Its segment routing header, if any.
  const uint8_t* ip = nullptr;
  Bytes udp_payload;  // As far as both the IP length and the frame reach.
  Entropy entropy = 0;
  uint16_t destination_port = 0;
  uint16_t udp_length = 0;    // As written, so a trimmed packet shows its former size.
  uint8_t traffic_class = 0;  // Of the outermost header, which is the one that switches mark.
  bool ip_only = false;       // An entropy header stands in for UDP, and there is no port.
  bool cut_short = false;     // The IP length promises more than the frame holds.
};

// Accepts UDP, or UET without it, in IPv4 or IPv6, bare or inside IPv6 with or without an SRH (MRC
// §9.3.5.1).
ParseResult ParseEnvelope(Bytes frame, Envelope& envelope);

}  // namespace spraynic
