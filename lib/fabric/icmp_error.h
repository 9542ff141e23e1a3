// The ICMP and ICMPv6 errors that a switch sends (RFC 792, RFC 1812 §4.3 and RFC 4443).
#pragma once

#include <cstdint>
#include <vector>

#include "lib/fabric/frame_view.h"

namespace spraynic {

struct IcmpError {
  enum Kind : uint8_t {
    kNoRoute,
    kAddressUnreachable,
    kPortUnreachable,
    kTooBig,
    kTimeExceeded,
    kBadField,
    kBadUpperLayer,  // RFC 8754 §4.3.1.2.
    kBeyondScope,    // Of a link-local source.
  };

  Kind kind;
  uint32_t value = 0;  // The MTU, or the offset in the packet of what is wrong.
};

// A frame from `source` to the sender of `cause`, whose MAC address it takes. Empty if no error may
// be sent: about another error, a later fragment, or a packet that is not from and to one host.
std::vector<uint8_t> MakeIcmpError(const FrameView& cause, IcmpError error, const IpAddress& source,
                                   size_t max_frame_size);

}  // namespace spraynic
