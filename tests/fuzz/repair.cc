#include "tests/fuzz/repair.h"

#include "lib/neighbor/messages.h"
#include "lib/wire/frame.h"
#include "lib/wire/infiniband.h"
#include "lib/wire/uet_packet.h"
#include "lib/wire/uet_tss.h"

namespace spraynic::testing {
namespace {

void RepairPacket(std::span<uint8_t> packet, bool keep_lengths) {
  const bool is_v4 = !packet.empty() && packet[0] >> 4 == 4;
  const size_t header_size = is_v4 ? ipv4::kSize : ipv6::kSize;
  if (packet.size() < header_size) return;
  uint8_t* const ip = packet.data();
  const auto set_length = [&](uint8_t* at, size_t length) {
    if (!keep_lengths) Store16(at, length);
  };
  std::span<uint8_t> rest = packet.subspan(header_size);
  if (is_v4) {
    set_length(ip + ipv4::kTotalLength, packet.size());
    ipv4::RepairChecksum(ip);
  } else {
    set_length(ip + ipv6::kPayloadLength, rest.size());
  }
  uint8_t next = ip[is_v4 ? ipv4::kProtocol : ipv6::kNextHeader];
  if (next == protocol::kRouting && rest.size() >= srh::kSegments &&
      rest.size() >= srh::SizeOf(rest.data())) {
    next = rest[srh::kNextHeader];
    rest = rest.subspan(srh::SizeOf(rest.data()));
  }
  if (rest.size() < udp::kSize) return;
  if (next == protocol::kIpv4 || next == protocol::kIpv6) RepairPacket(rest, keep_lengths);
  if (next == protocol::kUdp) set_length(&rest[udp::kLength], rest.size());
  if (next == neighbor::kIcmp || next == neighbor::kIcmpv6) neighbor::SealIcmp(ip, rest);
}

}  // namespace

void Repair(std::span<uint8_t> frame, bool keep_lengths) {
  if (frame.size() < ethernet::kSize) return;
  if (Load16(&frame[ethernet::kType]) == neighbor::kTypeArp) return;
  RepairPacket(frame.subspan(ethernet::kSize), keep_lengths);

  Envelope envelope;
  if (ParseEnvelope(frame, envelope) != ParseResult::kOk) return;
  const Bytes body = envelope.udp_payload;
  if (body.size() < kIcrcSize) return;
  uint8_t* const trailer = frame.data() + (body.data() - frame.data()) + body.size() - kIcrcSize;
  if (!uet::IsUet(envelope, uet::kDefaultUdpPort)) {
    const bool has_bth = body.size() >= BasicBth<uint8_t>::kSize + kIcrcSize;
    if (has_bth) StoreIcrc(trailer, Icrc({envelope.ip, trailer}));
  } else if (!uet::TssHeader::Starts(body)) {
    Store32(trailer, ~ExtendCrc32c(kCrc32cStart, {SourceAddressIn(envelope.ip), trailer}));
  }
}

}  // namespace spraynic::testing
