// Acting on SACKs, NACKs and transport ACKs.
#include "lib/mrc/requester.h"
#include "lib/mrc/service_time.h"
#include "lib/transport/verbs_rules.h"

namespace spraynic::mrc {
namespace {

// A window this small can do little more to relieve a queue.
constexpr int kFewPackets = 4;

}  // namespace

void Requester::OnSack(const Received& received, Nanos now) {
  const auto sack = received.packet.As<Sack>();
  const Psn cumulative = Widen24(sack.cumulative_psn, window().oldest());
  if (!Before(cumulative, window().next())) return context_.Count(Counter::kDropGhostAck);
  context_.Count(Counter::kRxSacks);

  const Psn trigger = cumulative + sack.ack_offset;
  const std::optional<Ev> ev =
      EchoedEv(sack.entropy, sack.answers_probe ? Prober::TestedEv(sack) : RecordedEv(trigger));
  const std::optional<Nanos> sent_at =
      sack.answers_probe
          ? prober_.OnAnswer(sack, ev)
          : recovery_.TriggerSendTime(trigger, received.packet.bth.retransmission, now);
  if (ev) evs_.OnAnswered(*ev);
  if (ev && sack.mark == PathMark::kSkipOnce) evs_.Skip(*ev);
  if (ev && sack.mark == PathMark::kAlwaysSkip) RetireEv(*ev);

  const Psn former_oldest = window().oldest();
  recovery_.window().AckBefore(cumulative + 1);
  recovery_.window().AckBitmap(cumulative + sack.bitmap_offset, sack.bitmap);
  if (!sack.answers_probe) recovery_.window().AckBitmap(trigger, 1);
  if (sent_at) recovery_.OnRoundTrip(*sent_at, now);
  AfterAck(former_oldest, now);

  if (context_.config.dynamic_mpr()) {
    if (sack.mpr == 0) context_.Count(Counter::kRxMissingMpr);
    if (sack.mpr != 0 && Before(sacked_through_, cumulative)) {
      recovery_.window().SetLimit(sack.mpr * kPacketsPerMpr);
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
  if (sent_at && !window().empty()) DetectLosses(sack, cumulative, *sent_at, now);
  if (evs_.probe_due()) prober_.TestRetiredEvs(now);
}

std::optional<Ev> Requester::RecordedEv(Psn psn) const {
  return window().IsOutstanding(psn) ? std::optional(retransmitter().EvOf(psn)) : std::nullopt;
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

std::optional<Nanos> Requester::NetworkRtt(uint16_t timestamp, std::optional<Nanos> sent_at,
                                           Nanos arrival) const {
  if (context_.config.timestamps) return RttFromEcho(timestamp, arrival);
  if (!sent_at) return std::nullopt;
  return RttFromServiceTime(arrival - *sent_at, context_.config.peer.service_time ? timestamp : 0);
}

// §8.4.
uint32_t Requester::NewlyReceivedBytes(const Sack& sack) {
  return Advance24(received_units_, sack.received_units) * Sack::kReceivedBytesUnit;
}

void Requester::AfterAck(Psn former_oldest, Nanos now) {
  stuck_ = false;
  recovery_.AfterAck(former_oldest,
                     [this](Psn psn) { nscc_.OnLossUndone(segmenter_.Find(psn).nominal_size()); });
  if (window().oldest() != former_oldest) OnProgress(now);
}

void Requester::DetectLosses(const Sack& sack, Psn cumulative, Nanos sent_at, Nanos now) {
  // A bitmap stops just short of the highest packet that has arrived (§7.5.2.2), so that one is
  // known only if it drew the SACK.
  const Psn bitmap_base = cumulative + sack.bitmap_offset;
  const int64_t unnamed = int64_t{sack.out_of_order} - window().sacked_count();
  const bool all_named = unnamed == 0 || (unnamed == 1 && window().IsOutstanding(bitmap_base + 64));
  const Retransmitter::Evidence evidence{
      .sent_at = sent_at,
      .from_probe = sack.answers_probe,
      .first_gap = cumulative + 1,
      .bitmap_base = bitmap_base,
      .complete = sack.cc_type == 0 && cumulative + 1 == window().oldest() && all_named,
      .hides_highest = sack.cc_type == 0 && unnamed > 0};
  const bool needs_probe = recovery_.DetectLosses(evidence, now, [this](Psn psn) {
    nscc_.OnInferredLoss(segmenter_.Find(psn).nominal_size());
    const Ev ev = retransmitter().EvOf(psn);
    // The profile may have changed since the packet was sent.
    if (evs_.Contains(ev) && evs_.OnLoss(ev)) context_.Count(Counter::kEvsRetired);
  });
  if (needs_probe) prober_.AskForSack(now);
  // A survey is out of proportion to a short flow, and an incast has many that lose most packets.
  constexpr uint32_t kUnitsBeforeSurvey = (128 << 10) / Sack::kReceivedBytesUnit;
  if (received_units_ >= kUnitsBeforeSurvey) prober_.OnEvidence(sent_at, now);
}

void Requester::RetireEv(Ev ev) {
  if (evs_.Contains(ev) && evs_.Retire(ev)) context_.Count(Counter::kEvsRetired);
}

void Requester::HeedPeerPorts() {
  heeded_ports_ = context_.peer->ports;
  for (uint32_t index = 0; index < evs_.size(); ++index) {
    if (context_.EndsAtDeadPort(evs_.At(index))) RetireEv(evs_.At(index));
  }
}

void Requester::OnNack(const Received& received, Nanos now) {
  const auto nack = received.packet.As<Nack>();
  if (NackReasonName(nack.reason) == nullptr) return context_.Count(Counter::kDropMalformed);
  context_.Count(Counter::kRxNacks);
  if (nack.reason == NackReason::kUnexpectedEvent) return Fail(IBV_WC_REM_OP_ERR);

  const Psn psn = Widen24(nack.psn, window().oldest());
  const std::optional<Ev> ev = EchoedEv(nack.entropy, RecordedEv(psn));
  if (ev && nack.reason == NackReason::kTrimmed) evs_.Skip(*ev);
  if (nack.reason == NackReason::kTrimmedLastHop) prober_.OnIncast(now);
  const bool trimmed =
      nack.reason == NackReason::kTrimmed || nack.reason == NackReason::kTrimmedLastHop;
  if (trimmed) recovery_.OnTrim(now);
  if (nack.reason == NackReason::kTrimmedLastHop && nscc_.window() < kFewPackets * context_.mtu) {
    prober_.HoldTests(now);
  }

  if (!recovery_.QueueRefused(psn, received.packet.bth.retransmission)) return;
  stuck_ = false;
  nscc_.OnNack(segmenter_.Find(psn).nominal_size(), trimmed, now);
  if (!recovery_.SpendRetryOn(psn, now)) Fail(IBV_WC_RETRY_EXC_ERR);
}

// Only this completes a request. A SACK says that a packet arrived, not that it was carried out.
void Requester::OnAck(const Received& received, Nanos now) {
  const Syndrome syndrome = received.packet.As<Ack>().syndrome;
  const Psn psn = Widen24(received.packet.bth.psn, window().oldest());
  if (!Before(psn, window().next())) return context_.Count(Counter::kDropGhostAck);
  const std::optional<ibv_wc_status> failure = StatusOfNak(syndrome);
  if (!failure && !IsPositive(syndrome)) return context_.Count(Counter::kDropMalformed);
  if (failure && !segmenter_.IsUnfinished(psn)) return context_.Count(Counter::kDropGhostAck);
  context_.Count(failure ? Counter::kRxNaks : Counter::kRxAcks);

  // A NAK names the packet that failed, and acknowledges those before it.
  const Psn end = failure ? psn : psn + 1;
  const Psn former_oldest = window().oldest();
  recovery_.window().AckBefore(end);
  AfterAck(former_oldest, now);
  if (segmenter_.CompleteBefore(end)) OnProgress(now);
  if (failure && !context_.queues.fault) Fail(*failure);
}

}  // namespace spraynic::mrc
