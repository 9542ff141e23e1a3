#include "drivers/ethdev/steering.h"

#include <linux/if_packet.h>
#include <rte_flow.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/log.h"
#include "lib/wire/roce_packet.h"

namespace spraynic::ethdev {
namespace {

// Where a packet has the top 16 bits of its owner's number: the destination QP in the BTH, and the
// destination PDC in UET's PDS header.
constexpr int32_t kQpnOffset = 5, kPdcOffset = 10;
constexpr int kLowBits = 8;
static_assert(kLowBits == uet::kNumbersPerPdcBits);

// UDP to `udp_port`, with the bits of `mask` at `offset` in the payload equal to `value`.
bool AddRule(uint16_t port_id, rte_flow_item_type ip, uint16_t udp_port, int32_t offset,
             uint16_t value, uint16_t mask, uint16_t queue) {
  const rte_flow_item_udp udp_value{.hdr = {.dst_port = htobe16(udp_port)}};
  const rte_flow_item_udp udp_mask{.hdr = {.dst_port = UINT16_MAX}};
  std::array<uint8_t, 2> value_bytes{}, mask_bytes{};
  Store16(value_bytes.data(), value);
  Store16(mask_bytes.data(), mask);
  const rte_flow_item_raw raw_value{
      .relative = 1, .offset = offset, .length = value_bytes.size(), .pattern = value_bytes.data()};
  const rte_flow_item_raw raw_mask{.relative = 1,
                                   .search = 1,
                                   .reserved = (1 << 30) - 1,
                                   .offset = -1,
                                   .limit = UINT16_MAX,
                                   .length = UINT16_MAX,
                                   .pattern = mask_bytes.data()};
  const auto pattern = std::to_array<rte_flow_item>(
      {{.type = RTE_FLOW_ITEM_TYPE_ETH},
       {.type = ip},
       {.type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &udp_value, .mask = &udp_mask},
       {.type = RTE_FLOW_ITEM_TYPE_RAW, .spec = &raw_value, .mask = &raw_mask},
       {.type = RTE_FLOW_ITEM_TYPE_END}});
  const rte_flow_action_queue target{.index = queue};
  const auto actions = std::to_array<rte_flow_action>(
      {{.type = RTE_FLOW_ACTION_TYPE_QUEUE, .conf = &target}, {.type = RTE_FLOW_ACTION_TYPE_END}});
  const rte_flow_attr ingress{.ingress = 1};
  rte_flow_error error{};
  return rte_flow_create(port_id, &ingress, pattern.data(), actions.data(), &error) != nullptr;
}

}  // namespace

void Steering::NarrowToQueue(DriverInfo& info, int queue) const {
  info.first_qpn = std::max<uint32_t>(info.first_qpn, queue << shift_);
  info.last_qpn = std::min<uint32_t>(info.last_qpn, ((queue + 1) << shift_) - 1);
}

int Steering::OwnerOf(const Envelope& envelope, int here) const {
  static const uint32_t first_ordinary = DriverInfo().first_qpn;
  if (envelope.destination.is_multicast()) return kEveryQueue;
  std::optional<uint32_t> number;
  if (uet::IsUet(envelope, uet_port_)) {
    number = uet::OwnerOf(envelope);
  } else if (envelope.udp_payload.size() < roce::Bth::kSize) {
    return here;
  } else if (const uint32_t qpn = roce::Bth::Read(envelope.udp_payload.data()).qpn;
             qpn >= first_ordinary) {
    number = qpn;
  }
  if (!number) return kEveryQueue;
  const int owner = *number >> shift_;
  return owner < queue_count_ ? owner : here;
}

void Steering::OfferTo(const Port& port) const {
  if (queue_count_ == 1) return;
  const PortTraits& traits = port.traits();
  if (!traits.is_software) AddFlowRules(port.id());
  if (traits.pmd != Pmd::kAfPacket || traits.descriptors.empty()) return;
  ClassicBpf code = FanoutProgram();
  const sock_fprog program = code.program();
  setsockopt(traits.descriptors.front(), SOL_PACKET, PACKET_FANOUT_DATA, &program, sizeof program);
}

void Steering::AddFlowRules(uint16_t port_id) const {
  const int shift = shift_ - kLowBits;
  int taken = 0;
  for (const auto& [udp_port, offset] :
       {std::pair(uet_port_, kPdcOffset), std::pair(roce_port_, kQpnOffset)}) {
    for (const rte_flow_item_type ip : {RTE_FLOW_ITEM_TYPE_IPV4, RTE_FLOW_ITEM_TYPE_IPV6}) {
      for (int queue = 0; queue < queue_count_; ++queue) {
        if (AddRule(port_id, ip, udp_port, offset, queue << shift, UINT16_MAX << shift, queue))
          ++taken;
      }
    }
  }
  LogInfo(absl::StrCat("port ", port_id, " took ", taken, " rules that steer packets to queues"));
}

// Returns the queue. Offsets count from the IP header.
ClassicBpf Steering::FanoutProgram() const {
  ClassicBpf code;
  code.Load(BPF_H, SKF_AD_OFF + SKF_AD_PROTOCOL);
  code.When(ethernet::kTypeIpv4, [&] { EmitChoice(code, 0, /*v4=*/true); });
  code.When(ethernet::kTypeIpv6, [&] {
    code.Load(BPF_B, ipv6::kNextHeader);
    code.When(protocol::kIpv4, [&] { EmitChoice(code, ipv6::kSize, /*v4=*/true); });
    code.When(protocol::kIpv6, [&] { EmitChoice(code, ipv6::kSize, /*v4=*/false); });
    EmitChoice(code, 0, /*v4=*/false);
  });
  code.Return(0);
  return code;
}

void Steering::EmitChoice(ClassicBpf& code, uint32_t ip_offset, bool v4) const {
  const uint32_t ports = ip_offset + (v4 ? ipv4::kSize : ipv6::kSize);
  const auto choose_by = [&](uint32_t offset) {
    code.Load(BPF_H, ports + offset);
    code.ReturnAccumulatorShiftedRight(shift_ - kLowBits);
  };
  code.Load(BPF_B, ip_offset + (v4 ? ipv4::kProtocol : ipv6::kNextHeader));
  code.When(protocol::kUet, [&] { choose_by(kEntropyHeaderSize + kPdcOffset); });
  code.When(protocol::kUdp, [&] {
    code.Load(BPF_H, ports + udp::kDestinationPort);
    code.When(uet_port_, [&] { choose_by(udp::kSize + kPdcOffset); });
    choose_by(udp::kSize + kQpnOffset);
  });
  code.Return(0);
}

}  // namespace spraynic::ethdev
