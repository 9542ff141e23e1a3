#include "drivers/ethdev/steering.h"

#include <rte_flow.h>

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/str_cat.h"
#include "lib/base/log.h"
#include "lib/wire/roce_packet.h"

namespace spraynic::ethdev {
namespace {

// Of the top two bytes of the destination QP, in the BTH.
constexpr int32_t kQpnOffset = 5;

// UDP to `udp_port`, with the bits of `mask` in those two bytes equal to `value`.
bool AddRule(uint16_t port_id, rte_flow_item_type ip, uint16_t udp_port, uint16_t value,
             uint16_t mask, uint16_t queue) {
  const rte_flow_item_udp udp_value{.hdr = {.dst_port = htobe16(udp_port)}};
  const rte_flow_item_udp udp_mask{.hdr = {.dst_port = UINT16_MAX}};
  std::array<uint8_t, 2> value_bytes{}, mask_bytes{};
  Store16(value_bytes.data(), value);
  Store16(mask_bytes.data(), mask);
  const rte_flow_item_raw raw_value{.relative = 1,
                                    .offset = kQpnOffset,
                                    .length = value_bytes.size(),
                                    .pattern = value_bytes.data()};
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

// Whatever rules the device takes or refuses, OwnerOf still sees every frame.
void Steering::OfferTo(uint16_t port_id) const {
  const int shift = shift_ - 8;
  int taken = 0;
  for (const rte_flow_item_type ip : {RTE_FLOW_ITEM_TYPE_IPV4, RTE_FLOW_ITEM_TYPE_IPV6}) {
    for (int queue = 0; queue < queue_count_; ++queue) {
      taken += AddRule(port_id, ip, roce_port_, queue << shift, UINT16_MAX << shift, queue) ? 1 : 0;
    }
  }
  LogDebug(absl::StrCat("port ", port_id, " took ", taken, " of ", 2 * queue_count_,
                        " rules that steer by QP number"));
}

}  // namespace spraynic::ethdev
