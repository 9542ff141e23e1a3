// What all connections of one NIC share.
#pragma once

#include <cstdint>
#include <functional>

#include "drivers/driver.h"
#include "lib/base/counters.h"
#include "lib/rdma/receive_queue.h"
#include "lib/transport/reorder_buffer.h"
#include "lib/transport/tx_burst.h"
#include "lib/wire/envelope_writer.h"
#include "lib/wire/infiniband.h"

namespace spraynic {

// The same for every node of a network.
struct WireConfig {
  uint16_t udp_port = kDefaultUdpPort;
  uint16_t control_pkey = kDefaultPkey;  // Of MRC's reliability packets.
  DscpPlan dscp;
};

struct Node {
  // Where hosts are software, a busy machine can keep a peer off the processor for this long. A
  // shorter retry timer would spend retries on that, and losses are found much sooner anyway.
  Nanos ShortestTimeout() const { return link.host_delay == 0 ? 0 : 50 * kMillisecond; }

  // From the address of the same family as `remote`, which the node must have.
  EnvelopeWriter EnvelopeTo(const IpAddress& remote, const Route& route, EvMode mode) const;

  WireConfig wire;
  const DriverInfo& link;
  std::function<Route(const IpAddress&, uint32_t qpn)> route_to;
  std::function<ReceiveQueue*(uint32_t number)> find_shared_queue;  // Null if there is none.
  Counters& counters;
  TxBurst& tx_burst;
  ReorderPool& reorder_pool;
  PortMask live_ports;
};

}  // namespace spraynic
