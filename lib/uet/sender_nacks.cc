// Acting on NACKs.
#include "lib/uet/sender.h"

namespace spraynic::uet {
namespace {

// NACK_Retx_Time, after the peer has said that it lacks what takes a while to free.
constexpr int kRoundTripsPerPause = 8;

bool AsksToWait(NackCode code) {
  return code == NackCode::kNoPdc || code == NackCode::kNoCcc || code == NackCode::kNoBitmap ||
         code == NackCode::kNoMessageState || code == NackCode::kStillProcessing;
}

}  // namespace

bool Sender::IsPlausibleNack(const Pds& pds) const {
  if (link_.delivery == Delivery::kRudi) return IsUnsettled(PsnOfRudiId(pds.psn));
  // A late question about a settled packet draws this too, and that packet's PSN may be 0.
  if (pds.nack_code() == NackCode::kResponseGone) return IsUnsettled(pds.psn);
  // A probe names the next PSN when only read data is awaited, and a credit request names none.
  return IsUnsettled(pds.psn) || (pds.psn == window().next() && !messages_.empty()) ||
         (pds.psn == 0 && Starved());
}

Sender::Fate Sender::OnNack(const Received& received, Nanos now) {
  const Pds& pds = received.packet.pds;
  link_.Count(Counter::kRxNacks);
  ccc_->EndSpeculation();
  const Psn psn = link_.delivery == Delivery::kRudi ? PsnOfRudiId(pds.psn) : pds.psn;
  switch (pds.nack_code()) {
    case NackCode::kInvalidPdc:
    case NackCode::kHeaderMismatch:
    case NackCode::kClosing:
      return Fate::kUnknownToPeer;
    case NackCode::kInvalidSyn:
    case NackCode::kModeMismatch:
      // Once anything has been accepted, a second try might repeat it.
      return window().oldest() == link_.start && window().sacked_count() == 0 ? Fate::kUnknownToPeer
                                                                              : Fate::kFailed;
    case NackCode::kClosingInError:
    case NackCode::kResponseGone:
    case NackCode::kUnexpectedEvent:
    case NackCode::kExperimentalFatal:
      return Fate::kFailed;
    case NackCode::kNewStartPsn:  // A repeat: the PDC has acted on the first.
      return Fate::kAlive;
    case NackCode::kRodOutOfOrder:
      GoBackTo(pds.payload);
      return Fate::kAlive;
    case NackCode::kTrimmedAck:
    case NackCode::kAckWithData:
      // The read has arrived, so it is not the retransmitter's to send.
      if (IsUnsettled(psn)) Repeat(psn, AnyEv());
      return Fate::kAlive;
    case NackCode::kNotReceived: {
      const Fate fate = OnRefusal(received, psn, now);
      StartOverIfUnopened();
      return fate;
    }
    default:
      return OnRefusal(received, psn, now);
  }
}

Sender::Fate Sender::OnRefusal(const Received& received, Psn psn, Nanos now) {
  const Pds& pds = received.packet.pds;
  const NackCode code = pds.nack_code();
  if (code == NackCode::kTrimmed || pds.Has(flag::kMarked)) JudgePath(received, now);
  if (code == NackCode::kTrimmed || code == NackCode::kTrimmedLastHop) recovery_.OnTrim(now);
  if (!recovery_.QueueRefused(psn, pds.Has(flag::kRetransmission))) return Fate::kAlive;

  if (code == NackCode::kNotReceived || code == NackCode::kInferredLoss) {
    link_.Count(Counter::kLossesInferred);
    OnLost(psn, now);
  } else {
    // Credits see to the last hop, if there are any.
    const bool shrinks =
        code == NackCode::kTrimmed || (code == NackCode::kTrimmedLastHop && !ccc_->uses_credit());
    ccc_->nscc().OnNack(Discharge(psn), shrinks, now);
  }
  if (AsksToWait(code)) paused_until_ = now + kRoundTripsPerPause * recovery_.round_trip();
  return recovery_.SpendRetryOn(psn, now) ? Fate::kAlive : Fate::kFailed;
}

// No probe can ask about the rest of a first window. Left in flight, it would hold the congestion
// window shut, and keep a packet from going without credit.
void Sender::StartOverIfUnopened() {
  if (UsesPdc(link_.delivery) && !link_.established()) GoBackTo(window().oldest());
}

// The target has nothing from `psn` on.
void Sender::GoBackTo(Psn psn) {
  if (!IsUnsettled(psn)) return;
  for (; psn != window().next(); ++psn) {
    if (window().IsOutstanding(psn) && recovery_.retransmitter().Queue(psn)) {
      ccc_->nscc().Forget(Discharge(psn));
    }
  }
}

}  // namespace spraynic::uet
