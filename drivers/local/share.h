// How processes share a host: each takes one share of its QP numbers.
#pragma once

#include <algorithm>
#include <cstdint>

#include "drivers/driver.h"

namespace spraynic {

inline constexpr uint32_t kSharesPerHost = 64;
inline constexpr uint32_t kQpnsPerShare = (1 << 24) / kSharesPerHost;
// Stands for all the shares of a host.
inline constexpr uint32_t kEveryShare = kSharesPerHost;

// The lowest numbers are those of management QPs, which every process has.
inline uint32_t ShareOf(uint32_t qpn) {
  static const uint32_t first_ordinary = DriverInfo().first_qpn;
  return qpn < first_ordinary ? kEveryShare : qpn / kQpnsPerShare % kSharesPerHost;
}

inline void NarrowToShare(DriverInfo& info, uint32_t share) {
  info.first_qpn = std::max(info.first_qpn, share * kQpnsPerShare);
  info.last_qpn = std::min(info.last_qpn, (share + 1) * kQpnsPerShare - 1);
}

// The local driver's next hops have the share in their top byte and the host below it.
constexpr uint32_t HostIn(NextHop hop) { return hop & 0xffffff; }
constexpr uint32_t ShareIn(NextHop hop) { return hop >> 24; }
constexpr NextHop HopTo(uint32_t host, uint32_t share) { return share << 24 | HostIn(host); }
// True of kMulticastHop too.
constexpr bool IsForMany(NextHop hop) { return ShareIn(hop) >= kEveryShare; }

}  // namespace spraynic
