// One DPDK Ethernet device, with one queue each way.
#pragma once

#include <rte_ethdev.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "drivers/ethdev/mbuf_pool.h"
#include "drivers/ethdev/port_spec.h"
#include "lib/base/nanos.h"
#include "lib/wire/address.h"

namespace spraynic::ethdev {

// The most mbufs that a user of a port may hold in one queue of its own.
inline constexpr size_t kMaxQueuedFrames = 1024;

struct PortTraits {
  std::string name;
  MacAddress mac{};
  uint32_t max_frame_size = 0;
  double gbps = 0;
  Nanos host_delay = 0;
  bool is_software = false;
  // The PMD has finished with an mbuf's bytes by the time it accepts it.
  bool copies_on_send = false;
  bool sees_host_traffic = false;
  // Readable when frames are waiting. If there are none, the port must be polled.
  std::vector<int> descriptors;
};

class Port {
 public:
  // Starts DPDK and the named ports, or if none is named, every port that `eal_args` makes.
  static absl::StatusOr<std::vector<std::unique_ptr<Port>>> OpenAll(
      const std::vector<std::string>& names, const std::vector<std::string>& eal_args);

  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port();

  const PortTraits& traits() const { return traits_; }
  uint16_t id() const { return id_; }
  rte_mempool* pool() const { return pool_.get(); }
  // Mbufs with no buffer, to point at bytes that lie elsewhere.
  rte_mempool* pointer_pool() const { return pointer_pool_.get(); }

  // Asks the device only now and then.
  bool HasLink(Nanos now) {
    if (now >= next_link_check_) CheckLink(now);
    return link_;
  }

  size_t Receive(std::span<rte_mbuf*> mbufs);
  // Takes over the first mbufs, and returns how many.
  size_t Send(std::span<rte_mbuf*> mbufs);

 private:
  enum class Pmd { kAfPacket, kAfXdp, kTap, kMemif, kOther };

  explicit Port(std::string name) : traits_{.name = std::move(name)} {}

  absl::Status Create(const PortSpec& spec);
  absl::Status Adopt(uint16_t id);
  absl::Status Configure(const rte_eth_dev_info& device);
  absl::Status Describe(const rte_eth_dev_info& device);
  absl::Status AwaitServer();
  void CheckLink(Nanos now);
  void Redial(Nanos now);

  PortTraits traits_;
  uint16_t id_ = RTE_MAX_ETHPORTS;
  Pmd pmd_ = Pmd::kOther;
  rte_device* created_ = nullptr;  // Null for a device that EAL made, which outlives the port.
  unsigned interface_ = 0;         // The index of the kernel's interface, if there is one.
  bool dials_ = false;             // A memif client.
  bool started_ = false;           // Only a client may be open and not started.
  MbufPool pool_;
  MbufPool pointer_pool_;
  bool link_ = false;
  Nanos next_link_check_ = 0;
  Nanos next_dial_ = 0;
};

}  // namespace spraynic::ethdev
