// How a sender that sprays finds its losses: a SACK window, a retransmitter, and their timers.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "lib/transport/connection_status.h"
#include "lib/transport/node.h"
#include "lib/transport/nscc.h"
#include "lib/transport/retransmitter.h"
#include "lib/transport/retry_timer.h"
#include "lib/transport/sack_window.h"
#include "lib/transport/tail_probe_timer.h"

namespace spraynic {

// Knows no packet format: MRC and UET each tell it what their answers say.
class Recovery {
 public:
  // After this long with nothing to send, the per-packet records are freed.
  static constexpr Nanos kIdleAfter = 250 * kMillisecond;
  // Probe ids stay below this, and leave the rest to the transport.
  static constexpr uint16_t kProbeIds = 0x8000;

  Recovery(const Node& node, Nanos base_rtt, Psn first, uint32_t capacity,
           const RetryPolicy& retry);

  SackWindow& window() { return window_; }
  const SackWindow& window() const { return window_; }
  Retransmitter& retransmitter() { return retransmitter_; }
  const Retransmitter& retransmitter() const { return retransmitter_; }
  RetryTimer& retry_timer() { return retry_timer_; }
  Nanos round_trip() const { return tail_timer_.round_trip(); }
  size_t state_bytes() const;

  // Neither known to have arrived nor given up for lost.
  uint32_t packets_in_flight() const {
    return window_.next() - window_.oldest() - window_.sacked_count() -
           retransmitter_.queued_count();
  }
  bool stopped() const { return retry_timer_.deadline() == kNever; }
  bool has_resends() const { return retransmitter_.queued_count() != 0; }
  // Whether there is a packet that the peer's window admits: one to resend, or else a new one.
  template <typename HasNew>
  bool MaySend(HasNew has_new) const {
    if (has_resends()) return window_.Admits(retransmitter_.OldestQueued());
    return has_new() && window_.Admits(window_.next());
  }
  // Fills in what it and the congestion window know.
  void Describe(const Nscc& congestion, ConnectionStatus& status) const;

  // Numbers a new packet, or several.
  void Launch(Ev ev, Nanos now) {
    retransmitter_.OnFirstSend(window_.next(), ev, now);
    window_.TakeNext();
  }
  void Launch(std::span<const Ev> evs, Nanos now) {
    retransmitter_.OnFirstSends(evs, now);
    window_.TakeNext(evs.size());
  }
  // After a run of `count` packets, before which `first_new` was the next PSN.
  void OnSent(Psn first_new, uint32_t count, Nanos now) {
    last_sent_at_ = now;
    idle_at_ = kNever;
    retry_timer_.EnsureRunning(now);
    if (window_.next() != first_new || packets_in_flight() == count) {
      tail_timer_.Restart(now, retransmitter_.reorder_window());
    } else {
      tail_timer_.Refresh(now, retransmitter_.reorder_window());
    }
  }

  // A tail probe takes its turn like data, or many senders' probes could fill a busy link.
  bool probe_due() const { return probe_due_; }
  bool TakeProbe() { return std::exchange(probe_due_, false); }
  // A probe goes in the data class, behind the packets that it asks about. But a queue that stays
  // full lets none through. Queues that trim are short, so after one has gone unanswered those
  // packets are no longer in any, and the next may go in the control class.
  bool probe_may_overtake() const { return trims_ && tail_timer_.overdue(); }
  // On how many of `evs` a tail probe should go.
  uint32_t ProbeCopies(const EvSet& evs, Nanos now) const;
  // A NACK says that a switch trimmed a packet.
  void OnTrim(Nanos now);
  // A NACK refuses a packet, and says whether it was a copy that was `resent`. True if that is
  // news, and the packet is now queued to go again.
  bool QueueRefused(Psn psn, bool resent) {
    return window_.IsOutstanding(psn) && (resent || !retransmitter_.WasResent(psn)) &&
           retransmitter_.Queue(psn);
  }
  // After that. The one retry count belongs to the oldest packet; false if it has run out.
  bool SpendRetryOn(Psn psn, Nanos now) {
    return psn != window_.oldest() || retry_timer_.OnNack(now);
  }
  uint16_t NextProbeId() { return next_probe_id_++ % kProbeIds; }
  // Notes a probe that asks what the receiver has, and returns its id.
  uint16_t OnAsk(Nanos now);
  // When that was, if it is recent.
  std::optional<Nanos> AskTime(uint16_t id) const;

  // When the packet that an answer names was sent, if that is certain. Also learns from the answer
  // to a retransmission whether it was needed. Call before the window takes the answer.
  std::optional<Nanos> TriggerSendTime(Psn trigger, bool resent, Nanos now);
  void OnRoundTrip(Nanos sent_at, Nanos now);
  // After the window has taken an answer: `on_undone` hears of packets wrongly given up for lost.
  void AfterAck(Psn former_oldest, absl::FunctionRef<void(Psn)> on_undone);
  // The oldest packet or request has been acknowledged, and more may be `awaited`.
  void OnProgress(bool awaited, Nanos now);
  // Queues what `evidence` shows to be lost. True if a probe should go at once to settle the rest.
  bool DetectLosses(const Retransmitter::Evidence& evidence, Nanos now,
                    absl::FunctionRef<void(Psn)> on_lost);

  Nanos deadline() const {
    return std::min({retry_timer_.deadline(), tail_timer_.deadline(), idle_at_});
  }
  enum class Expiry : uint8_t { kNone, kTimeout, kGivenUp };
  // `waiting` says that the sender has packets ready, and lacks only its turn.
  Expiry OnTimer(bool waiting, Nanos now);
  // Silence may only mean that the peer is not running. So a timeout blames no path and resends one
  // packet, and the answer to that or to a probe shows what else is missing. True if it did.
  bool ResendOldest();

 private:
  struct Ask {
    Nanos sent_at;
    uint16_t id;
  };

  void OnSpuriousLoss();

  Counters& counters_;
  SackWindow window_;
  Retransmitter retransmitter_;
  RetryTimer retry_timer_;
  TailProbeTimer tail_timer_;
  Nanos base_rtt_;
  Nanos idle_round_trip_;  // With the time in hosts.
  Nanos last_sent_at_ = 0;
  Nanos last_asked_ = 0;
  Nanos crowded_until_ = 0;
  Nanos idle_at_ = kNever;
  bool trims_;
  bool probe_due_ = false;
  uint16_t next_probe_id_ = 0;
  uint32_t ask_count_ = 0;
  std::array<std::optional<Ask>, 4> asks_;  // The latest.
};

}  // namespace spraynic
