// Network addresses.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "lib/base/bytes.h"

namespace spraynic {

using MacAddress = std::array<uint8_t, 6>;

// An IPv6 address, or an IPv4 address in its mapped form: the same 16 bytes as a RoCEv2 GID.
struct IpAddress {
  static IpAddress FromV4(uint32_t value) {
    IpAddress address;
    Store64(&address.bytes[8], kV4Prefix << 32 | value);
    return address;
  }
  static IpAddress FromV6(const uint8_t* bytes) { return LoadRaw<IpAddress>(bytes); }
  static absl::StatusOr<IpAddress> Parse(absl::string_view text);

  bool is_v4() const { return Load64(bytes.data()) == 0 && Load32(&bytes[8]) == kV4Prefix; }
  bool is_multicast() const { return is_v4() ? bytes[12] >> 4 == 0xe : bytes[0] == 0xff; }
  // The IPv4 address, or the last four bytes of an IPv6 one.
  uint32_t low32() const { return Load32(&bytes[12]); }
  std::string ToString() const;

  friend bool operator==(const IpAddress& a, const IpAddress& b) {
    return LoadRaw<unsigned __int128>(a.bytes.data()) == LoadRaw<unsigned __int128>(b.bytes.data());
  }
  template <typename State>
  friend State AbslHashValue(State state, const IpAddress& address) {
    return State::combine_contiguous(std::move(state), address.bytes.data(), address.bytes.size());
  }

  static constexpr uint64_t kV4Prefix = 0xffff;

  std::array<uint8_t, 16> bytes{};
};

}  // namespace spraynic
