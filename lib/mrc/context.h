// What the requester and the responder of one QP share.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "lib/mrc/channel.h"
#include "lib/mrc/config.h"
#include "lib/mrc/endpoint.h"
#include "lib/rdma/work_queues.h"

namespace spraynic::mrc {

struct Context {
  Node& node() const { return channel.node(); }
  void Count(Counter counter, uint64_t amount = 1) const { node().counters.Add(counter, amount); }

  uint32_t SackThreshold() const {
    return config.sack_threshold.value_or(node().PacketsPerSack() * mtu - 1);
  }

  // The planes on which both ends have a link, as far as is known.
  PortMask ReachablePlanes() const {
    const PortMask both = node().live_ports & peer->ports;
    return both != 0 && !channel.paths().crosses_planes() ? both : node().live_ports;
  }
  // Where paths cross planes, a dead port of the peer's rules out some EVs of each plane instead.
  bool EndsAtDeadPort(Ev ev) const {
    const std::optional<uint32_t> port = channel.paths().CrossingTo(ev);
    return port && !HasPort(peer->ports, *port);
  }

  ConnectionConfig config;
  WorkQueues& queues;
  Channel channel;
  std::shared_ptr<Endpoint::Peer> peer;
  uint32_t peer_qpn;
  uint32_t mtu;  // A power of two.
};

}  // namespace spraynic::mrc
