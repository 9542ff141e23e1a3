// What the transport asks of the security sublayer, TSS.
#pragma once

#include <optional>

#include "lib/base/counters.h"
#include "lib/wire/envelope.h"
#include "lib/wire/frame.h"

namespace spraynic::uet {

// Used by one NIC, and so by one thread at a time.
class Protection : public Sealer {
 public:
  // Sets `body` to the PDS header and all after it, valid until the next call. Otherwise returns
  // the counter of why the packet is refused.
  virtual std::optional<Counter> Open(const Envelope& envelope, Bytes& body) = 0;
};

}  // namespace spraynic::uet
