// The poll loop.
#include <algorithm>
#include <limits>

#include "lib/nic/nic.h"

namespace spraynic {
namespace {

// The driver has room, but only on planes that the QP cannot use. About one frame's time.
constexpr Nanos kPlaneRetry = 200;

}  // namespace

bool Nic::Poll(Nanos now) {
  FollowController(now);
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

bool Nic::Disabled(Nanos now) {
  FollowController(now);
  return disabled_ports_ == FirstPorts(link().port_count);
}

void Nic::ApplyControl(Nanos now) {
  disabled_ports_ = controller_->Refresh();
  WatchPorts(now);
  for (const auto& [qpn, qp] : qps_) {
    if (qp->mrc() == nullptr) continue;
    qp->mrc()->FollowProfiles();
    scheduler_.Update(*qp);
  }
  send_again_at_ = 0;
}

void Nic::WatchPorts(Nanos now) {
  const PortMask live = driver_.LivePorts(now) & ~disabled_ports_;
  if (live == node_.live_ports) return;
  node_.live_ports = live;
  endpoint_.OnPortsChanged(now);
}

void Nic::RunTimers(Nanos now) {
  if (endpoint_.deadline() <= now) endpoint_.OnTimer(now);
  while (scheduler_.deadline() <= now) {
    QueuePair& qp = scheduler_.TakeExpired();
    if (qp.connection() == nullptr) continue;
    qp.connection()->OnTimer(now);
    HandOver(now);  // A fault frees the requests that these frames point into.
    Settle(qp);
  }
}

bool Nic::Transmit(Nanos now) {
  FollowController(now);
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
  Connection* connection = qp.connection();
  if (connection == nullptr || !connection->Ready()) return 0;
  // With no link at all, packets must still be sent and lost, so that the QP times out.
  const TxRoom room = node_.live_ports == 0 ? TxRoom{.bytes = std::numeric_limits<uint32_t>::max()}
                                            : driver_.Room(connection->next_hop(), now);
  const uint32_t count = room.bytes == 0 ? 0 : connection->Transmit(room, kPacketsPerTurn, now);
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
  qp.Settle();
  scheduler_.Update(qp);
}

void Nic::HandOver(Nanos now) {
  if (tx_burst_.empty()) return;
  if (disabled_ports_ != 0)
    node_.counters.Add(Counter::kTxDropped, tx_burst_.Drop(disabled_ports_));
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
