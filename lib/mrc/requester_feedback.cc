// Acting on SACKs, NACKs and transport ACKs.
#include "lib/mrc/requester.h"
#include "lib/mrc/service_time.h"
#include "lib/transport/connection.h"

namespace spraynic::mrc {

void Requester::OnSack(const Received& received, Nanos now) {
  const auto sack = received.packet.As<Sack>();
  const Psn cumulative = Widen24(sack.cumulative_psn, window_.oldest());
  if (!Before(cumulative, window_.next())) return context_.Count(Counter::kDropGhostAck);
  context_.Count(Counter::kRxSacks);

  const Psn trigger = cumulative + sack.ack_offset;
  const std::optional<Ev> ev =
      EchoedEv(sack.entropy, sack.answers_probe ? Prober::TestedEv(sack) : RecordedEv(trigger));
  const std::optional<Nanos> sent_at =
      sack.answers_probe ? prober_.OnAnswer(sack, ev) : TriggerSendTime(received, trigger, now);
  if (ev && sack.mark == PathMark::kSkipOnce) evs_.Skip(*ev);
  if (ev && sack.mark == PathMark::kAlwaysSkip) RetireEv(*ev);

  const Psn former_oldest = window_.oldest();
  window_.AckBefore(cumulative + 1);
  window_.AckBitmap(cumulative + sack.bitmap_offset, sack.bitmap);
  if (!sack.answers_probe) window_.AckBitmap(trigger, 1);
  if (sent_at) tail_timer_.OnRoundTrip(now - *sent_at);
  AfterAck(former_oldest, now);

  if (context_.config.dynamic_mpr()) {
    if (sack.mpr == 0) context_.Count(Counter::kRxMissingMpr);
    if (sack.mpr != 0 && Before(sacked_through_, cumulative)) {
      window_.SetLimit(sack.mpr * kPacketsPerMpr);
    }
    sacked_through_ = Later(sacked_through_, cumulative);
  }
  if (sack.cc_type == 0) {
    // A probe is smaller and quicker than a data packet, and would drag the base RTT down.
    nscc_.OnAck({.received_bytes = NewlyReceivedBytes(sack),
                 .rtt = sack.answers_probe ? std::nullopt
                                           : NetworkRtt(sack.timestamp, sent_at, received.arrival),
                 .congested = sack.mark == PathMark::kSkipOnce,
                 .penalty = sack.window_penalty,
                 .restore = sack.restore_window},
                now);
  }
  if (sent_at && !window_.empty()) DetectLosses(sack, cumulative, *sent_at, now);
  if (evs_.probe_due()) prober_.TestRetiredEvs(now);
}

std::optional<Ev> Requester::RecordedEv(Psn psn) const {
  return window_.IsOutstanding(psn) ? std::optional(retransmitter_.EvOf(psn)) : std::nullopt;
}

// A controller may list one value on several ports, or values that differ only in a flow label that
// IPv4 lacks. So its EVs are known from the record of what was sent, which the echo confirms.
std::optional<Ev> Requester::EchoedEv(Entropy entropy, std::optional<Ev> recorded) const {
  const PathMap& paths = context_.channel.paths();
  if (paths.listed()) {
    return recorded && evs_.Contains(*recorded) && paths.Echoes(*recorded, entropy) ? recorded
                                                                                    : std::nullopt;
  }
  const std::optional<Ev> ev = paths.EvOf(entropy);
  return ev && evs_.Contains(*ev) ? ev : std::nullopt;
}

// Also learns from the answer to a retransmission whether it was needed.
std::optional<Nanos> Requester::TriggerSendTime(const Received& received, Psn trigger, Nanos now) {
  const bool resent = received.packet.bth.retransmission;
  if (window_.IsOutstanding(trigger)) {
    if (resent) retransmitter_.OnRealLoss();
    return retransmitter_.SendTime(trigger, resent, now);
  }
  if (resent && !window_.empty()) {
    retransmitter_.OnSpuriousLoss(round_trip());
    context_.Count(Counter::kSpuriousLosses);
  }
  return std::nullopt;
}

std::optional<Nanos> Requester::NetworkRtt(uint16_t timestamp, std::optional<Nanos> sent_at,
                                           Nanos arrival) const {
  if (context_.config.timestamps) return RttFromEcho(timestamp, arrival);
  if (!sent_at) return std::nullopt;
  return RttFromServiceTime(arrival - *sent_at, context_.config.peer.service_time ? timestamp : 0);
}

// §8.4. A count that has gone back is from a SACK that was overtaken.
uint32_t Requester::NewlyReceivedBytes(const Sack& sack) {
  const uint32_t former = received_units_;
  received_units_ = Later(former, Widen24(sack.received_units, former));
  return (received_units_ - former) * Sack::kReceivedBytesUnit;
}

void Requester::AfterAck(Psn former_oldest, Nanos now) {
  stuck_ = false;
  retransmitter_.DropArrived(former_oldest, [this](Psn psn) {
    nscc_.OnLossUndone(segmenter_.Find(psn).nominal_size());
    retransmitter_.OnSpuriousLoss(round_trip());
    context_.Count(Counter::kSpuriousLosses);
  });
  if (window_.oldest() != former_oldest) OnProgress(now);
}

void Requester::DetectLosses(const Sack& sack, Psn cumulative, Nanos sent_at, Nanos now) {
  const Retransmitter::Evidence evidence{.sent_at = sent_at,
                                         .from_probe = sack.answers_probe,
                                         .first_gap = cumulative + 1,
                                         .bitmap_base = cumulative + sack.bitmap_offset,
                                         .complete = sack.cc_type == 0 &&
                                                     cumulative + 1 == window_.oldest() &&
                                                     sack.out_of_order == window_.sacked_count()};
  const Retransmitter::Doubt doubt = retransmitter_.DetectLosses(evidence, [this](Psn psn) {
    context_.Count(Counter::kLossesInferred);
    nscc_.OnInferredLoss(segmenter_.Find(psn).nominal_size());
    RetireEv(retransmitter_.EvOf(psn));
  });

  if (doubt == Retransmitter::Doubt::kNeedsProbe) {
    // One probe at a time: the last is answered, or lost, once a later packet is.
    if (sent_at > prober_.last_asked()) prober_.AskForSack(now);
  } else if (doubt == Retransmitter::Doubt::kOvertaken) {
    // Anything sent after `decisive` will settle the matter. If nothing has been, a probe must.
    const Nanos decisive = sent_at + retransmitter_.reorder_window() + 2 * kTimestampTick;
    if (std::max(last_sent_at_, prober_.last_asked()) < decisive) tail_timer_.Hasten(decisive);
  }
}

void Requester::RetireEv(Ev ev) {
  // The profile may have changed since the packet was sent.
  if (evs_.Contains(ev) && evs_.Retire(ev)) context_.Count(Counter::kEvsRetired);
}

void Requester::OnNack(const Received& received, Nanos now) {
  const auto nack = received.packet.As<Nack>();
  if (NackReasonName(nack.reason) == nullptr) return context_.Count(Counter::kDropMalformed);
  context_.Count(Counter::kRxNacks);
  if (nack.reason == NackReason::kUnexpectedEvent) return Fail(IBV_WC_REM_OP_ERR);

  const Psn psn = Widen24(nack.psn, window_.oldest());
  const std::optional<Ev> ev = EchoedEv(nack.entropy, RecordedEv(psn));
  if (ev && nack.reason == NackReason::kTrimmed) evs_.Skip(*ev);

  if (!window_.IsOutstanding(psn)) return;
  const bool about_older_copy =
      retransmitter_.WasResent(psn) && !received.packet.bth.retransmission;
  if (about_older_copy || !retransmitter_.Queue(psn)) return;
  stuck_ = false;
  nscc_.OnNack(segmenter_.Find(psn).nominal_size(),
               nack.reason == NackReason::kTrimmed || nack.reason == NackReason::kTrimmedLastHop,
               now);
  // The QP's one retry count belongs to its oldest packet.
  if (psn == window_.oldest() && !retry_timer_.OnNack(now)) Fail(IBV_WC_RETRY_EXC_ERR);
}

// Only this completes a request. A SACK says that a packet arrived, not that it was carried out.
void Requester::OnAck(const Received& received, Nanos now) {
  const Syndrome syndrome = received.packet.As<Ack>().syndrome;
  const Psn psn = Widen24(received.packet.bth.psn, window_.oldest());
  if (!Before(psn, window_.next())) return context_.Count(Counter::kDropGhostAck);
  const std::optional<ibv_wc_status> failure = StatusOfNak(syndrome);
  if (!failure && !IsPositive(syndrome)) return context_.Count(Counter::kDropMalformed);
  if (failure && !segmenter_.IsUnfinished(psn)) return context_.Count(Counter::kDropGhostAck);
  context_.Count(failure ? Counter::kRxNaks : Counter::kRxAcks);

  // A NAK names the packet that failed, and acknowledges those before it.
  const Psn end = failure ? psn : psn + 1;
  const Psn former_oldest = window_.oldest();
  window_.AckBefore(end);
  AfterAck(former_oldest, now);
  if (segmenter_.CompleteBefore(end)) OnProgress(now);
  if (failure && !context_.queues.fault) Fail(*failure);
}

}  // namespace spraynic::mrc
