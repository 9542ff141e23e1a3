#include "drivers/ethdev/frame_filters.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>

#include <algorithm>
#include <cstddef>

#include "drivers/ethdev/vlan.h"
#include "lib/neighbor/messages.h"
#include "lib/wire/ip.h"

namespace spraynic::ethdev {
namespace {

class Classifier : public BpfAssembler {
 public:
  // `copy_helper` reads bytes of the frame. A frame must show `vlan`, if there is one.
  Classifier(int32_t copy_helper, std::optional<VlanTag> vlan, const EthdevOptions& options,
             const std::vector<IpAddress>& addresses)
      : copy_helper_(copy_helper) {
    Label v4, v6, ports, found;
    SkipEthernet(vlan, v4);
    SkipTunnel(v4, v6);
    Place(v6);
    MatchIpv6(addresses, ports);
    Place(v4);
    MatchIpv4(addresses);
    Place(ports);
    JumpIf(BPF_JEQ, kProtocol, protocol::kUet, found);
    JumpIf(BPF_JNE, kProtocol, protocol::kUdp, other());
    JumpIf(BPF_JEQ, kPort, htobe16(options.roce_port), found);
    JumpIf(BPF_JNE, kPort, htobe16(options.uet_port), other());
    Place(found);
  }

 private:
  static constexpr Register kOffset = kR7, kProtocol = kR8, kPort = kR9;
  static constexpr int16_t kCopy = -64;  // The place on the stack of the header in hand.
  static constexpr size_t kPortsSize = 4;

  void Fetch(size_t size) {
    Combine(BPF_MOV, kR1, kContext);
    Combine(BPF_MOV, kR2, kOffset);
    Combine(BPF_MOV, kR3, kFramePointer);
    Compute(BPF_ADD, kR3, kCopy);
    Compute(BPF_MOV, kR4, size);
    Call(copy_helper_);
    JumpIf(BPF_JNE, kR0, 0, other());
  }

  // Fields keep the network's byte order.
  void Read(uint8_t size, Register to, size_t field) {
    Load(size, to, kFramePointer, kCopy + field);
  }

  void Expect(uint8_t size, size_t field, uint32_t value, int32_t mask = -1) {
    Read(size, kR0, field);
    Compute(BPF_AND, kR0, mask);
    JumpIf(BPF_JNE, kR0, value, other());
  }

  // Goes on if the packet is IPv6.
  void SkipEthernet(std::optional<VlanTag> vlan, Label& v4) {
    const size_t tag_size = vlan ? RTE_VLAN_HLEN : 0;
    Compute(BPF_MOV, kOffset, 0);
    Fetch(ethernet::kSize + tag_size);
    if (vlan) {
      Expect(BPF_H, ethernet::kType, htobe16(ETH_P_8021Q));
      Expect(BPF_H, ethernet::kSize, htobe16(vlan->id), htobe16(kVlanIdMask));
    }
    Compute(BPF_MOV, kOffset, ethernet::kSize + tag_size);
    Read(BPF_H, kR0, ethernet::kType + tag_size);
    JumpIf(BPF_JEQ, kR0, htobe16(ethernet::kTypeIpv4), v4);
    JumpIf(BPF_JNE, kR0, htobe16(ethernet::kTypeIpv6), other());
  }

  // Goes on if IPv6 is inside.
  void SkipTunnel(Label& v4, Label& v6) {
    Label inner;
    Fetch(ipv6::kSize);
    Read(BPF_B, kProtocol, ipv6::kNextHeader);
    JumpIf(BPF_JEQ, kProtocol, protocol::kUdp, v6);
    JumpIf(BPF_JEQ, kProtocol, protocol::kUet, v6);
    Compute(BPF_ADD, kOffset, ipv6::kSize);
    JumpIf(BPF_JNE, kProtocol, protocol::kRouting, inner);
    Fetch(srh::kSegments);
    Read(BPF_B, kProtocol, srh::kNextHeader);
    Read(BPF_B, kR0, srh::kExtensionLength);
    Compute(BPF_MUL, kR0, 8);
    Compute(BPF_ADD, kR0, srh::kSegments);
    Combine(BPF_ADD, kOffset, kR0);
    Place(inner);
    JumpIf(BPF_JEQ, kProtocol, protocol::kIpv4, v4);
    JumpIf(BPF_JNE, kProtocol, protocol::kIpv6, other());
  }

  // With no address of the family, it expects the unspecified one, to which nothing is sent.
  void ExpectDestination(size_t field, bool v4, const std::vector<IpAddress>& addresses) {
    const auto found = std::ranges::find(addresses, v4, &IpAddress::is_v4);
    const IpAddress own = found == addresses.end() ? IpAddress() : *found;
    const Bytes bytes = Bytes(own.bytes).last(v4 ? 4 : 16);
    for (size_t at = 0; at < bytes.size(); at += 4) {
      Expect(BPF_W, field + at, LoadRaw<uint32_t>(&bytes[at]));
    }
  }

  void MatchIpv6(const std::vector<IpAddress>& addresses, Label& ports) {
    Fetch(ipv6::kSize + kPortsSize);
    ExpectDestination(ipv6::kDestination, /*v4=*/false, addresses);
    Read(BPF_B, kProtocol, ipv6::kNextHeader);
    Read(BPF_H, kPort, ipv6::kSize + udp::kDestinationPort);
    Jump(ports);
  }

  void MatchIpv4(const std::vector<IpAddress>& addresses) {
    Fetch(ipv4::kSize + kPortsSize);
    Expect(BPF_B, 0, ipv4::kVersionAndLength);
    Expect(BPF_H, ipv4::kFragment, 0, htobe16(static_cast<uint16_t>(~ipv4::kDontFragment)));
    ExpectDestination(ipv4::kDestination, /*v4=*/true, addresses);
    Read(BPF_B, kProtocol, ipv4::kProtocol);
    Read(BPF_H, kPort, ipv4::kSize + udp::kDestinationPort);
  }

  const int32_t copy_helper_;
};

}  // namespace

// The kernel has taken off any VLAN tag.
std::vector<sock_filter> PacketSocketFilter(const EthdevOptions& options) {
  constexpr uint32_t kWhole = UINT32_MAX, kNothing = 0;
  std::vector<sock_filter> code;
  const auto load = [&](uint16_t size, uint32_t at) {
    code.push_back({.code = static_cast<uint16_t>(BPF_LD | BPF_ABS | size), .k = at});
  };
  const auto keep = [&](uint32_t bytes) { code.push_back({.code = BPF_RET | BPF_K, .k = bytes}); };
  const auto when = [&](uint32_t value, const auto& emit_body) {
    const size_t test = code.size();
    code.push_back({.code = BPF_JMP | BPF_JEQ | BPF_K, .k = value});
    emit_body();
    code[test].jf = code.size() - test - 1;
  };
  const auto pass_any_of = [&](std::initializer_list<uint32_t> values) {
    for (const uint32_t value : values) when(value, [&] { keep(kWhole); });
  };
  const auto judge_ip = [&](size_t protocol_field, size_t header_size) {
    load(BPF_B, ethernet::kSize + protocol_field);
    when(protocol::kUdp, [&] {
      load(BPF_H, ethernet::kSize + header_size + udp::kDestinationPort);
      pass_any_of({options.roce_port, options.uet_port});
      keep(kNothing);
    });
    pass_any_of({protocol::kUet, protocol::kIpv4, protocol::kIpv6, protocol::kRouting,
                 neighbor::kIcmp, neighbor::kIcmpv6});
    keep(kNothing);
  };

  load(BPF_W, SKF_AD_OFF + SKF_AD_PKTTYPE);
  when(PACKET_OUTGOING, [&] { keep(kNothing); });
  load(BPF_H, ethernet::kType);
  when(ethernet::kTypeIpv4, [&] { judge_ip(ipv4::kProtocol, ipv4::kSize); });
  when(ethernet::kTypeIpv6, [&] { judge_ip(ipv6::kNextHeader, ipv6::kSize); });
  pass_any_of({neighbor::kTypeArp});
  keep(kNothing);
  return code;
}

BpfAssembler TransportTest(bpf_prog_type type, const EthdevOptions& options,
                           const std::vector<IpAddress>& addresses) {
  // Only XDP comes before the kernel takes off the tag.
  const bool xdp = type == BPF_PROG_TYPE_XDP;
  return Classifier(xdp ? BPF_FUNC_xdp_load_bytes : BPF_FUNC_skb_load_bytes,
                    xdp ? options.vlan : std::nullopt, options, addresses);
}

}  // namespace spraynic::ethdev
