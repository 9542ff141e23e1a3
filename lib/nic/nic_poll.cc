// The poll loop.
#include <algorithm>
#include <limits>

#include "lib/nic/nic.h"
#include "lib/uet/engine.h"

namespace spraynic {
namespace {

// The driver has room, but only on planes that the task cannot use. About one frame's time.
constexpr Nanos kPlaneRetry = 200;
// How long a flood of frames may hold up the timers.
constexpr Nanos kLongestTimerDelay = 10 * kMillisecond;
constexpr int kTimersPerPoll = 64;
// Long polls suit bulk traffic. But a lone packet among it is likely to be one that a program waits
// for, and a receiver must hold what it is sent while a loss goes unnoticed. So for this long after
// either, each poll sends only a turn's worth before it reads answers.
constexpr Nanos kHurryTime = 200 * kMicrosecond;

}  // namespace

bool Nic::Poll(Nanos now) {
  FollowController(now);
  WatchPorts(now);
  const size_t received = Receive(now);
  has_backlog_ = received == kReceiveBurst;
  // The answers that a timer is waiting for may be among the frames still unread.
  if (!has_backlog_ || now - kLongestTimerDelay > scheduler_.deadline()) RunTimers(now);
  if (uet_->needs_sweep()) uet_->Sweep();
  Flush(now);  // Answers do not wait behind data.
  return Transmit(now) || received != 0;
}

void Nic::TakeLeave(Nanos now) {
  uet_->TakeLeave();
  Flush(now);
}

Nanos Nic::deadline() const {
  if (!tx_burst_.empty()) return 0;
  return std::min({scheduler_.deadline(), endpoint_.deadline(), scheduler_.send_at()});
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
    scheduler_.Update(*qp->connection());
  }
  scheduler_.SendAgainAt(0);
}

void Nic::WatchPorts(Nanos now) {
  const PortMask live = driver_.LivePorts(now) & ~disabled_ports_;
  if (live == node_.live_ports) return;
  node_.live_ports = live;
  endpoint_.OnPortsChanged(now);
}

void Nic::RunTimers(Nanos now) {
  if (endpoint_.deadline() <= now) endpoint_.OnTimer(now);
  for (int left = kTimersPerPoll; left > 0; --left) {
    Task* task = scheduler_.TakeExpired(now);
    if (task == nullptr) break;
    task->OnTimer(now);
    scheduler_.Settle(*task);
  }
  scheduler_.FinishTouched(now);
}

bool Nic::Transmit(Nanos now) {
  FollowController(now);
  const uint64_t resent = node_.counters[Counter::kTxRetransmits];
  uint32_t sent = 0;
  Nanos retry_at = kNever;
  size_t full = 0;    // Destinations in a row that had no room.
  int off_plane = 0;  // Tasks that could use none of the planes with room.
  const uint32_t most = now < hurried_until_ ? kPacketsPerTurn : kPacketsPerPoll;
  while (full < scheduler_.busy_destinations() && sent < most && off_plane < kMaxPorts) {
    Task& task = scheduler_.Next();
    if (!task.Ready()) {
      scheduler_.Advance();
      continue;
    }
    const TxRoom room = RoomFor(task.next_hop(), now);
    if (room.bytes == 0) {
      retry_at = std::min(retry_at, room.retry_at);
      scheduler_.Pass();
      ++full;
      continue;
    }
    scheduler_.PrefetchFollowers();
    const uint32_t count = task.Transmit(room, kPacketsPerTurn, now);
    HandOver(now);
    // A long run is published at once, so that the receiver starts on it while the next is built.
    if (count == kPacketsPerTurn) Flush(now);
    scheduler_.Advance();
    scheduler_.Settle(task);
    scheduler_.FinishTouched(now);
    sent += count;
    full = 0;
    if (count == 1 && !task.queued() && scheduler_.busy_destinations() != 0) {
      hurried_until_ = now + kHurryTime;
    } else if (count == 0 && task.queued()) {
      retry_at = std::min(retry_at, now + kPlaneRetry);
      ++off_plane;
    }
  }
  if (node_.counters[Counter::kTxRetransmits] != resent) hurried_until_ = now + kHurryTime;
  scheduler_.SendAgainAt(sent >= most ? now : retry_at);
  Flush(now);
  return sent != 0;
}

// With no link at all, packets must still be sent and lost, so that their QPs time out.
TxRoom Nic::RoomFor(NextHop next_hop, Nanos now) {
  if (node_.live_ports == 0) return {.bytes = std::numeric_limits<uint32_t>::max()};
  return driver_.Room(next_hop, now);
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
