// The poll loop.
#include <algorithm>
#include <array>
#include <limits>

#include "lib/nic/nic.h"

namespace spraynic {
namespace {

// The driver has room, but only on planes that the QP cannot use. About one frame's time.
constexpr Nanos kPlaneRetry = 200;

}  // namespace

bool Nic::Poll(Nanos now) {
  WatchPorts(now);
  const bool received = Receive(now);
  RunTimers(now);
  Flush(now);  // Answers do not wait behind data.
  return Transmit(now) || received;
}

Nanos Nic::deadline() const {
  if (!tx_burst_.empty()) return 0;
  return std::min({scheduler_.deadline(), endpoint_.deadline(),
                   scheduler_.ready_count() != 0 ? send_again_at_ : kNever});
}

void Nic::WatchPorts(Nanos now) {
  const PortMask live = driver_.LivePorts(now);
  if (live == node_.live_ports) return;
  node_.live_ports = live;
  endpoint_.OnPortsChanged(now);
}

bool Nic::Receive(Nanos now) {
  const size_t count = driver_.Receive(rx_burst_, now);
  if (count == 0) return false;
  for (const RxFrame& frame : std::span(rx_burst_).first(count)) Dispatch(frame, now);
  driver_.Release();
  for (QueuePair* qp : touched_) {
    qp->connection()->FinishBurst(now);
    Settle(*qp);
  }
  touched_.clear();
  return true;
}

void Nic::Dispatch(const RxFrame& frame, Nanos now) {
  PortCounters& port = node_.counters.ports[frame.port];
  port.rx_frames.Add();
  port.rx_bytes.Add(frame.bytes.size());

  received_.arrival = frame.arrival;
  received_.port = frame.port;
  const mrc::Packet& packet = received_.packet;
  if (const std::optional<Counter> drop = Validate(frame, received_.packet)) {
    return node_.counters.Add(*drop);
  }
  const mrc::Opcode opcode = packet.bth.opcode;
  if (packet.trimmed) {
    node_.counters.Add(Counter::kRxTrimmed);
    if (!mrc::IsWrite(opcode)) return;  // A probe is best-effort, and has no PSN to refuse.
  }
  if (packet.bth.qpn == mrc::kEndpointQpn &&
      (opcode == mrc::Opcode::kEndpointRequest || opcode == mrc::Opcode::kEndpointResponse)) {
    return endpoint_.Receive(received_, now);
  }

  if (touched_.empty() || touched_.back()->qpn() != packet.bth.qpn) {
    const auto found = qps_.find(packet.bth.qpn);
    if (found == qps_.end() || found->second->connection() == nullptr) {
      return node_.counters.Add(Counter::kDropUnknownQp);
    }
    touched_.push_back(found->second.get());
  }
  QueuePair& qp = *touched_.back();
  qp.connection()->Receive(received_, now);
  qp.CheckFault();
}

// Returns the counter of a frame that must be dropped.
std::optional<Counter> Nic::Validate(const RxFrame& frame, mrc::Packet& packet) const {
  switch (mrc::ParsePacket(frame.bytes, node_.wire.udp_port, node_.wire.dscp, packet)) {
    case ParseResult::kMalformed:
      return Counter::kDropMalformed;
    case ParseResult::kOtherProtocol:
      return Counter::kDropOtherProtocol;
    case ParseResult::kOk:
      break;
  }
  const IpAddress& destination = packet.envelope.destination;
  if (destination != link().addresses.front() && destination != link().addresses.back()) {
    return Counter::kDropOtherAddress;
  }
  if (packet.envelope.source.is_v4() != destination.is_v4()) return Counter::kDropMalformed;
  if (!packet.trimmed && !packet.IcrcMatches()) return Counter::kDropBadIcrc;
  return std::nullopt;
}

void Nic::RunTimers(Nanos now) {
  if (endpoint_.deadline() <= now) endpoint_.OnTimer(now);
  while (scheduler_.deadline() <= now) {
    QueuePair& qp = scheduler_.TakeExpired();
    if (qp.requester() == nullptr) continue;
    qp.requester()->OnTimer(now);
    HandOver(now);  // A fault frees the requests that these frames point into.
    Settle(qp);
  }
}

bool Nic::Transmit(Nanos now) {
  uint32_t sent = 0;
  Nanos retry_at = kNever;
  // Stop when every ready QP in a row has found no room.
  for (size_t refused = 0; refused < scheduler_.ready_count() && sent < kPacketsPerPoll;) {
    QueuePair& qp = scheduler_.TakeReady();
    const uint32_t count = TakeTurn(qp, now, retry_at);
    Settle(qp);
    sent += count;
    refused = count == 0 ? refused + (qp.links.ready ? 1 : 0) : 0;
  }
  send_again_at_ = sent >= kPacketsPerPoll ? now : retry_at;
  Flush(now);
  return sent != 0;
}

// Returns how many packets the QP sent. If none, lowers `retry_at` to when it should try again.
uint32_t Nic::TakeTurn(QueuePair& qp, Nanos now, Nanos& retry_at) {
  mrc::Requester* requester = qp.requester();
  if (requester == nullptr) return 0;
  // With no link at all, packets must still be sent and lost, so that the QP times out.
  const TxRoom room = node_.live_ports == 0
                          ? TxRoom{.bytes = std::numeric_limits<uint32_t>::max()}
                          : driver_.Room(qp.connection()->channel().next_hop(), now);
  const uint32_t count = room.bytes == 0 ? 0 : requester->Transmit(room, kPacketsPerTurn, now);
  if (count == 0)
    retry_at = std::min(retry_at, room.bytes == 0 ? room.retry_at : now + kPlaneRetry);
  // A long run is published at once, so that the receiver starts on it while the next is built.
  if (count == kPacketsPerTurn) {
    Flush(now);
  } else {
    HandOver(now);
  }
  return count;
}

void Nic::Settle(QueuePair& qp) {
  qp.CheckFault();
  scheduler_.Update(qp);
}

void Nic::HandOver(Nanos now) {
  if (tx_burst_.empty()) return;
  for (const TxFrame& frame : tx_burst_.frames()) {
    PortCounters& port = node_.counters.ports[frame.port];
    port.tx_frames.Add();
    port.tx_bytes.Add(frame.size());
  }
  node_.counters.Add(Counter::kTxDropped, driver_.Transmit(tx_burst_.frames(), now));
  tx_burst_.Clear();
  unflushed_ = true;
}

void Nic::Flush(Nanos now) {
  HandOver(now);
  if (std::exchange(unflushed_, false)) driver_.Flush();
}

}  // namespace spraynic
