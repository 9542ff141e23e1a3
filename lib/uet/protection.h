// What the transport asks of the security sublayer, TSS.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/base/counters.h"
#include "lib/wire/envelope.h"

namespace spraynic::uet {

// Used by one NIC, and so by one thread at a time.
class Protection {
 public:
  static constexpr uint32_t kHeaderSize = 16, kTagSize = 16;

  virtual ~Protection() = default;

  // Writes the TSS header at `tss`, which ends an envelope whose inner IP header is at `ip`. Then
  // writes `headers` and `payload`, encrypted, and the tag to `out`.
  virtual void Seal(const uint8_t* ip, uint8_t* tss, Bytes headers, Bytes payload,
                    uint8_t* out) = 0;

  // Sets `body` to the PDS header and all after it, valid until the next call. Otherwise returns
  // the counter of why the packet is refused.
  virtual std::optional<Counter> Open(const Envelope& envelope, Bytes& body) = 0;
};

}  // namespace spraynic::uet
