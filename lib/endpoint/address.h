// Where a message endpoint is, and how it knows who sent a message.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <utility>

#include "lib/wire/address.h"

namespace spraynic::endpoint {

// Both kinds of address are a PIDonFEP and then a resource index, of 12 bits each.
inline constexpr uint32_t kLargestAddress = 0xffffff;

// What every packet says of its sender, in a form that is quick to sort.
struct Identity {
  friend auto operator<=>(const Identity&, const Identity&) = default;

  uint32_t number = 0;
  uint64_t ip_high = 0;
  uint64_t ip_low = 0;
};

struct EndpointAddress {
  Identity identity() const {
    return {number, LoadRaw<uint64_t>(&ip.bytes[0]), LoadRaw<uint64_t>(&ip.bytes[8])};
  }

  friend bool operator==(const EndpointAddress&, const EndpointAddress&) = default;
  template <typename State>
  friend State AbslHashValue(State state, const EndpointAddress& address) {
    return State::combine(std::move(state), address.ip, address.number, address.relative);
  }

  IpAddress ip;
  uint32_t number = 0;               // The absolute address. 0 if only the relative one is known.
  std::optional<uint32_t> relative;  // Within the job. If there is one, requests carry it.
};

}  // namespace spraynic::endpoint
