#include "lib/mrc/responder.h"

#include "lib/transport/verbs_rules.h"

namespace spraynic::mrc {

using Arrival = OutOfOrderTracker::Arrival;

Responder::Responder(Context& context, Psn first_psn)
    : context_(context),
      tracker_(first_psn, context.config.local.mpr * kPacketsPerMpr),
      acknowledger_(context, tracker_),
      held_(context.node().reorder_pool),
      open_message_end_(first_psn) {}

[[gnu::flatten]] void Responder::OnRequest(const Received& received, Nanos now) {
  if (stopped_) return SendRefusal(received, now);
  const Packet& packet = received.packet;
  const Psn psn = Widen24(packet.bth.psn, tracker_.expected());
  // Half of the PSN space away, a packet is as much ahead as behind (§6.3.1).
  const bool opposite = Distance(psn, tracker_.expected()) > int32_t{kMask24 / 2};
  const Arrival arrival = opposite ? Arrival::kOutOfWindow : tracker_.Classify(psn);

  if (arrival == Arrival::kOutOfWindow) {
    context_.Count(Counter::kDropOutOfWindow);
    if (context_.config.nack_out_of_window) {
      acknowledger_.SendNack(received, NackReason::kPsnOutOfWindow, now);
    }
    return;
  }
  if (packet.trimmed) return OnTrimmed(received, now);
  if (arrival == Arrival::kDuplicate) {
    // Never placed: its message may be complete, and the buffer in use for something else.
    context_.Count(Counter::kRxDuplicates);
    return acknowledger_.OnDuplicate(received, psn, now);
  }

  if (arrival == Arrival::kInOrder) {
    AcceptInOrder(received, psn);
    if (stopped_) return SendRefusal(received, now);
  } else if (const std::optional<NackReason> shortage = AcceptEarly(received, psn)) {
    context_.Count(Counter::kDropNoBuffer);
    return acknowledger_.SendNack(received, *shortage, now);
  }
  context_.Count(Counter::kRxDataPackets);
  if (packet.envelope.congested()) context_.Count(Counter::kRxEcnMarked);
  acknowledger_.OnAccepted(received, psn, now);
}

[[gnu::noinline]] void Responder::OnTrimmed(const Received& received, Nanos now) {
  if (!context_.config.local.trim_nacks) return;
  const bool last_hop =
      DscpOf(received.packet.envelope.traffic_class) == context_.node().wire.dscp.trimmed_last_hop;
  acknowledger_.SendNack(received, last_hop ? NackReason::kTrimmedLastHop : NackReason::kTrimmed,
                         now);
}

void Responder::OnProbe(const Received& received, Nanos now) {
  context_.Count(Counter::kRxProbes);
  if (stopped_) return SendRefusal(received, now);
  acknowledger_.AnswerProbe(received, now);
}

void Responder::FinishBurst(Nanos now) {
  if (!refusal_) acknowledger_.FinishBurst(now);
}

Responder::Step Responder::Examine(const Packet& packet) const {
  Step step{.opcode = packet.bth.opcode, .verdict = Syndrome::kInvalidRequest};
  if (!IsWrite(step.opcode)) return step;
  const WriteHeader header = packet.AsWrite();
  step.address = header.address;
  step.rkey = header.rkey;
  step.message_length = header.message_length;
  step.immediate = header.immediate;
  step.solicited = packet.bth.solicited;
  if (LengthFits(step, packet.payload.size())) step.verdict = Syndrome::kAck;
  return step;
}

// Table 6-14.
bool Responder::LengthFits(const Step& step, uint32_t payload_size) const {
  const uint32_t mtu = context_.mtu;
  if (IsOnly(step.opcode)) return payload_size == step.message_length && payload_size <= mtu;
  if (step.message_length <= mtu || step.message_length > kMaxMessageSize) return false;
  if (EndsMessage(step.opcode)) return payload_size == ((step.message_length - 1) & (mtu - 1)) + 1;
  return payload_size == mtu;
}

// A first packet answers for its whole message, so that one which overruns changes nothing.
uint8_t* Responder::TargetOf(const Step& step, Bytes payload) const {
  return context_.queues.RemoteTarget(
      step.rkey, step.address,
      step.opcode == Opcode::kWriteFirst ? step.message_length : payload.size(),
      IBV_ACCESS_REMOTE_WRITE);
}

void Responder::Place(uint8_t* target, const Step& step, Bytes payload) const {
  context_.queues.memory.Store(target, payload, EndsMessage(step.opcode));
  context_.Count(Counter::kRxPayloadBytes, payload.size());
  context_.queues.received_bytes += payload.size();
}

void Responder::AcceptInOrder(const Received& received, Psn psn) {
  Execute(psn, Examine(received.packet), received.packet.payload);
  tracker_.Accept(psn);
  if (held_.front() != nullptr) ExecuteHeld();
}

[[gnu::noinline]] void Responder::ExecuteHeld() {
  while (!stopped_ && held_.front() != nullptr && Before(held_.front()->psn, tracker_.expected())) {
    const auto& held = *held_.front();
    held_immediates_ -= HasImmediate(held.note.opcode) ? 1 : 0;
    Execute(held.psn, held.note, held.payload());
    held_.PopFront();
  }
}

// Returns what is lacking, if the packet cannot be taken now.
[[gnu::noinline, gnu::flatten]] std::optional<NackReason> Responder::AcceptEarly(
    const Received& received, Psn psn) {
  if (psn - tracker_.expected() >= acknowledger_.AdvertisedWindow()) return NackReason::kNoBitmap;
  Step step = Examine(received.packet);
  if (HasImmediate(step.opcode) && held_immediates_ >= context_.config.local.max_immediates) {
    step.verdict = Syndrome::kInvalidRequest;
  }

  // Under RC ordering only the middle of the oldest unfinished message can go in unseen.
  const Bytes payload = received.packet.payload;
  const bool may_place = !context_.config.rc_ordering ||
                         (step.opcode == Opcode::kWriteMiddle && Before(psn, open_message_end_));
  uint8_t* target = nullptr;
  if (step.verdict == Syndrome::kAck && may_place && !payload.empty()) {
    target = TargetOf(step, payload);
    if (target == nullptr) step.verdict = Syndrome::kRemoteAccessError;
  }

  if (target == nullptr || EndsMessage(step.opcode)) {
    const Bytes kept = target == nullptr && step.verdict == Syndrome::kAck ? payload : Bytes();
    if (!held_.Insert(psn, step, kept)) {
      return kept.empty() ? NackReason::kNoResource : NackReason::kNoPacketBuffer;
    }
    held_immediates_ += HasImmediate(step.opcode) ? 1 : 0;
    if (!kept.empty()) context_.Count(Counter::kRxHeld);
  }
  if (target != nullptr) Place(target, step, payload);
  tracker_.Accept(psn, Acknowledger::AnswersAtOnce(received.packet));
  context_.Count(Counter::kRxOutOfOrder);
  return std::nullopt;
}

// Every packet before `psn` has taken effect. `payload` is what remains to be placed.
void Responder::Execute(Psn psn, const Step& step, Bytes payload) {
  if (step.verdict != Syndrome::kAck) return Refuse(psn, step.verdict);
  Landing& landing = context_.queues.landing;
  // MRC has no RNR retry (§6.3.3).
  if (HasImmediate(step.opcode) && !landing.Claim(*context_.queues.receives)) {
    return Refuse(psn, Syndrome::kRemoteOperationError);
  }
  if (!payload.empty()) {
    uint8_t* target = TargetOf(step, payload);
    if (target == nullptr) return Refuse(psn, Syndrome::kRemoteAccessError);
    Place(target, step, payload);
  }

  if (step.opcode == Opcode::kWriteFirst) {
    open_message_end_ = psn + (step.message_length - 1) / context_.mtu;
  } else if (EndsMessage(step.opcode)) {
    open_message_end_ = psn;
    if (HasImmediate(step.opcode) && !landing.Complete({.opcode = IBV_WC_RECV_RDMA_WITH_IMM,
                                                        .length = step.message_length,
                                                        .source_qpn = context_.peer_qpn,
                                                        .flags = IBV_WC_WITH_IMM,
                                                        .immediate = step.immediate,
                                                        .solicited = step.solicited})) {
      return Refuse(psn, std::nullopt);
    }
    context_.Count(Counter::kRxMessages);
    acknowledger_.OnMessageDone();
  }
}

[[gnu::noinline]] void Responder::Refuse(Psn psn, std::optional<Syndrome> syndrome) {
  stopped_ = true;
  refusal_ = {psn, syndrome};
  if (syndrome == Syndrome::kRemoteAccessError) context_.Count(Counter::kAccessErrors);
  context_.queues.fault = {.event = syndrome ? EventOfNak(*syndrome) : IBV_EVENT_QP_FATAL};
}

[[gnu::noinline]] void Responder::SendRefusal(const Received& received, Nanos now) {
  if (!refusal_) return context_.Count(Counter::kDropUnknownQp);
  if (refusal_->syndrome) {
    acknowledger_.SendNak(received, *refusal_->syndrome, refusal_->psn);
  } else {
    acknowledger_.SendNack(received, NackReason::kUnexpectedEvent, now);
  }
}

void Responder::Stop() {
  stopped_ = true;
  held_.Clear();
}

}  // namespace spraynic::mrc
