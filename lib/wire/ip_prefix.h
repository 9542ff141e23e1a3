// An IP address with a prefix length.
#pragma once

#include <cstdint>
#include <string>

#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "lib/wire/address.h"

namespace spraynic {

inline constexpr int kAddressBits = 128;
inline constexpr uint32_t kNoHost = UINT32_MAX;

inline absl::uint128 Load128(const uint8_t* at) {
  return absl::MakeUint128(Load64(at), Load64(at + 8));
}
inline void Store128(uint8_t* at, absl::uint128 value) {
  Store64(at, absl::Uint128High64(value));
  Store64(at + 8, absl::Uint128Low64(value));
}

// The bits of an address that follow the first `length`.
inline absl::uint128 BitsAfter(int length) {
  return length == kAddressBits ? 0 : absl::Uint128Max() >> length;
}

struct IpPrefix {
  // IP/LEN. An address alone has the longest length.
  static absl::StatusOr<IpPrefix> Parse(absl::string_view text);

  bool Contains(const IpAddress& other) const;
  // The same prefix with a host part of zero.
  IpPrefix Network() const;
  // As it is written, so at most 32 for IPv4.
  int written_length() const { return address.is_v4() ? length - (kAddressBits - 32) : length; }
  std::string ToString() const;

  // As on an emulated fabric, host n has the host part n + 1. kNoHost outside the prefix.
  uint32_t HostOf(const IpAddress& other) const;
  IpAddress AddressOf(uint32_t host) const;

  bool operator==(const IpPrefix&) const = default;

  IpAddress address;
  int length = kAddressBits;  // In bits of the mapped form.
};

}  // namespace spraynic
