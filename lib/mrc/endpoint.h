// Endpoint operations, which pass between nodes and need no connection (§7.3).
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/container/btree_map.h"
#include "lib/mrc/channel.h"
#include "lib/mrc/config.h"

namespace spraynic::mrc {

class Endpoint {
 public:
  // A mask is repeated for as long as a port is down, and forgotten when the repeats stop. So a
  // lost update does no lasting harm.
  static constexpr Nanos kRefreshInterval = 250 * kMillisecond;
  static constexpr Nanos kMaskLifetime = kSecond;

  // A node that some QP is connected to.
  struct Peer {
    PortMask ports = ~PortMask{0};
    Nanos ports_expire = kNever;
  };

  struct Answer {
    Nanos rtt;  // Less the peer's service time.
    Nanos arrival;
    uint8_t port;
  };

  // Its packets use the EV format and service time setting of `defaults`.
  Endpoint(Node& node, const ConnectionConfig& defaults)
      : node_(node), defaults_(defaults), next_id_(node.link.first_qpn >> 8) {}

  // The peer is kept informed, and its port mask current, while any holder lives.
  std::shared_ptr<Peer> Meet(const IpAddress& address);

  // Call when node.live_ports has changed.
  void OnPortsChanged(Nanos now);

  void Receive(const Received& received, Nanos now);

  Nanos deadline() const { return deadline_; }
  void OnTimer(Nanos now);

  // Sends an EV probe and returns its id, which is in use until EndProbe.
  uint16_t StartProbe(Channel& channel, const Path& path, Nanos now);
  // The same for either operation, as a controller asks for it.
  uint16_t StartRequest(const IpAddress& target, EvMode mode, const EndpointRequest& request,
                        const Path& path, uint8_t dscp, Nanos now);
  std::optional<Answer> AnswerTo(uint16_t id) const;
  // The round trip, less the peer's service time, once the answer has come.
  std::optional<Nanos> ProbeResult(uint16_t id) const;
  void EndProbe(uint16_t id) { probes_.erase(id); }

 private:
  struct PendingProbe {
    IpAddress target;
    EndpointOp op;
    std::optional<Answer> answer;
  };

  bool degraded() const { return node_.live_ports != FirstPorts(node_.link.port_count); }
  uint16_t SendRequest(Channel& channel, const EndpointRequest& request, const Path& path,
                       std::optional<uint8_t> dscp = std::nullopt);
  uint16_t Start(Channel& channel, EndpointRequest request, const Path& path, uint8_t dscp,
                 Nanos now);
  void ForgetPeersGone();
  void AnnouncePorts();
  void OnRequest(const Received& received, Nanos now);
  void OnResponse(const Received& received);

  Node& node_;
  ConnectionConfig defaults_;
  // Ordered, so that a seeded run sends its updates in the same order every time.
  absl::btree_map<std::array<uint8_t, 16>, std::weak_ptr<Peer>> peers_;
  size_t forget_at_ = 0;  // The size at which those that have gone are next looked for.
  absl::btree_map<uint16_t, PendingProbe> probes_;
  // Processes that share a host all see its responses, so each starts at a number of its own.
  uint16_t next_id_;
  Nanos deadline_ = kNever;
};

}  // namespace spraynic::mrc
