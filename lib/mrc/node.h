// What all MRC connections of one NIC share.
#pragma once

#include <functional>

#include "drivers/driver.h"
#include "lib/base/counters.h"
#include "lib/mrc/config.h"
#include "lib/transport/reorder_buffer.h"
#include "lib/transport/tx_burst.h"

namespace spraynic::mrc {

struct Node {
  WireConfig wire;
  const DriverInfo& link;
  std::function<Route(const IpAddress&)> route_to;
  Counters& counters;
  TxBurst& tx_burst;
  ReorderPool& reorder_pool;
  PortMask live_ports;
};

// A packet that has passed the checks which need no QP.
struct Received {
  Packet packet;
  Nanos arrival = 0;
  uint8_t port = 0;
};

}  // namespace spraynic::mrc
