#include "lib/transport/recovery.h"

#include "lib/transport/service_time.h"

namespace spraynic {
namespace {

// A probe needs a working path each way. With many paths dead, a few tries would not be enough.
constexpr int kProbesPerTimeout = 16;
constexpr int kLongestWaitInMeans = 4;
constexpr int kCrowdedRoundTrips = 32;

}  // namespace

Recovery::Recovery(const Node& node, Nanos base_rtt, Psn first, uint32_t capacity,
                   const RetryPolicy& retry)
    : counters_(node.counters),
      window_(first, capacity),
      // Paths are expected to differ by up to one round trip (MRC §7.4.5).
      retransmitter_(window_, std::max(base_rtt, kMicrosecond)),
      retry_timer_(retry),
      tail_timer_(base_rtt + node.link.host_delay),
      base_rtt_(base_rtt),
      idle_round_trip_(tail_timer_.round_trip()),
      trims_(node.link.trims) {}

size_t Recovery::state_bytes() const {
  return sizeof *this - sizeof window_ - sizeof retransmitter_ + window_.state_bytes() +
         retransmitter_.state_bytes();
}

void Recovery::Describe(const Nscc& congestion, ConnectionStatus& status) const {
  status.next_psn = window_.next();
  status.acked_psn = window_.oldest() - 1;
  status.window_packets = window_.limit();
  status.congestion_window = congestion.window();
  status.inflight = std::max<int64_t>(congestion.inflight(), 0);
  status.round_trip = round_trip();
}

// Where half the paths are dead, single tries at doubling intervals would take unbounded time on
// average. So the copies double too, but not far while a stopped peer is the likelier cause.
uint32_t Recovery::ProbeCopies(const EvSet& evs, Nanos now) const {
  if (now < crowded_until_) return 1;
  // With no path under suspicion, packets to resend were most likely trimmed, and the queues are
  // full enough.
  if (evs.bad_count() == 0 && has_resends()) return 1;
  const uint32_t most = evs.bad_count() != 0 ? 16 : 8;
  return std::min(most, 1U << (std::clamp(tail_timer_.silences(), 1U, 32U) - 1));
}

// Full queues explain a silence, and copies of a probe would only add to them.
void Recovery::OnTrim(Nanos now) { crowded_until_ = now + kCrowdedRoundTrips * base_rtt_; }

uint16_t Recovery::OnAsk(Nanos now) {
  const uint16_t id = NextProbeId();
  asks_[ask_count_++ % asks_.size()] = {now, id};
  last_asked_ = now;
  return id;
}

std::optional<Nanos> Recovery::AskTime(uint16_t id) const {
  for (const std::optional<Ask>& ask : asks_) {
    if (ask && ask->id == id) return ask->sent_at;
  }
  return std::nullopt;
}

std::optional<Nanos> Recovery::TriggerSendTime(Psn trigger, bool resent, Nanos now) {
  if (window_.IsOutstanding(trigger)) {
    if (resent) retransmitter_.OnRealLoss();
    return retransmitter_.SendTime(trigger, resent, now);
  }
  if (resent) window_.empty() ? retransmitter_.DistrustGaps() : OnSpuriousLoss();
  return std::nullopt;
}

// Where packets queue, the unluckiest wait several times as long as most, and are not lost.
void Recovery::OnRoundTrip(Nanos sent_at, Nanos now) {
  tail_timer_.OnRoundTrip(sent_at, now);
  // A sender at line rate has a short queue of its own, which all its paths share.
  const Nanos queueing = round_trip() - idle_round_trip_ - base_rtt_ / 4;
  retransmitter_.AllowForQueues(std::clamp<Nanos>(kLongestWaitInMeans * queueing, 0, base_rtt_));
}

void Recovery::OnSpuriousLoss() {
  retransmitter_.OnSpuriousLoss(round_trip());
  counters_.Add(Counter::kSpuriousLosses);
}

void Recovery::AfterAck(Psn former_oldest, absl::FunctionRef<void(Psn)> on_undone) {
  retransmitter_.DropArrived(former_oldest, [&](Psn psn) {
    on_undone(psn);
    OnSpuriousLoss();
  });
}

void Recovery::OnProgress(bool awaited, Nanos now) {
  probe_due_ = false;
  if (awaited) {
    retry_timer_.Restart(now);
    tail_timer_.Restart(now, retransmitter_.reorder_window());
  } else {
    retry_timer_.Stop();
    tail_timer_.Stop();
    idle_at_ = now + kIdleAfter;
  }
}

bool Recovery::DetectLosses(const Retransmitter::Evidence& evidence, Nanos now,
                            absl::FunctionRef<void(Psn)> on_lost) {
  const Retransmitter::Doubt doubt = retransmitter_.DetectLosses(evidence, [&](Psn psn) {
    counters_.Add(Counter::kLossesInferred);
    tail_timer_.Refresh(now, retransmitter_.reorder_window());
    on_lost(psn);
  });
  if (doubt == Retransmitter::Doubt::kOvertaken) {
    // Anything sent after `decisive` will settle the matter. If nothing has been, a probe must.
    const Nanos decisive = evidence.sent_at + retransmitter_.reorder_window() + 2 * kTimestampTick;
    if (std::max(last_sent_at_, last_asked_) < decisive) {
      // The peer is answering, so the probes that this draws are no reason to back off.
      tail_timer_.Refresh(now, retransmitter_.reorder_window());
      tail_timer_.Hasten(decisive);
    }
  }
  // One probe at a time: the last is answered, or lost, once a later packet is.
  return doubt == Retransmitter::Doubt::kNeedsProbe && evidence.sent_at > last_asked_;
}

Recovery::Expiry Recovery::OnTimer(bool waiting, Nanos now) {
  // Among thousands of senders that wait for their turn, each timer is a few cache misses.
  if (waiting) idle_at_ = kNever;
  if (now >= idle_at_) {
    retransmitter_.Shrink();
    idle_at_ = kNever;
  }
  if (now >= tail_timer_.deadline()) {
    tail_timer_.BackOff(now, retry_timer_.policy().base() / kProbesPerTimeout, probe_due_);
    probe_due_ = true;
  }
  if (now < retry_timer_.deadline() || ((waiting || probe_due_) && retry_timer_.Excuse(now))) {
    return Expiry::kNone;
  }
  counters_.Add(Counter::kTimeouts);
  // With no packet to resend it must still ask something: one that has arrived may lack a response.
  probe_due_ |= !window_.IsOutstanding(window_.oldest());
  return retry_timer_.OnTimeout(now) ? Expiry::kTimeout : Expiry::kGivenUp;
}

bool Recovery::ResendOldest() {
  return window_.IsOutstanding(window_.oldest()) && retransmitter_.Queue(window_.oldest());
}

}  // namespace spraynic
