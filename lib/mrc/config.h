// The settings of MRC.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "lib/mrc/profiles.h"
#include "lib/transport/nscc.h"
#include "lib/transport/retry_timer.h"
#include "lib/wire/envelope_writer.h"
#include "lib/wire/mrc_packet.h"

namespace spraynic::mrc {

// What one end offers as a responder. The two ends exchange these out of band (table 10-1).
struct Capabilities {
  static constexpr uint8_t kMaxMpr = 32;

  uint8_t mpr = 8;  // In units of 128 packets.
  uint16_t max_immediates = 128;
  bool dynamic_mpr = true;
  bool trim_nacks = true;
  bool service_time = true;
};

struct ConnectionConfig {
  bool dynamic_mpr() const { return local.dynamic_mpr && peer.dynamic_mpr; }
  std::optional<EvMode> EvModeInForce() const {
    return ev_profile != nullptr && ev_profile->mode ? ev_profile->mode : ev_mode;
  }

  Capabilities local;
  Capabilities peer;

  // Unset means SRv6 where the switches are known to follow uSIDs, and the UDP port elsewhere.
  std::optional<EvMode> ev_mode;
  uint32_t ev_count = 256;
  // A controller's profiles. Either may be null. The first overrides the two settings above.
  std::shared_ptr<EvProfile> ev_profile;
  std::shared_ptr<const Nscc::Tuning> congestion;
  uint32_t sharers = 1;       // How many QPs are expected to share the narrowest link.
  uint32_t first_window = 0;  // In packets; 0 for a share of the largest window.

  // Place data as RC does: a message only after those before it, and its last packet last.
  // Otherwise every packet is placed as it arrives (§6.3.2).
  bool rc_ordering = true;
  // Unset means the equivalent of the QP's RC timeout and retry count.
  std::optional<RetryPolicy> retry;
  // Send a TSETH and measure round trips from its echo, rather than from stored send times.
  bool timestamps = false;
  // Slow the peer down when reorder memory runs short (§7.5.1).
  bool flow_control = true;
  // §6.3.1 demands silence for a PSN beyond the window, and table 7-3 a NACK.
  bool nack_out_of_window = false;
  // Payload bytes between SACKs. Unset picks one to suit the driver.
  std::optional<uint32_t> sack_threshold;
};

}  // namespace spraynic::mrc
