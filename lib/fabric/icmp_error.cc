#include "lib/fabric/icmp_error.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "lib/neighbor/messages.h"
#include "lib/neighbor/next_hops.h"

namespace spraynic {
namespace {

struct TypeAndCode {
  uint8_t type;
  uint8_t code;
};

// By IcmpError::Kind. The last three are only for IPv6.
constexpr std::array<TypeAndCode, 5> kIpv4Codes = {{{3, 0}, {3, 1}, {3, 3}, {3, 4}, {11, 0}}};
constexpr std::array<TypeAndCode, 8> kIpv6Codes = {
    {{1, 0}, {1, 3}, {1, 4}, {2, 0}, {3, 0}, {4, 0}, {4, 4}, {1, 2}}};
// Destination unreachable, source quench, redirect, time exceeded and parameter problem.
constexpr std::array<uint8_t, 5> kIpv4ErrorTypes = {3, 4, 5, 11, 12};
constexpr uint8_t kFirstIpv6Query = 128;

constexpr size_t kHeaderSize = 8, kValue = 4;
constexpr size_t kLongestIpv4 = 576, kLongestIpv6 = 1280;
constexpr uint8_t kHopLimit = 64;
constexpr uint8_t kInternetworkControl = 0xc0;

bool DeservesError(const FrameView& cause) {
  const bool v4 = !cause.is_ipv6();
  if (!neighbor::IsUnicast(SourceOf(cause)) || !neighbor::IsUnicast(DestinationOf(cause)) ||
      (v4 && (Load16(cause.ip() + ipv4::kFragment) & kFragmentOffsetMask) != 0)) {
    return false;
  }
  const auto [message, protocol] = UpperLayerOf(cause);
  if (protocol != (v4 ? neighbor::kIcmp : neighbor::kIcmpv6)) return true;
  if (message >= cause.bytes + cause.header_size) return false;
  return v4 ? std::ranges::count(kIpv4ErrorTypes, *message) == 0 : *message >= kFirstIpv6Query;
}

void WriteIpv4(uint8_t* ip, size_t size, const IpAddress& from, const IpAddress& to) {
  ip[0] = ipv4::kVersionAndLength;
  ip[ipv4::kTos] = kInternetworkControl;
  Store16(ip + ipv4::kTotalLength, size);
  ip[ipv4::kTtl] = kHopLimit;
  ip[ipv4::kProtocol] = neighbor::kIcmp;
  Store32(ip + ipv4::kSource, from.low32());
  Store32(ip + ipv4::kDestination, to.low32());
  ipv4::RepairChecksum(ip);
}

void WriteIpv6(uint8_t* ip, size_t size, const IpAddress& from, const IpAddress& to) {
  Store32(ip, ipv6::FirstWord(0, 0));
  Store16(ip + ipv6::kPayloadLength, size - ipv6::kSize);
  ip[ipv6::kNextHeader] = neighbor::kIcmpv6;
  ip[ipv6::kHopLimit] = kHopLimit;
  StoreRaw(ip + ipv6::kSource, from);
  StoreRaw(ip + ipv6::kDestination, to);
}

}  // namespace

std::vector<uint8_t> MakeIcmpError(const FrameView& cause, IcmpError error, const IpAddress& source,
                                   size_t max_frame_size) {
  if (!DeservesError(cause)) return {};
  const bool v4 = !cause.is_ipv6();
  const size_t ip_size = v4 ? ipv4::kSize : ipv6::kSize;
  const size_t longest =
      std::min(v4 ? kLongestIpv4 : kLongestIpv6, max_frame_size - ethernet::kSize);
  const size_t quoted =
      std::min(cause.header_size - ethernet::kSize, longest - ip_size - kHeaderSize);
  const size_t size = ip_size + kHeaderSize + quoted;

  std::vector<uint8_t> frame(ethernet::kSize + size);
  StoreRaw(&frame[ethernet::kDestination], LoadRaw<MacAddress>(cause.bytes + ethernet::kSource));
  Store16(&frame[ethernet::kType], v4 ? ethernet::kTypeIpv4 : ethernet::kTypeIpv6);
  uint8_t* ip = &frame[ethernet::kSize];
  (v4 ? WriteIpv4 : WriteIpv6)(ip, size, source, SourceOf(cause));
  uint8_t* message = ip + ip_size;
  StoreRaw(message, v4 ? kIpv4Codes.at(error.kind) : kIpv6Codes.at(error.kind));
  Store32(message + kValue, error.value);
  std::memcpy(message + kHeaderSize, cause.ip(), quoted);
  neighbor::SealIcmp(ip, {message, kHeaderSize + quoted});
  return frame;
}

}  // namespace spraynic
