// The tx_timestamp field of an answer, at both ends (§7.5.5.8).
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "lib/wire/mrc_packet.h"

namespace spraynic::mrc {

inline constexpr uint16_t kLongestServiceTime = 0xffff;

inline Timestamp TimestampAt(Nanos now) {
  return {.present = true, .ticks = static_cast<uint16_t>(now / kTimestampTick)};
}

// For the responder. `spent` is how long it had the request, or nothing if it does not report that.
inline uint16_t AnswerTimestamp(const Timestamp& request, std::optional<Nanos> spent) {
  const auto ticks = static_cast<uint16_t>(
      std::clamp<Nanos>(spent.value_or(0) / kTimestampTick, 0, kLongestServiceTime));
  if (!request.present) return ticks;
  return request.private_units ? request.ticks : request.ticks + ticks;
}

// For a requester that sent a timestamp: the round trip less any service time.
inline Nanos RttFromEcho(uint16_t echo, Nanos arrival) {
  const auto ticks = static_cast<uint16_t>(TimestampAt(arrival).ticks - echo);
  // Rounding at the two ends can put an echo just after its arrival.
  return ticks >= kLongestServiceTime - 1 ? 0 : ticks * kTimestampTick;
}

// For one that stored the send time. Nothing if the service time was too long to report.
inline std::optional<Nanos> RttFromServiceTime(Nanos elapsed, uint16_t service_ticks) {
  if (service_ticks == kLongestServiceTime) return std::nullopt;
  return std::max<Nanos>(elapsed - service_ticks * kTimestampTick, 0);
}

}  // namespace spraynic::mrc
