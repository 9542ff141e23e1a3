// The tx_timestamp field of an answer, at both ends (§7.5.5.8).
#pragma once

#include <cstdint>
#include <optional>

#include "lib/transport/service_time.h"
#include "lib/wire/mrc_packet.h"

namespace spraynic::mrc {

inline Timestamp TimestampAt(Nanos now) {
  return {.present = true, .ticks = static_cast<uint16_t>(now / kTimestampTick)};
}

// For the responder. `spent` is how long it had the request, or nothing if it does not report that.
inline uint16_t AnswerTimestamp(const Timestamp& request, std::optional<Nanos> spent) {
  const uint16_t ticks = ServiceTicks(spent.value_or(0));
  if (!request.present) return ticks;
  return request.private_units ? request.ticks : request.ticks + ticks;
}

// For a requester that sent a timestamp: the round trip less any service time.
inline Nanos RttFromEcho(uint16_t echo, Nanos arrival) {
  const auto ticks = static_cast<uint16_t>(TimestampAt(arrival).ticks - echo);
  // Rounding at the two ends can put an echo just after its arrival.
  return ticks >= kLongestServiceTime - 1 ? 0 : ticks * kTimestampTick;
}

}  // namespace spraynic::mrc
