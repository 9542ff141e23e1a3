// Giving a port its queues and pools, and learning its traits.
#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/str_cat.h"
#include "drivers/ethdev/descriptors.h"
#include "drivers/ethdev/devargs.h"
#include "drivers/ethdev/eal.h"
#include "drivers/ethdev/interfaces.h"
#include "drivers/ethdev/port.h"
#include "drivers/ethdev/port_checks.h"
#include "lib/base/status.h"
#include "lib/wire/frame.h"
#include "lib/wire/ip.h"

namespace spraynic::ethdev {
namespace {

constexpr uint16_t kDescriptorCount = 512;
// The send backlog, frames to this NIC itself, those that wait for a neighbour or another queue,
// both hardware rings, and bursts in hand.
constexpr uint32_t kPoolSize = 3 * kMaxQueuedFrames + 2 * kDescriptorCount + 256;
// af_xdp keeps three rings of 2,048 buffers supplied.
constexpr uint32_t kAfXdpPoolSize = kPoolSize + 3 * 2048;

constexpr uint32_t kPmdDefaultBufferSize = 2048;  // Of memif's bsize and af_packet's framesz.
constexpr uint32_t kAfPacketSlotOverhead = 80 + RTE_VLAN_HLEN;
// Each object is exactly one page. XDP allows no more, and with less the pool would have gaps,
// which the PMD leaves out when it tells the kernel the pool's size.
constexpr uint32_t kAfXdpBufferSize =
    4096 - RTE_CACHE_LINE_SIZE - sizeof(rte_mbuf) - RTE_PKTMBUF_HEADROOM;
constexpr uint32_t kXdpHeadroom = 256;

constexpr double kUnknownGbps = 10;
constexpr Nanos kPolledHostDelay = 40 * kMicrosecond;
constexpr Nanos kKernelHostDelay = 200 * kMicrosecond;

uint32_t BufferSize(const rte_eth_dev_info& device, const char* key) {
  return NumberDevarg(device, key, kPmdDefaultBufferSize);
}

// The largest that both the device and the NIC can use.
uint32_t LargestMtu(const rte_eth_dev_info& device) {
  constexpr uint32_t kOverhead = RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN + 2 * RTE_VLAN_HLEN;
  return std::min<uint32_t>({kMaxFrameSize - ethernet::kSize, device.max_mtu,
                             std::max<uint32_t>(device.max_rx_pktlen - kOverhead, RTE_ETHER_MTU)});
}

}  // namespace

absl::Status Port::Configure(const rte_eth_dev_info& device) {
  const uint16_t queue_count = pools_.size();
  const uint16_t most = std::min(device.max_rx_queues, device.max_tx_queues);
  if (queue_count > most) {
    return absl::OutOfRangeError(
        absl::StrCat("it has ", most, " queues, so give --queues no more than that"));
  }
  rte_eth_conf config{};
  traits_.copies_on_send = (device.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) != 0 &&
                           (traits_.pmd == Pmd::kAfPacket ||
                            (traits_.pmd == Pmd::kMemif && Devarg(device, "zero-copy") != "yes"));
  if (traits_.copies_on_send) config.txmode.offloads = RTE_ETH_TX_OFFLOAD_MULTI_SEGS;
  if (traits_.pmd == Pmd::kOther || traits_.pmd == Pmd::kTap)
    config.rxmode.mtu = LargestMtu(device);
  // The cores then share the work of sorting whatever the device cannot steer.
  const uint64_t hashes = device.flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP);
  if (traits_.pmd == Pmd::kOther && queue_count > 1 && hashes != 0) {
    config.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    config.rx_adv_conf.rss_conf.rss_hf = hashes;
  }
  RETURN_IF_ERROR(
      DpdkResult(rte_eth_dev_configure(id_, queue_count, queue_count, &config), "configure it"));

  // The NIC filters by its groups. The flags of a host's interface are not ours to change.
  if (traits_.pmd == Pmd::kOther) rte_eth_allmulticast_enable(id_);
  for (uint16_t queue = 0; queue < queue_count; ++queue) RETURN_IF_ERROR(SetUpQueue(queue));
  return absl::OkStatus();
}

absl::Status Port::SetUpQueue(uint16_t queue) {
  const int socket = rte_eth_dev_socket_id(id_);
  const bool xdp = traits_.pmd == Pmd::kAfXdp;
  const uint16_t room = RTE_PKTMBUF_HEADROOM + (xdp ? kAfXdpBufferSize : kBufferSize);
  Pools& pools = pools_[queue];
  ASSIGN_OR_RETURN(pools.frames, MakeMbufPool(xdp ? kAfXdpPoolSize : kPoolSize, room, socket));
  ASSIGN_OR_RETURN(pools.chains, FrameChains::Make(socket));

  uint16_t rx_count = kDescriptorCount;
  uint16_t tx_count = kDescriptorCount;
  RETURN_IF_ERROR(
      DpdkResult(rte_eth_dev_adjust_nb_rx_tx_desc(id_, &rx_count, &tx_count), "size it"));
  const std::set<int> earlier = PacketDescriptors();
  RETURN_IF_ERROR(
      DpdkResult(rte_eth_rx_queue_setup(id_, queue, rx_count, socket, nullptr, pool(queue)),
                 "set up its receive queue"));
  if (const std::vector<int> added = DescriptorsSince(earlier); !added.empty()) {
    traits_.descriptors.push_back(added.front());
    tap_trigger_ = HideFromProgram(added.front());
  }
  return DpdkResult(rte_eth_tx_queue_setup(id_, queue, tx_count, socket, nullptr),
                    "set up its send queue");
}

absl::Status Port::Describe(const rte_eth_dev_info& device) {
  rte_ether_addr mac{};
  rte_eth_macaddr_get(id_, &mac);
  traits_.mac = LoadRaw<MacAddress>(mac.addr_bytes);
  const std::optional<Interface> interface = Interface::Numbered(traits_.interface);
  // The PMD's address is that of the kernel's end, and this is the other end of the wire.
  if (traits_.pmd == Pmd::kTap && interface) traits_.mac = MacBehindTap(interface->name);

  uint16_t mtu = 0;
  rte_eth_dev_get_mtu(id_, &mtu);
  uint32_t limit = ethernet::kSize + (interface ? interface->mtu : mtu);
  if (traits_.pmd == Pmd::kTap) limit = std::min<uint32_t>(limit, ethernet::kSize + mtu);
  if (traits_.pmd == Pmd::kMemif) limit = BufferSize(device, "bsize") - RTE_VLAN_HLEN;
  if (traits_.pmd == Pmd::kAfXdp)
    limit = std::min(limit, kAfXdpBufferSize - kXdpHeadroom - RTE_VLAN_HLEN);
  if (traits_.pmd == Pmd::kAfPacket) {
    limit = std::min(limit, BufferSize(device, "framesz") - kAfPacketSlotOverhead);
  }
  if (limit < kMinFrameSize) {
    return absl::OutOfRangeError(absl::StrCat(
        "its frames hold ", limit, " bytes, and the least is ", kMinFrameSize, "; raise its MTU"));
  }
  traits_.max_frame_size = std::min(limit, kMaxFrameSize);

  rte_eth_link link{};
  // Hardware has no speed until it has negotiated, so this waits for it.
  const bool has_speed = rte_eth_link_get(id_, &link) == 0 &&
                         link.link_speed != RTE_ETH_SPEED_NUM_NONE &&
                         link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN;
  traits_.gbps = has_speed ? link.link_speed / 1e3 : kUnknownGbps;
  traits_.host_delay = traits_.interface != 0 ? kKernelHostDelay : kPolledHostDelay;
  traits_.is_software = traits_.pmd != Pmd::kOther;
  traits_.sees_host_traffic = traits_.interface != 0;
  return absl::OkStatus();
}

}  // namespace spraynic::ethdev
