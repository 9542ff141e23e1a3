// What the addresses that programs use mean on the device's network.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "drivers/local/local_fabric.h"
#include "lib/rdmacm/port_table.h"

namespace spraynic::rdmacm {

inline constexpr uint8_t kPort = 1;
inline constexpr uint8_t kHopLimit = 64;

// On a local fabric, an address of this machine stands for whichever host listens at the port. On
// a DPDK port an address is a GID, and only loopback stands for something else.
class Network {
 public:
  struct Peer {
    IpAddress gid;
    uint64_t guid = 0;     // 0 if unknown.
    bool refuses = false;  // It is known that nothing listens there.
  };

  static absl::StatusOr<std::unique_ptr<Network>> Open(ibv_context* context);

  // Names this process, since all devices have the same node GUID.
  uint64_t guid() const { return guid_; }
  PortTable& ports() const { return *ports_; }

  bool CanBind(const IpAddress& address) const;
  bool CanReach(const IpAddress& destination) const;
  // The rest are for a destination that can be reached.
  IpAddress SourceFor(const IpAddress& destination) const;
  Peer Locate(uint16_t port_space, const IpAddress& destination, uint16_t port) const;
  const IpAddress& GidTowards(const IpAddress& peer) const { return gids_[GidIndex(peer)]; }
  ibv_ah_attr AddressOf(const IpAddress& gid, uint8_t traffic_class = 0) const;

  bool AloneOnHost() const { return !fabric_ || ProcessesOn(host()) <= 1; }
  bool HasEnded(uint64_t guid) const;

 private:
  Network() = default;

  uint32_t host() const;
  uint8_t GidIndex(const IpAddress& peer) const;
  bool IsOfThisMachine(const IpAddress& address) const;
  size_t ProcessesOn(uint32_t host) const;

  uint64_t guid_ = 0;
  std::vector<IpAddress> gids_;
  std::unique_ptr<LocalFabric> fabric_;  // Null on a DPDK port.
  std::unique_ptr<PortTable> ports_;
};

}  // namespace spraynic::rdmacm
