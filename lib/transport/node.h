// What all connections of one NIC share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

#include "drivers/driver.h"
#include "lib/base/counters.h"
#include "lib/rdma/receive_queue.h"
#include "lib/transport/reorder_pool.h"
#include "lib/transport/retry_timer.h"
#include "lib/transport/scheduler.h"
#include "lib/transport/test_allowance.h"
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
  RetryPolicy RetryFor(const ibv_qp_attr& attributes) const {
    return RetryPolicy::ForRc(attributes.timeout, attributes.retry_cnt, ShortestTimeout(),
                              link.has_outages);
  }
  // For a sender that is no QP: it tries again at the pace of a usual one.
  RetryPolicy UsualRetry(Nanos patience) const {
    RetryPolicy retry = RetryPolicy::ForRc(0, RetryPolicy::kMaxLinear, ShortestTimeout());
    retry.patience = patience;
    return retry;
  }

  // What the port's frames hold beside `overhead` bytes of headers and trailer.
  uint32_t PayloadRoom(uint32_t overhead) const {
    return std::max(link.max_frame_size, overhead) - overhead;
  }

  // Unless one is asked for: SRv6 where the switches are known to follow uSIDs.
  EvMode EvModeFor(std::optional<EvMode> asked) const {
    return asked.value_or(link.source_routed ? EvMode::kSrv6 : EvMode::kUdpPort);
  }

  // How far to slow down a peer whose packets wait for their turn, from 0 to 1. It starts to rise
  // when reorder memory is half full.
  double Shortage() const { return std::max(2 * reorder_pool.occupancy() - 1, 0.0); }

  // A software receiver reads packets in bursts, so SACKs closer together than a burst are waste.
  uint32_t PacketsPerSack() const { return link.host_delay == 0 ? 4 : 16; }

  // From the address of the same family as `remote`, which the node must have.
  EnvelopeWriter::Spec EnvelopeSpec(const IpAddress& remote, const Route& route, EvMode mode) const;
  EnvelopeWriter EnvelopeTo(const IpAddress& remote, const Route& route, EvMode mode) const {
    return EnvelopeWriter(EnvelopeSpec(remote, route, mode));
  }

  WireConfig wire;
  const DriverInfo& link;
  std::function<Route(const IpAddress&, uint32_t qpn)> route_to;
  std::function<ReceiveQueue*(uint32_t number)> find_shared_queue;  // Null if there is none.
  Counters& counters;
  TxBurst& tx_burst;
  ReorderPool& reorder_pool;
  Scheduler& scheduler;
  PortMask live_ports;
  TestAllowance tests;
};

}  // namespace spraynic
