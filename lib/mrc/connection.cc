#include "lib/mrc/connection.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/transport/verbs_rules.h"

namespace spraynic::mrc {
namespace {

class EvProbe final : public PathProbe {
 public:
  EvProbe(Endpoint& endpoint, uint16_t id) : endpoint_(endpoint), id_(id) {}
  ~EvProbe() override { endpoint_.EndProbe(id_); }

  std::optional<Nanos> round_trip() const override { return endpoint_.ProbeResult(id_); }

 private:
  Endpoint& endpoint_;
  uint16_t id_;
};

}  // namespace

absl::Status CheckConfig(const ConnectionConfig& config) {
  RETURN_IF_ERROR(CheckRange("the number of EVs", config.ev_count, 1, EvSet::kMaxCount));
  RETURN_IF_ERROR(CheckRange("the MPR", config.local.mpr, 1, Capabilities::kMaxMpr));
  RETURN_IF_ERROR(CheckRange("the peer's MPR", config.peer.mpr, 1, UINT8_MAX));
  const RetryPolicy retry = config.retry.value_or(RetryPolicy());
  RETURN_IF_ERROR(CheckRange("the timeout", retry.timeout, 0, RetryPolicy::kMaxTimeout));
  RETURN_IF_ERROR(
      CheckRange("the linear retry count", retry.linear_retries, 0, RetryPolicy::kMaxLinear));
  return CheckRange("the exponential retry count", retry.exponential_retries, 0,
                    RetryPolicy::kUnlimited);
}

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(Node& node, Endpoint& endpoint,
                                                             WorkQueues& queues,
                                                             const ConnectionConfig& config,
                                                             uint64_t seed) {
  RETURN_IF_ERROR(CheckConfig(config));
  const ibv_qp_attr& attributes = queues.attributes;
  const IpAddress peer = PeerOf(attributes);
  const Channel channel(node, peer, attributes.dest_qp_num, config.EvModeInForce(), MixBits(seed));
  RETURN_IF_ERROR(CheckPathMtu(attributes.path_mtu, channel.MaxPayload()));
  return std::make_unique<Connection>(Context{config, queues, channel, endpoint.Meet(peer),
                                              attributes.dest_qp_num, BytesOf(attributes.path_mtu)},
                                      endpoint, seed);
}

Connection::Connection(Context context, Endpoint& endpoint, uint64_t seed)
    : context_(std::move(context)),
      endpoint_(endpoint),
      seed_(seed),
      responder_(context_, context_.queues.attributes.rq_psn) {
  FollowProfiles();
}

void Connection::FollowProfiles() {
  if (const auto& profile = context_.config.ev_profile)
    context_.channel.paths().Follow(profile->table);
  if (requester_) requester_->FollowProfiles();
}

void Connection::StartSending() {
  const ibv_qp_attr& attributes = context_.queues.attributes;
  const RetryPolicy as_rc = context_.node().RetryFor(attributes);
  requester_.emplace(context_, attributes.sq_psn, context_.config.retry.value_or(as_rc), seed_);
}

void Connection::Stop() {
  responder_.Stop();
  requester_.reset();
}

void Connection::Receive(Received& received, RxBurst& burst, Nanos now) {
  const Packet& packet = received.packet;
  if (packet.envelope.source != context_.channel.remote()) {
    return context_.Count(Counter::kDropWrongPeer);
  }
  const Opcode opcode = packet.bth.opcode;
  if (opcode == Opcode::kProbe) return responder_.OnProbe(received, now);
  if (opcode != Opcode::kSack && opcode != Opcode::kNack && opcode != Opcode::kAck) {
    if (!InDefaultPartition(packet.bth.pkey)) return context_.Count(Counter::kDropBadPkey);
    responder_.OnRequest(received, now);
    if (!packet.trimmed && !burst.empty()) responder_.OnAlike(received, burst, now);
    return;
  }
  if (!requester_) return context_.Count(Counter::kDropUnknownQp);
  if (opcode == Opcode::kSack) return requester_->OnSack(received, now);
  if (opcode == Opcode::kNack) return requester_->OnNack(received, now);
  requester_->OnAck(received, now);
}

ConnectionStatus Connection::Status() const {
  ConnectionStatus status{.expected_psn = responder_.tracker().expected() & kMask24,
                          .state_bytes = state_bytes()};
  if (!requester_) return status;
  requester_->recovery().Describe(requester_->congestion(), status);
  status.next_psn &= kMask24;
  status.acked_psn &= kMask24;
  status.retransmits = requester_->retransmit_count();
  return status;
}

std::optional<SprayedPaths> Connection::Paths() const {
  if (!requester_) return std::nullopt;
  return SprayedPaths{requester_->evs(), context_.channel.paths()};
}

std::unique_ptr<PathProbe> Connection::Probe(Ev ev, Nanos now) {
  const Path path = channel().paths().PathOf(ev);
  return std::make_unique<EvProbe>(endpoint_, endpoint_.StartProbe(channel(), path, now));
}

size_t Connection::state_bytes() const {
  return context_.channel.paths().state_bytes() + responder_.tracker().state_bytes() +
         (requester_ ? requester_->state_bytes() : 0);
}

}  // namespace spraynic::mrc
