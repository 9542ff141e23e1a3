// What an SRv6 endpoint does to a packet for one of its SIDs (RFC 8986 and RFC 9800).
#pragma once

#include <cstdint>

#include "lib/fabric/frame_view.h"
#include "lib/wire/ip_prefix.h"

namespace spraynic {

// Only kAdvanced changes the packet. The hop limit is checked, and left for the caller to spend.
enum class SegmentStep : uint8_t {
  kAdvanced,
  kLast,  // The SID is the last, so what follows the IPv6 headers is for this node.
  kHopLimit,
  kBadSegmentsLeft,  // Segments Left or Last Entry points outside the list.
  kMalformed,        // The routing header is cut short, or is not an SRH.
};

// A compressed SID is a block, a CSID and an argument.
struct CsidFormat {
  CsidFormat() = default;
  CsidFormat(int block, int csid)
      : block_mask(~BitsAfter(block)),
        argument_mask(BitsAfter(block + csid)),
        block_bits(block),
        csid_bits(csid) {}

  absl::uint128 block_mask = 0;
  absl::uint128 argument_mask = 0;
  int block_bits = 0;
  int csid_bits = 0;
};

// Each takes an IPv6 frame.

// End (RFC 8986 §4.1): loads the next segment of the SRH into the destination.
SegmentStep NextSegment(const FrameView& frame);

// Of a SID that must be the last, as those that decapsulate are (RFC 8986 §4.8).
SegmentStep ExpectLastSegment(const FrameView& frame);

// NEXT-CSID (RFC 9800 §4.1.1): moves the argument up over the CSID, or is End if there is none.
inline SegmentStep NextCsid(const FrameView& frame, const CsidFormat& format) {
  uint8_t* destination = frame.ip() + ipv6::kDestination;
  const absl::uint128 address = Load128(destination);
  const absl::uint128 argument = address & format.argument_mask;
  if (argument == 0) return NextSegment(frame);
  if (frame.ip()[ipv6::kHopLimit] <= 1) return SegmentStep::kHopLimit;
  Store128(destination, (address & format.block_mask) | argument << format.csid_bits);
  return SegmentStep::kAdvanced;
}

// REPLACE-CSID (RFC 9800 §4.2.1), with CSIDs of 16 or 32 bits: takes the next CSID from the SRH.
SegmentStep ReplaceCsid(const FrameView& frame, const CsidFormat& format);

}  // namespace spraynic
