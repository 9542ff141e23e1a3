#include "lib/neighbor/messages.h"

#include <algorithm>
#include <array>
#include <span>

#include "lib/wire/multicast_mac.h"

namespace spraynic::neighbor {
namespace {

constexpr size_t kShortestFrame = 60;

namespace arp {
constexpr size_t kSize = 28, kOperation = 6, kSenderMac = 8, kSender = 14, kTargetMac = 18,
                 kTarget = 24;
constexpr std::array<uint8_t, 6> kIpv4OnEthernet = {0, 1, 0x08, 0x00, 6, 4};
constexpr uint16_t kRequest = 1, kReply = 2;
}  // namespace arp

namespace icmp {
constexpr size_t kSize = 8, kType = 0, kCode = 1, kChecksum = 2;
constexpr uint8_t kEchoReply = 0, kEcho = 8, kEcho6 = 128, kEchoReply6 = 129;
constexpr uint8_t kHopLimit = 64;
}  // namespace icmp

namespace discovery {
constexpr size_t kFlags = 4, kTarget = 8, kOptions = 24, kOptionUnit = 8, kOptionMac = 2;
constexpr uint8_t kSolicitation = 135, kAdvertisement = 136;
constexpr uint8_t kSourceMacOption = 1, kTargetMacOption = 2;
constexpr uint8_t kRouter = 0x80, kSolicited = 0x40, kOverride = 0x20;
constexpr uint8_t kHopLimit = 255;  // Shows that no router has forwarded the message.
constexpr IpAddress kAllNodes{{0xff, 0x02, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};
}  // namespace discovery

uint64_t SumOf(Bytes bytes) {
  uint64_t sum = 0;
  for (size_t i = 0; i < bytes.size(); ++i) sum += i % 2 == 0 ? bytes[i] << 8 : bytes[i];
  return sum;
}

// Zero for a message whose checksum is right. IPv6's covers a pseudo-header (RFC 8200 §8.1).
uint16_t IcmpChecksum(const uint8_t* ip, Bytes message) {
  const uint64_t pseudo_header =
      IpVersionOf(ip) == 4
          ? 0
          : SumOf({ip + ipv6::kSource, 2 * sizeof(IpAddress)}) + message.size() + kIcmpv6;
  return ipv4::FoldChecksum(pseudo_header + SumOf(message));
}

struct IcmpPacket {
  const uint8_t* ip = nullptr;
  IpAddress source;
  IpAddress destination;
  Bytes message;
};

// Refuses IPv4 options and fragments, as the transports do.
std::optional<IcmpPacket> ReadIcmp(Bytes frame) {
  if (!IsControl(frame)) return std::nullopt;
  const Bytes packet = frame.subspan(ethernet::kSize);
  const uint8_t* ip = packet.data();
  const uint16_t type = Load16(&frame[ethernet::kType]);
  IcmpPacket read{.ip = ip};
  size_t start = 0;
  size_t end = 0;
  if (type == ethernet::kTypeIpv4 && ip[0] == ipv4::kVersionAndLength && ipv4::Checksum(ip) == 0 &&
      (Load16(ip + ipv4::kFragment) & ~ipv4::kDontFragment) == 0) {
    read.source = IpAddress::FromV4(Load32(ip + ipv4::kSource));
    read.destination = IpAddress::FromV4(Load32(ip + ipv4::kDestination));
    start = ipv4::kSize;
    end = Load16(ip + ipv4::kTotalLength);
  } else if (type == ethernet::kTypeIpv6 && packet.size() >= ipv6::kSize && IpVersionOf(ip) == 6) {
    read.source = IpAddress::FromV6(ip + ipv6::kSource);
    read.destination = IpAddress::FromV6(ip + ipv6::kDestination);
    if (read.source.is_v4() || read.destination.is_v4()) return std::nullopt;
    start = ipv6::kSize;
    end = start + Load16(ip + ipv6::kPayloadLength);
  }
  if (end < start + icmp::kSize || end > packet.size()) return std::nullopt;
  read.message = packet.subspan(start, end - start);
  if (read.source.is_multicast() || read.message[icmp::kCode] != 0 ||
      IcmpChecksum(ip, read.message) != 0) {
    return std::nullopt;
  }
  return read;
}

std::optional<Message> ReadArp(Bytes body) {
  if (body.size() < arp::kSize ||
      !std::ranges::equal(body.first(arp::kIpv4OnEthernet.size()), arp::kIpv4OnEthernet)) {
    return std::nullopt;
  }
  Message message{.sender = {IpAddress::FromV4(Load32(&body[arp::kSender])),
                             LoadRaw<MacAddress>(&body[arp::kSenderMac])}};
  const uint16_t operation = Load16(&body[arp::kOperation]);
  if (operation != arp::kRequest && operation != arp::kReply) return std::nullopt;
  const IpAddress target = IpAddress::FromV4(Load32(&body[arp::kTarget]));
  if (operation == arp::kRequest && target != message.sender.address) message.wanted = target;
  return message;
}

// RFC 4861 §7.1.
std::optional<Message> ReadDiscovery(Bytes frame) {
  const std::optional<IcmpPacket> packet = ReadIcmp(frame);
  if (!packet || packet->source.is_v4() || packet->message.size() < discovery::kOptions ||
      packet->ip[ipv6::kHopLimit] != discovery::kHopLimit) {
    return std::nullopt;
  }
  const uint8_t type = packet->message[icmp::kType];
  const bool asks = type == discovery::kSolicitation;
  const IpAddress target = IpAddress::FromV6(&packet->message[discovery::kTarget]);
  if ((!asks && type != discovery::kAdvertisement) || target.is_multicast() || target.is_v4()) {
    return std::nullopt;
  }
  Message message{
      .sender = {asks ? packet->source : target, LoadRaw<MacAddress>(&frame[ethernet::kSource])}};
  if (asks) message.wanted = target;
  message.overrides = false;  // The frame's source is only a guess.
  for (Bytes options = packet->message.subspan(discovery::kOptions); !options.empty();) {
    const size_t size = options.size() < 2 ? 0 : options[1] * discovery::kOptionUnit;
    if (size == 0 || size > options.size()) return std::nullopt;
    if (options[0] == (asks ? discovery::kSourceMacOption : discovery::kTargetMacOption)) {
      message.sender.mac = LoadRaw<MacAddress>(&options[discovery::kOptionMac]);
      message.overrides = asks || (packet->message[discovery::kFlags] & discovery::kOverride) != 0;
    }
    options = options.subspan(size);
  }
  return message;
}

Frame StartFrame(const MacAddress& from, const MacAddress& to, uint16_t type, size_t body_size) {
  Frame frame(std::max(ethernet::kSize + body_size, kShortestFrame));
  StoreRaw(&frame[ethernet::kDestination], to);
  StoreRaw(&frame[ethernet::kSource], from);
  Store16(&frame[ethernet::kType], type);
  return frame;
}

Frame ArpFrame(uint16_t operation, const Binding& from, const Binding& to) {
  Frame frame = StartFrame(from.mac, to.mac, kTypeArp, arp::kSize);
  uint8_t* body = &frame[ethernet::kSize];
  StoreRaw(body, arp::kIpv4OnEthernet);
  Store16(body + arp::kOperation, operation);
  StoreRaw(body + arp::kSenderMac, from.mac);
  Store32(body + arp::kSender, from.address.low32());
  if (operation == arp::kReply) StoreRaw(body + arp::kTargetMac, to.mac);
  Store32(body + arp::kTarget, to.address.low32());
  return frame;
}

Frame DiscoveryFrame(uint8_t type, uint8_t flags, const Binding& from, const Binding& to,
                     const IpAddress& target) {
  constexpr size_t kSize = discovery::kOptions + discovery::kOptionUnit;
  Frame frame = StartFrame(from.mac, to.mac, ethernet::kTypeIpv6, ipv6::kSize + kSize);
  uint8_t* ip = &frame[ethernet::kSize];
  Store32(ip, ipv6::FirstWord(0, 0));
  Store16(ip + ipv6::kPayloadLength, kSize);
  ip[ipv6::kNextHeader] = kIcmpv6;
  ip[ipv6::kHopLimit] = discovery::kHopLimit;
  StoreRaw(ip + ipv6::kSource, from.address);
  StoreRaw(ip + ipv6::kDestination, to.address);
  uint8_t* message = ip + ipv6::kSize;
  message[icmp::kType] = type;
  message[discovery::kFlags] = flags;
  StoreRaw(message + discovery::kTarget, target);
  uint8_t* option = message + discovery::kOptions;
  option[0] =
      type == discovery::kSolicitation ? discovery::kSourceMacOption : discovery::kTargetMacOption;
  option[1] = 1;
  StoreRaw(option + discovery::kOptionMac, from.mac);
  SealIcmp(ip, {message, kSize});
  return frame;
}

// A proxy gives way to the address's owner (RFC 4861 §7.2.8).
uint8_t AdvertisementFlags(Role role) {
  if (role == Role::kProxy) return 0;
  return discovery::kOverride | (role == Role::kRouter ? discovery::kRouter : 0);
}

Binding Group(const IpAddress& group) { return {group, MulticastMac(group)}; }

}  // namespace

void SealIcmp(const uint8_t* ip, std::span<uint8_t> message) {
  Store16(&message[icmp::kChecksum], 0);
  Store16(&message[icmp::kChecksum], IcmpChecksum(ip, message));
}

std::optional<Message> ReadMessage(Bytes frame) {
  if (!IsControl(frame)) return std::nullopt;
  const std::optional<Message> message = Load16(&frame[ethernet::kType]) == kTypeArp
                                             ? ReadArp(frame.subspan(ethernet::kSize))
                                             : ReadDiscovery(frame);
  return message && !IsGroupMac(message->sender.mac) ? message : std::nullopt;
}

Frame Question(const Binding& asker, const IpAddress& wanted) {
  if (wanted.is_v4()) return ArpFrame(arp::kRequest, asker, {wanted, kBroadcastMac});
  return DiscoveryFrame(discovery::kSolicitation, 0, asker, Group(SolicitedNodeGroup(wanted)),
                        wanted);
}

Frame Answer(const Binding& owner, const Binding& asker, Role role) {
  if (owner.address.is_v4()) return ArpFrame(arp::kReply, owner, asker);
  if (asker.address == IpAddress{}) return Announcement(owner, role);  // RFC 4861 §7.2.4.
  return DiscoveryFrame(discovery::kAdvertisement, discovery::kSolicited | AdvertisementFlags(role),
                        owner, asker, owner.address);
}

Frame Announcement(const Binding& owner, Role role) {
  if (owner.address.is_v4()) return Question(owner, owner.address);  // RFC 5227 §2.3.
  return DiscoveryFrame(discovery::kAdvertisement, AdvertisementFlags(role), owner,
                        Group(discovery::kAllNodes), owner.address);
}

std::optional<IpAddress> PingedAddress(Bytes frame) {
  const std::optional<IcmpPacket> packet = ReadIcmp(frame);
  if (!packet ||
      packet->message[icmp::kType] != (packet->source.is_v4() ? icmp::kEcho : icmp::kEcho6)) {
    return std::nullopt;
  }
  return packet->destination;
}

Frame PingReply(Bytes request, const MacAddress& own) {
  const bool v4 = Load16(&request[ethernet::kType]) == ethernet::kTypeIpv4;
  Frame reply(request.begin(), request.end());
  StoreRaw(&reply[ethernet::kDestination], LoadRaw<MacAddress>(&request[ethernet::kSource]));
  StoreRaw(&reply[ethernet::kSource], own);
  uint8_t* ip = &reply[ethernet::kSize];
  std::span<uint8_t> message;
  if (v4) {
    std::swap_ranges(ip + ipv4::kSource, ip + ipv4::kDestination, ip + ipv4::kDestination);
    ip[ipv4::kTtl] = icmp::kHopLimit;
    ipv4::RepairChecksum(ip);
    message = {ip + ipv4::kSize, ip + Load16(ip + ipv4::kTotalLength)};
  } else {
    std::swap_ranges(ip + ipv6::kSource, ip + ipv6::kDestination, ip + ipv6::kDestination);
    ip[ipv6::kHopLimit] = icmp::kHopLimit;
    message = {ip + ipv6::kSize, Load16(ip + ipv6::kPayloadLength)};
  }
  message[icmp::kType] = v4 ? icmp::kEchoReply : icmp::kEchoReply6;
  SealIcmp(ip, message);
  return reply;
}

IpAddress SolicitedNodeGroup(const IpAddress& address) {
  IpAddress group{{0xff, 0x02, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}};
  Store32(&group.bytes[12], address.low32() | 0xff000000);
  return group;
}

IpAddress LinkLocalAddress(const MacAddress& mac) {
  return {{0xfe, 0x80, 0, 0, 0, 0, 0, 0, static_cast<uint8_t>(mac[0] ^ 2), mac[1], mac[2], 0xff,
           0xfe, mac[3], mac[4], mac[5]}};
}

}  // namespace spraynic::neighbor
