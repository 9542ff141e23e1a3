// ARP (RFC 826), IPv6 neighbour discovery (RFC 4861) and ping, in untagged Ethernet frames.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "lib/base/bytes.h"
#include "lib/wire/address.h"
#include "lib/wire/ip.h"

namespace spraynic::neighbor {

inline constexpr uint16_t kTypeArp = 0x0806;
inline constexpr uint8_t kIcmp = 1, kIcmpv6 = 58;
inline constexpr MacAddress kBroadcastMac = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};

using Frame = std::vector<uint8_t>;

struct Binding {
  IpAddress address;
  MacAddress mac{};
};

// Both protocols come to this: the sender tells where it is, and may ask where another is.
struct Message {
  Binding sender;  // The address is all zeros in a check for duplicates.
  std::optional<IpAddress> wanted;
  bool overrides = true;  // Whether it replaces another MAC address (RFC 4861 §7.2.5).
};

// What a station is to an address that it answers for.
enum class Role : uint8_t { kHost, kRouter, kProxy };

inline bool IsGroupMac(const MacAddress& mac) { return (mac[0] & 1) != 0; }

// Whether the frame is ARP or ICMP of either family. Cheap enough to ask of every frame.
inline bool IsControl(Bytes frame) {
  if (frame.size() < ethernet::kSize + ipv4::kSize) return false;
  const uint8_t* ip = &frame[ethernet::kSize];
  const uint16_t type = Load16(&frame[ethernet::kType]);
  if (type == ethernet::kTypeIpv4) return ip[ipv4::kProtocol] == kIcmp;
  if (type == ethernet::kTypeIpv6) return ip[ipv6::kNextHeader] == kIcmpv6;
  return type == kTypeArp;
}

// Fills in the checksum of `message`, which follows the IP header at `ip`.
void SealIcmp(const uint8_t* ip, std::span<uint8_t> message);

// Empty for any other frame, and for one that fails the checks of its specification.
std::optional<Message> ReadMessage(Bytes frame);

// In each of these the addresses are of one family, which chooses the protocol.
Frame Question(const Binding& asker, const IpAddress& wanted);
Frame Answer(const Binding& owner, const Binding& asker, Role role = Role::kHost);
// Tells the whole link, so that caches drop the MAC address of an earlier owner.
Frame Announcement(const Binding& owner, Role role = Role::kHost);

// The destination of a well-formed echo request.
std::optional<IpAddress> PingedAddress(Bytes frame);
// `request` has a PingedAddress.
Frame PingReply(Bytes request, const MacAddress& own);

// The group to which questions about an IPv6 address go (RFC 4291 §2.7.1).
IpAddress SolicitedNodeGroup(const IpAddress& address);
// RFC 4291 appendix A.
IpAddress LinkLocalAddress(const MacAddress& mac);

}  // namespace spraynic::neighbor
