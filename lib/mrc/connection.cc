#include "lib/mrc/connection.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace spraynic::mrc {
namespace {

// Where hosts are software, a busy machine can keep a peer off the processor for this long. A
// shorter timer would spend retries on that, and probes recover losses much sooner anyway.
constexpr Nanos kShortestSoftwareTimeout = 50 * kMillisecond;

absl::Status CheckRange(const char* what, uint32_t value, uint32_t least, uint32_t most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(what, " is ", value, ", and must be from ", least, " to ", most));
}

absl::Status Check(const ConnectionConfig& config) {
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

}  // namespace

absl::Status Connection::CheckOpcode(ibv_wr_opcode opcode) {
  const char* name = "this operation";
  switch (opcode) {
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return absl::OkStatus();
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_IMM:
    case IBV_WR_SEND_WITH_INV:
      name = "Send";
      break;
    case IBV_WR_RDMA_READ:
      name = "RDMA Read";
      break;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      name = "atomics";
      break;
    default:
      break;
  }
  return absl::UnimplementedError(absl::StrCat(
      "MRC does not have ", name, ": it carries only RDMA Write and Write with Immediate"));
}

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(Node& node, Endpoint& endpoint,
                                                             WorkQueues& queues, const Spec& spec) {
  RETURN_IF_ERROR(Check(spec.config));
  const Channel channel(node, spec.peer, spec.config.ev_mode, MixBits(spec.seed));
  if (spec.mtu > channel.MaxPayload()) {
    return absl::InvalidArgumentError(absl::StrCat("a path MTU of ", spec.mtu,
                                                   " does not fit the port, whose frames hold ",
                                                   channel.MaxPayload(), " bytes of payload"));
  }
  return std::make_unique<Connection>(
      Context{spec.config, queues, channel, endpoint.Meet(spec.peer), spec.peer_qpn, spec.mtu},
      spec.first_receive_psn, spec.seed);
}

Connection::Connection(Context context, Psn first_receive_psn, uint64_t seed)
    : context_(std::move(context)), seed_(seed), responder_(context_, first_receive_psn) {}

void Connection::StartSending(Psn first_psn, uint8_t rc_timeout, uint8_t rc_retry_count) {
  const Nanos shortest = context_.node().link.host_delay == 0 ? 0 : kShortestSoftwareTimeout;
  requester_.emplace(
      context_, first_psn,
      context_.config.retry.value_or(RetryPolicy::ForRc(rc_timeout, rc_retry_count, shortest)),
      seed_);
}

void Connection::Stop() {
  responder_.Stop();
  requester_.reset();
}

void Connection::Receive(const Received& received, Nanos now) {
  const Packet& packet = received.packet;
  if (packet.envelope.source != context_.channel.remote()) {
    return context_.Count(Counter::kDropWrongPeer);
  }
  const Opcode opcode = packet.bth.opcode;
  if (opcode == Opcode::kProbe) return responder_.OnProbe(received, now);
  if (opcode != Opcode::kSack && opcode != Opcode::kNack && opcode != Opcode::kAck) {
    // Full and limited members of the default partition are both let in.
    if ((packet.bth.pkey | 0x8000) != kDefaultPkey) return context_.Count(Counter::kDropBadPkey);
    return responder_.OnRequest(received, now);
  }
  if (!requester_) return context_.Count(Counter::kDropUnknownQp);
  if (opcode == Opcode::kSack) return requester_->OnSack(received, now);
  if (opcode == Opcode::kNack) return requester_->OnNack(received, now);
  requester_->OnAck(received, now);
}

size_t Connection::state_bytes() const {
  return context_.channel.paths().state_bytes() + responder_.tracker().state_bytes() +
         (requester_ ? requester_->state_bytes() : 0);
}

}  // namespace spraynic::mrc
