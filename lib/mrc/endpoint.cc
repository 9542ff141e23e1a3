#include "lib/mrc/endpoint.h"

#include <algorithm>

#include "lib/mrc/service_time.h"

namespace spraynic::mrc {

std::shared_ptr<Endpoint::Peer> Endpoint::Meet(const IpAddress& address) {
  if (peers_.size() >= forget_at_) ForgetPeersGone();
  std::weak_ptr<Peer>& known = peers_[address.bytes];
  std::shared_ptr<Peer> peer = known.lock();
  if (peer == nullptr) {
    known = peer = std::make_shared<Peer>();
    if (degraded()) deadline_ = 0;
  }
  return peer;
}

void Endpoint::OnPortsChanged(Nanos now) {
  AnnouncePorts();
  deadline_ = std::min(deadline_, now + kRefreshInterval);
}

void Endpoint::OnTimer(Nanos now) {
  if (degraded()) AnnouncePorts();
  bool masks_remain = false;
  for (const auto& [address, known] : peers_) {
    const std::shared_ptr<Peer> peer = known.lock();
    if (peer == nullptr) continue;
    if (peer->ports_expire <= now) *peer = Peer();
    masks_remain |= peer->ports_expire != kNever;
  }
  deadline_ = masks_remain || (degraded() && !peers_.empty()) ? now + kRefreshInterval : kNever;
}

void Endpoint::ForgetPeersGone() {
  absl::erase_if(peers_, [](const auto& entry) { return entry.second.expired(); });
  forget_at_ = 2 * peers_.size() + 1;
}

// On every live port, since the peer may have lost some of its own.
void Endpoint::AnnouncePorts() {
  ForgetPeersGone();
  for (const auto& [address, known] : peers_) {
    Channel channel(node_, IpAddress{address}, kEndpointQpn, defaults_.ev_mode, next_id_);
    for (int port = 0; port < node_.link.port_count; ++port) {
      if (!HasPort(node_.live_ports, port)) continue;
      SendRequest(channel, {.op = EndpointOp::kPortStatus, .port_mask = node_.live_ports},
                  channel.paths().PathOf({.plane = static_cast<uint16_t>(port), .slot = 0}));
    }
  }
}

uint16_t Endpoint::SendRequest(Channel& channel, const EndpointRequest& request, const Path& path,
                               std::optional<uint8_t> dscp) {
  channel.Send({.qpn = kEndpointQpn, .psn = next_id_}, request, path, dscp);
  node_.counters.Add(Counter::kTxEndpointRequests);
  return next_id_++;
}

uint16_t Endpoint::Start(Channel& channel, EndpointRequest request, const Path& path, uint8_t dscp,
                         Nanos now) {
  request.timestamp = TimestampAt(now);
  const uint16_t id = SendRequest(channel, request, path, dscp);
  probes_[id] = {.target = channel.remote(), .op = request.op};
  return id;
}

// A probe travels as data, to see the queues that data sees.
uint16_t Endpoint::StartProbe(Channel& channel, const Path& path, Nanos now) {
  return Start(channel, {.op = EndpointOp::kEvProbe}, path, node_.wire.dscp.no_trim, now);
}

uint16_t Endpoint::StartRequest(const IpAddress& target, EvMode mode,
                                const EndpointRequest& request, const Path& path, uint8_t dscp,
                                Nanos now) {
  Channel channel(node_, target, kEndpointQpn, mode, 0);
  return Start(channel, request, path, dscp, now);
}

std::optional<Endpoint::Answer> Endpoint::AnswerTo(uint16_t id) const {
  const auto found = probes_.find(id);
  return found == probes_.end() ? std::nullopt : found->second.answer;
}

std::optional<Nanos> Endpoint::ProbeResult(uint16_t id) const {
  const std::optional<Answer> answer = AnswerTo(id);
  return answer ? std::optional(answer->rtt) : std::nullopt;
}

void Endpoint::Receive(const Received& received, Nanos now) {
  if (received.packet.bth.opcode == Opcode::kEndpointRequest) {
    OnRequest(received, now);
  } else {
    OnResponse(received);
  }
}

void Endpoint::OnRequest(const Received& received, Nanos now) {
  const Packet& packet = received.packet;
  const auto request = packet.As<EndpointRequest>();
  if (request.op != EndpointOp::kPortStatus && request.op != EndpointOp::kEvProbe) {
    return node_.counters.Add(Counter::kDropMalformed);
  }
  node_.counters.Add(Counter::kRxEndpointRequests);

  const auto known = peers_.find(packet.envelope.source.bytes);
  if (request.op == EndpointOp::kPortStatus && known != peers_.end()) {
    if (const std::shared_ptr<Peer> peer = known->second.lock()) {
      *peer = {.ports = request.port_mask, .ports_expire = now + kMaskLifetime};
      deadline_ = std::min(deadline_, now + kRefreshInterval);
    }
  }

  const std::optional<Nanos> spent =
      defaults_.local.service_time ? std::optional(now - received.arrival) : std::nullopt;
  Channel channel(node_, packet.envelope.source, kEndpointQpn, defaults_.ev_mode, 0);
  channel.Send({.qpn = kEndpointQpn, .psn = packet.bth.psn & 0xffff},
               EndpointResponse{request.op, AnswerTimestamp(request.timestamp, spent)},
               channel.paths().ReplyPath(packet.envelope.entropy, received.port));
}

void Endpoint::OnResponse(const Received& received) {
  node_.counters.Add(Counter::kRxEndpointResponses);
  const Packet& packet = received.packet;
  const auto response = packet.As<EndpointResponse>();
  const auto found = probes_.find(static_cast<uint16_t>(packet.bth.psn));
  if (found != probes_.end() && found->second.op == response.op &&
      found->second.target == packet.envelope.source && !found->second.answer) {
    found->second.answer = {RttFromEcho(response.timestamp, received.arrival), received.arrival,
                            received.port};
  }
}

}  // namespace spraynic::mrc
