// Which half of a PDC each packet is for.
#include "lib/uet/pdc.h"

namespace spraynic::uet {

void Pdc::Receive(const Received& received, Nanos now) {
  const Pds& pds = received.packet.pds;
  if (pds.is_syn() && link_.start != syn_start_) [[unlikely]] {
    if (active_at_ == 0) active_at_ = now;
    return link_.channel().SendNack(received, NackCode::kNewStartPsn, link_.id, link_.start);
  }
  // Nothing that the target says keeps open a PDC on which the initiator awaits nothing.
  if (!link_.initiator || !sender_->messages().empty()) active_at_ = now;
  if (pds.is_request()) return OnRequest(received, now);
  if (pds.is_ack()) return OnAck(received, now);
  if (pds.is_nack()) return OnNack(received, now);
  if (pds.type == Type::kControl) return OnControl(received, now);
  sender_->OnRudiResponse(received, now);
}

// With no TSS, and the peer's ID known, OnRequest would change nothing of the PDC's own.
void Pdc::ReceiveAlike(Received& received, RxBurst& burst, Nanos now) {
  const bool in_mode = received.packet.pds.is_rod() == (link_.delivery == Delivery::kRod);
  if (in_mode && !received.trimmed && !link_.channel().encrypts() && link_.established() &&
      receiver_) {
    receiver_->OnAlike(received, burst, now);
  }
}

void Pdc::OnRequest(const Received& received, Nanos now) {
  const Pds& pds = received.packet.pds;
  const auto refuse = [&](NackCode code) { link_.channel().SendNack(received, code, link_.id); };
  if (received.trimmed) return refuse(received.TrimCode(link_.node().wire.dscp));
  if (pds.is_request() && pds.is_rod() != (link_.delivery == Delivery::kRod)) [[unlikely]] {
    link_.Count(Counter::kDropWrongTransport);
    return refuse(NackCode::kModeMismatch);
  }
  if (!link_.established()) [[unlikely]] {
    // Read data has overtaken the first ACK, unless this is a stray from an earlier PDC.
    if (pds.psn - link_.start >= link_.context.config.psn_range()) {
      return link_.Count(Counter::kDropOutOfWindow);
    }
    link_.peer_id = pds.source_id;
  }
  if (EnsureReceiver().OnRequest(received, now) && state_ == State::kUnconfirmed) {
    state_ = State::kOpen;
  }
}

void Pdc::OnControl(const Received& received, Nanos now) {
  const Pds& pds = received.packet.pds;
  const Control control = pds.control();
  const bool numbered = control == Control::kNoop || control == Control::kNegotiation ||
                        control == Control::kCloseRequest;
  if (numbered) {
    // A negotiation has no known contents, and is acknowledged like a NOOP.
    OnRequest(received, now);
    if (control == Control::kCloseRequest && link_.established()) Drain();
    return;
  }
  if (!link_.established()) return;  // Whatever it asks will be asked again.
  switch (control) {
    case Control::kAckRequest:
      return EnsureReceiver().OnAckRequest(received, now);
    case Control::kProbe:
      link_.Count(Counter::kRxProbes);
      return EnsureReceiver().acknowledger().AnswerProbe(received, now);
    case Control::kClearCommand:
      if (receiver_ && receiver_->acknowledger().Clear(pds.payload)) {
        receiver_->acknowledger().Report(received, now);
      }
      return;
    case Control::kClearRequest:
      if (sender_) sender_->OnClearRequest();
      return;
    case Control::kCredit:
      if (sender_) sender_->OnCredit(pds.payload >> 8, now);
      return;
    case Control::kCreditRequest:
      return EnsureReceiver().OnCreditTarget(received);
    default:
      return OnCloseCommand(received, now);
  }
}

void Pdc::OnCloseCommand(const Received& received, Nanos now) {
  const Psn psn = received.packet.pds.psn;
  if (link_.initiator || psn != receiver_->tracker().expected()) {
    return link_.Count(Counter::kDropOutOfWindow);
  }
  receiver_->acknowledger().Clear(psn - 1);
  if (!receiver_->OnRequest(received, now)) return;
  receiver_->acknowledger().FinishBurst(now);
  Meet(Sender::Fate::kClosed, now);
}

// A NACK will do too: the ACK of an earlier command was lost, and the target has freed its end.
void Pdc::OnAnswerWhileClosing(const Pds& pds, Nanos now) {
  if (pds.psn == sender_->recovery().window().next()) Meet(Sender::Fate::kClosed, now);
}

void Pdc::OnAck(const Received& received, Nanos now) {
  const Pds& pds = received.packet.pds;
  if (state_ == State::kClosing) return OnAnswerWhileClosing(pds, now);
  if (!sender_ || !sender_->IsPlausibleAck(pds) || pds.source_id == 0) {
    return link_.Count(Counter::kDropGhostAck);
  }
  link_.peer_id = pds.source_id;
  sender_->OnAck(received, now);
  if (pds.Has(flag::kPleaseClose)) Drain();
}

void Pdc::OnNack(const Received& received, Nanos now) {
  const Pds& pds = received.packet.pds;
  if (NameOf(pds.nack_code()) == nullptr) return link_.Count(Counter::kDropMalformed);
  if (state_ == State::kClosing) return OnAnswerWhileClosing(pds, now);
  if (!sender_ || !sender_->IsPlausibleNack(pds)) return;
  if (!link_.established() && UsesPdc(link_.delivery)) {
    if (pds.nack_code() == NackCode::kNewStartPsn && pds.source_id != 0) return Renumber(pds, now);
    link_.peer_id = pds.source_id;
  }
  Meet(sender_->OnNack(received, now), now);
}

}  // namespace spraynic::uet
