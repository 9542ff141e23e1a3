// How long a receiver held a packet before it answered, as MRC and UET both report it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "lib/wire/mrc_packet.h"

namespace spraynic {

using mrc::kTimestampTick;
inline constexpr uint16_t kLongestServiceTime = 0xffff;

inline uint16_t ServiceTicks(Nanos spent) {
  return std::clamp<Nanos>(spent / kTimestampTick, 0, kLongestServiceTime);
}

// Nothing if the service time was too long to report.
inline std::optional<Nanos> RttFromServiceTime(Nanos elapsed, uint16_t service_ticks) {
  if (service_ticks == kLongestServiceTime) return std::nullopt;
  return std::max<Nanos>(elapsed - service_ticks * kTimestampTick, 0);
}

}  // namespace spraynic
