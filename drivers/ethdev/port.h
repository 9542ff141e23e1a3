// One DPDK Ethernet device, with one or more pairs of queues. One thread at a time uses each pair.
#pragma once

#include <rte_ethdev.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "drivers/ethdev/descriptors.h"
#include "drivers/ethdev/frame_chains.h"
#include "drivers/ethdev/mbuf_pool.h"
#include "drivers/ethdev/memif_control.h"
#include "drivers/ethdev/port_spec.h"
#include "drivers/ethdev/xdp_hook.h"
#include "lib/base/nanos.h"
#include "lib/wire/address.h"

namespace spraynic::ethdev {

// The most mbufs that a user of a port may hold in one queue of its own.
inline constexpr size_t kMaxQueuedFrames = 1024;

enum class Pmd : uint8_t { kAfPacket, kAfXdp, kTap, kMemif, kOther };

struct PortTraits {
  std::string name;
  Pmd pmd = Pmd::kOther;
  unsigned interface = 0;  // The index of the kernel's interface, if there is one.
  MacAddress mac{};
  uint32_t max_frame_size = 0;  // A VLAN tag may be added to it.
  double gbps = 0;
  Nanos host_delay = 0;
  bool is_software = false;
  // The PMD has finished with an mbuf's bytes by the time it accepts it.
  bool copies_on_send = false;
  bool sees_host_traffic = false;
  // One for each queue, readable when frames are waiting. With none, the port must be polled.
  std::vector<int> descriptors;
};

class Port {
 public:
  // Starts DPDK and the named ports, or if none is named, every port that `eal_args` makes.
  static absl::StatusOr<std::vector<std::unique_ptr<Port>>> OpenAll(
      const std::vector<std::string>& names, const std::vector<std::string>& eal_args,
      int queue_count = 1);

  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port();

  const PortTraits& traits() const { return traits_; }
  uint16_t id() const { return id_; }
  // Of a port named af_xdp:IFACE, unless the user gave it a program.
  const std::optional<XdpHook>& xdp_hook() const { return xdp_hook_; }
  rte_mempool* pool(int queue = 0) const { return pools_[queue].frames.get(); }
  FrameChains& chains(int queue = 0) { return pools_[queue].chains; }

  // Asks the device only now and then. Any thread may call it.
  bool HasLink(Nanos now) {
    if (now >= next_link_check_.load(std::memory_order_relaxed)) CheckLink(now);
    return shared_.linked.load(std::memory_order_relaxed);
  }

  size_t Receive(std::span<rte_mbuf*> mbufs, int queue = 0);
  // Takes over the first mbufs, and returns how many.
  size_t Send(std::span<rte_mbuf*> mbufs, int queue = 0) const;

 private:
  struct Pools {
    MbufPool frames;
    FrameChains chains;
  };

  Port(std::string name, int queue_count)
      : traits_{.name = std::move(name)},
        pools_(queue_count),
        shared_{.queue_count = queue_count} {}

  static absl::StatusOr<std::unique_ptr<Port>> Open(const PortSpec& spec, int queue_count);
  absl::Status Create(const PortSpec& spec);
  absl::Status Adopt(uint16_t id);
  absl::Status Configure(const rte_eth_dev_info& device);
  absl::Status SetUpQueue(uint16_t queue);
  absl::Status Describe(const rte_eth_dev_info& device);
  absl::Status TakeXdpHook();
  absl::Status AwaitServer();
  void CheckLink(Nanos now);
  void Redial(Nanos now);

  PortTraits traits_;
  uint16_t id_ = RTE_MAX_ETHPORTS;
  rte_device* created_ = nullptr;  // Null for a device that EAL made, which outlives the port.
  bool dials_ = false;             // A memif client.
  bool started_ = false;           // Only a client may be open and not started.
  std::vector<Pools> pools_;       // One for each queue.
  std::optional<XdpHook> xdp_hook_;
  TapTrigger tap_trigger_ = nullptr;
  SocketOwner shared_;  // With the thread that serves a memif's sockets.
  std::atomic<Nanos> next_link_check_ = 0;
  std::mutex checking_link_;
  Nanos next_dial_ = 0;
  std::atomic<bool> heard_ = false;  // A kernel port has had a frame since the last check.
};

}  // namespace spraynic::ethdev
