// What a device tells a watcher of its QPs, paths and queues. The records lie in shared memory.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <vector>

#include "drivers/driver.h"
#include "lib/nic/opcode_support.h"
#include "lib/transport/connection_status.h"
#include "lib/wire/address.h"

namespace spraynic {

struct QpRecord {
  uint32_t qpn;
  ibv_qp_type type;
  ibv_qp_state state;
  Transport transport;
  IpAddress peer;  // Zero if it has none.
  uint32_t peer_qpn;
  uint32_t unfinished;
  uint32_t evs;
  uint32_t bad_evs;
  uint64_t sent_bytes;
  uint64_t received_bytes;
  ConnectionStatus status;
};

// The EVs that take one way to one peer.
struct PathRecord {
  IpAddress peer;
  IpAddress usids;       // Zero without SRv6.
  uint16_t source_port;  // Zero with SRv6.
  uint16_t plane;
  uint32_t evs;
  uint32_t congested;
  uint32_t bad;
  uint32_t denied;
};

struct Inspection {
  Nanos begun_at = 0;
  PortMask live_ports = 0;
  std::vector<QpRecord> qps;
  std::vector<PathRecord> paths;
  std::vector<SendRing> rings;
};

}  // namespace spraynic
