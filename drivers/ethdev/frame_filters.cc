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
  Classifier(bool xdp, const EthdevOptions& options, const std::vector<IpAddress>& addresses)
      : xdp_(xdp) {
    Label v4, v6, ports, found;
    // Only XDP comes before the kernel takes off the tag.
    SkipEthernet(xdp ? options.vlan : std::nullopt, v4);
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
  static constexpr Register kHeader = kR2, kOffset = kR7, kProtocol = kR8, kPort = kR9;
  static constexpr int32_t kCopySize = 64;
  static constexpr size_t kPortsSize = 4;

  // Points kHeader at `size` bytes from kOffset on. After XDP they may lie in pieces.
  void Fetch(size_t size) { xdp_ ? PointAt(size) : Copy(size); }

  void PointAt(size_t size) {
    Load(BPF_W, kHeader, kContext, offsetof(xdp_md, data));
    Combine(BPF_ADD, kHeader, kOffset);
    Combine(BPF_MOV, kR3, kHeader);
    Compute(BPF_ADD, kR3, size);
    Load(BPF_W, kR4, kContext, offsetof(xdp_md, data_end));
    JumpIfAbove(kR3, kR4, other());
  }

  void Copy(size_t size) {
    const auto point_at_stack = [this](Register to) {
      Combine(BPF_MOV, to, kFramePointer);
      Compute(BPF_ADD, to, -kCopySize);
    };
    Combine(BPF_MOV, kR1, kContext);
    Combine(BPF_MOV, kR2, kOffset);
    point_at_stack(kR3);
    Compute(BPF_MOV, kR4, size);
    Call(BPF_FUNC_skb_load_bytes);
    JumpIf(BPF_JNE, kR0, 0, other());
    point_at_stack(kHeader);
  }

  // Fields keep the network's byte order.
  void Read(uint8_t size, Register to, size_t field) { Load(size, to, kHeader, field); }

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

  const bool xdp_;
};

}  // namespace

// The kernel has taken off any VLAN tag.
ClassicBpf PacketSocketFilter(const EthdevOptions& options) {
  constexpr uint32_t kWhole = UINT32_MAX, kNothing = 0;
  ClassicBpf code;
  const auto pass_only = [&](std::initializer_list<uint32_t> values) {
    for (const uint32_t value : values) code.ReturnWhen(value, kWhole);
    code.Return(kNothing);
  };
  const auto judge_ip = [&](size_t protocol_field, size_t header_size) {
    code.Load(BPF_B, ethernet::kSize + protocol_field);
    code.When(protocol::kUdp, [&] {
      code.Load(BPF_H, ethernet::kSize + header_size + udp::kDestinationPort);
      pass_only({options.roce_port, options.uet_port});
    });
    pass_only({protocol::kUet, protocol::kIpv4, protocol::kIpv6, protocol::kRouting,
               neighbor::kIcmp, neighbor::kIcmpv6});
  };

  code.Load(BPF_W, SKF_AD_OFF + SKF_AD_PKTTYPE);
  code.ReturnWhen(PACKET_OUTGOING, kNothing);
  code.Load(BPF_H, ethernet::kType);
  code.When(ethernet::kTypeIpv4, [&] { judge_ip(ipv4::kProtocol, ipv4::kSize); });
  code.When(ethernet::kTypeIpv6, [&] { judge_ip(ipv6::kNextHeader, ipv6::kSize); });
  pass_only({neighbor::kTypeArp});
  return code;
}

BpfAssembler TransportTest(bpf_prog_type type, const EthdevOptions& options,
                           const std::vector<IpAddress>& addresses) {
  return Classifier(type == BPF_PROG_TYPE_XDP, options, addresses);
}

}  // namespace spraynic::ethdev
