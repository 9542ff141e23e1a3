// The MAC address of each peer on each port, learned from what it sends.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "lib/base/bytes.h"
#include "lib/base/ports.h"
#include "lib/wire/address.h"
#include "lib/wire/ip.h"
#include "lib/wire/route.h"

namespace spraynic::ethdev {

class Neighbors {
 public:
  // Frames for `peer` are broadcast until it is next heard, in case it has moved.
  NextHop Add(const IpAddress& peer);

  const MacAddress& MacOf(NextHop peer, int port) const { return macs_[peer][port]; }

  void Observe(Bytes frame, int port) {
    if (frame.size() < ethernet::kSize) return;
    const auto source = LoadRaw<MacAddress>(&frame[ethernet::kSource]);
    if (unheard_[port] != 0 || source != last_source_[port]) Learn(frame, source, port);
  }

 private:
  void Learn(Bytes frame, const MacAddress& source, int port);

  absl::flat_hash_map<IpAddress, NextHop> numbers_;
  std::vector<std::array<MacAddress, kMaxPorts>> macs_;
  // These two let a stream from a known peer pass without being parsed.
  std::array<uint32_t, kMaxPorts> unheard_{};
  std::array<MacAddress, kMaxPorts> last_source_{};
};

}  // namespace spraynic::ethdev
