// What a QP's transport shows of itself, in the same terms whichever it is.
#pragma once

#include <cstdint>
#include <optional>

#include "lib/base/nanos.h"

namespace spraynic {

class EvSet;
class PathMap;

// A field is 0 where the transport has no such thing. Sizes are bytes unless they say otherwise.
struct ConnectionStatus {
  uint32_t next_psn = 0;  // PSNs are as wide as on the wire.
  uint32_t acked_psn = 0;
  uint32_t expected_psn = 0;
  uint32_t window_packets = 0;  // 0 unless it has a window open for sending.
  uint64_t congestion_window = 0;
  uint64_t inflight = 0;
  Nanos round_trip = 0;
  uint64_t retransmits = 0;
  uint64_t state_bytes = 0;
};

// Valid until the NIC next runs. Several QPs may have the same.
struct SprayedPaths {
  const EvSet& evs;
  const PathMap& map;
};

// One test of one path. It may outlive its QP, but not the NIC.
class PathProbe {
 public:
  virtual ~PathProbe() = default;
  // Less the time spent in the peer, once the answer has come.
  virtual std::optional<Nanos> round_trip() const = 0;
};

}  // namespace spraynic
