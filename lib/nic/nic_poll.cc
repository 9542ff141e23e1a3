// The poll loop.
#include <algorithm>

#include "lib/nic/nic.h"
#include "lib/uet/engine.h"

namespace spraynic {
namespace {

// The driver has room, but only on planes that the task cannot use. About one frame's time.
constexpr Nanos kPlaneRetry = 200;
// How long a flood of frames may hold up the timers.
constexpr Nanos kLongestTimerDelay = 10 * kMillisecond;
constexpr int kTimersPerPoll = 64;
// One task's turn ends here, or at the bytes that Pace allows.
constexpr uint32_t kPacketsPerTurn = 32;
// So many packets are published at once, so that the receiver starts on them while more are built.
constexpr uint32_t kLongRun = 16;
constexpr uint32_t kMostGathered = 48 << 10;
// An ask can draw a SACK and an ACK, and the peer may be sending as much of its own.
constexpr uint32_t kFramesReadPerAsk = 4;
// A reader takes several frames in this time, and must not run dry.
constexpr Nanos kBacklogRetry = kMicrosecond;

}  // namespace

bool Nic::Poll(Nanos now, First first) {
  FollowController(now);
  WatchPorts(now);
  const uint64_t messages = MessagesEnded();
  const size_t received = Receive(now);
  has_backlog_ = received == rx_frames_.size();
  // The answers that a timer is waiting for may be among the frames still unread.
  if (!has_backlog_ || now - kLongestTimerDelay > scheduler_.deadline()) RunTimers(now);
  if (uet_->needs_sweep()) uet_->Sweep();
  const int64_t answers = std::ssize(tx_burst_.frames());
  Flush(now);  // Answers do not wait behind data.
  stood_back_ = first == First::kCompletions && pace_.shared(now) && !stood_back_ &&
                MessagesEnded() != messages;
  // Were frames drawn faster than they are read, answers would be lost, and the probes for those
  // would draw more still. So would more be sent than is read, if each packet drew its own.
  Budget budget;
  if (has_backlog_) {
    budget.asks = received / kFramesReadPerAsk + 1;
    budget.packets =
        std::clamp<int64_t>(std::ssize(rx_frames_) - answers, budget.asks, budget.packets);
  }
  return stood_back_ || Transmit(now, budget) || received != 0;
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

bool Nic::Transmit(Nanos now, Budget budget) {
  FollowController(now);
  const uint64_t resent = node_.counters[Counter::kTxRetransmits];
  uint32_t sent = 0;
  Nanos retry_at = kNever;
  size_t full = 0;    // Destinations in a row that had no room.
  int off_plane = 0;  // Tasks that could use none of the planes with room.
  int64_t bytes_left = pace_.At(now).poll - kMaxFrameSize;
  const uint64_t former_extra_asks = ExtraAsks();
  uint32_t turns = 0;
  const auto has_budget = [&] {
    return sent < budget.packets && bytes_left > gathered_ &&
           turns + (ExtraAsks() - former_extra_asks) < budget.asks;
  };
  while (full < scheduler_.busy_destinations() && has_budget() && off_plane < kMaxPorts) {
    Task& task = scheduler_.Next();
    if (!task.Ready()) {
      scheduler_.Advance();
      continue;
    }
    TxRoom room = RoomFor(task.next_hop(), now);
    if (room.bytes == 0) {
      retry_at = std::min(retry_at, room.retry_at);
      scheduler_.Pass();
      ++full;
      continue;
    }
    if (scheduler_.BeginTurn() && task.owner() != nullptr) qps_.prefetch(task.owner()->qpn());
    const size_t built = tx_burst_.frames().size();
    room.bytes -= std::min(gathered_, room.bytes - 1);
    const uint32_t count = task.Transmit(room, std::min(kPacketsPerTurn, budget.packets), now);
    bytes_left -= EndTurn(room, built, now);
    scheduler_.Advance();
    scheduler_.Settle(task);
    scheduler_.FinishTouched(now);
    sent += count;
    ++turns;
    full = 0;
    if (count == 1 && !task.queued()) {
      OnLonePacket(task, now);
    } else if (count == 0 && task.queued()) {
      retry_at = std::min(retry_at, now + kPlaneRetry);
      ++off_plane;
    }
  }
  if (sent != 0) pace_.OnSent(sent, node_.counters[Counter::kTxRetransmits] - resent, now);
  node_.tests.OnDataSent(sent);
  paused_for_answers_ = bytes_left <= gathered_ && !pace_.shared(now);
  scheduler_.SendAgainAt(has_budget() ? retry_at : now);
  Flush(now);
  return sent != 0;
}

void Nic::OnLonePacket(Task& task, Nanos now) {
  Scheduler::MarkSparse(task);
  if (scheduler_.busy_destinations() == 0 || scheduler_.Next().sparse()) return;
  pace_.OnLonePacketInBulk(now);
  Flush(now);
}

TxRoom Nic::RoomFor(NextHop next_hop, Nanos now) {
  // With no link at all, packets must still be sent and lost, so that their QPs time out.
  if (node_.live_ports == 0) return {.bytes = Pace::kShortestTurn};
  const Pace::Limits& limits = pace_.At(now);
  if (limits.backlog != Pace::kUnlimited && driver_.Backlog(next_hop, now) > limits.backlog) {
    return {.retry_at = now + kBacklogRetry};
  }
  TxRoom room = driver_.Room(next_hop, now);
  room.bytes = std::min(room.bytes, limits.turn);
  return room;
}

// A few frames wait for those of the next turns, since drivers are quicker with several. Their
// payloads then count against the `room` of their one destination. The first `built` frames are of
// earlier turns. Returns the bytes that were handed over.
uint32_t Nic::EndTurn(const TxRoom& room, size_t built, Nanos now) {
  const size_t count = tx_burst_.frames().size();
  if (count < kLongRun && room.bytes + gathered_ >= Pace::kShortestTurn) {
    gathered_ += tx_burst_.PayloadBytesFrom(built);
    if (gathered_ == 0 || (gathered_ < kMostGathered && scheduler_.busy_destinations() == 1)) {
      return 0;
    }
  }
  const bool is_long = count - built >= kLongRun || (count >= kLongRun && gathered_ != 0) ||
                       gathered_ >= kMostGathered;
  const uint32_t bytes = HandOver(now);
  if (is_long) Flush(now);
  return bytes;
}

// Returns how many bytes.
uint32_t Nic::HandOver(Nanos now) {
  if (tx_burst_.empty()) return 0;
  if (disabled_ports_ != 0)
    node_.counters.Add(Counter::kTxDropped, tx_burst_.Drop(disabled_ports_));
  uint32_t bytes = 0, payloads = 0;
  auto& ports = node_.counters.ports;
  for (const TxFrame& frame : tx_burst_.frames()) {
    PortCounters& port = ports[frame.port];
    port.tx_frames.Add();
    const uint32_t size = frame.size();
    port.tx_bytes.Add(size);
    bytes += size;
    payloads += frame.payload_size;
  }
  if (payloads != 0) tx_burst_.SetLeads();
  node_.counters.Add(Counter::kTxDropped, driver_.Transmit(tx_burst_.frames(), now));
  tx_burst_.Clear();
  gathered_ = 0;
  unflushed_ = true;
  return bytes;
}

void Nic::Flush(Nanos now) {
  HandOver(now);
  if (std::exchange(unflushed_, false)) driver_.Flush();
}

}  // namespace spraynic
