#include "lib/uet/receiver.h"

#include <algorithm>

#include "lib/uet/credit_issuer.h"

namespace spraynic::uet {

Receiver::Receiver(const Link& link, Consumer& consumer)
    : link_(link),
      consumer_(consumer),
      tracker_(link.start, link.context.config.psn_range()),
      acknowledger_(link, tracker_, consumer, account_),
      held_(link.node().reorder_pool) {}

Receiver::~Receiver() {
  if (account_ != nullptr && account_->link == &link_) account_->link = nullptr;
}

bool Receiver::OnRequest(const Received& received, Nanos now) {
  const Pds& pds = received.packet.pds;
  const uint32_t range = link_.context.config.psn_range();
  const Arrival arrival = tracker_.Classify(pds.psn);
  if (arrival == Arrival::kDuplicate) {
    link_.Count(Counter::kRxDuplicates);
    // The initiator has had its response, if it has cleared it.
    if (Before(acknowledger_.cleared(), pds.psn)) {
      acknowledger_.AnswerAgain(received, pds.Has(flag::kRetransmission), now);
    }
    return false;
  }
  if (arrival != Arrival::kOutOfWindow && pds.is_request()) acknowledger_.Clear(pds.offset_psn());
  // Counted from the cumulative PSN, the window bounds the responses that are kept too.
  if (arrival == Arrival::kOutOfWindow || pds.psn - acknowledger_.cumulative() > range) {
    link_.Count(Counter::kDropOutOfWindow);
    return false;
  }
  if (pds.has_credit_target()) OnCreditTarget(received);

  if (arrival == Arrival::kInOrder) [[likely]] {
    if (!consumer_.HasRoom()) {
      Refuse(received, NackCode::kNoMessageState, Counter::kDropNoBuffer);
      return false;
    }
    TakeInOrder(received, now);
  } else if (!TakeEarly(received)) {
    return false;
  }
  link_.Count(Counter::kRxDataPackets);
  if (received.congested()) link_.Count(Counter::kRxEcnMarked);
  acknowledger_.OnTaken(now);
  return true;
}

[[gnu::flatten]] void Receiver::OnAlike(Received& received, RxBurst& burst, Nanos now) {
  const auto is_alike = [&](const uint8_t* body) { return received.packet.IsLike(body); };
  TakePlainRun(received, burst, now);
  burst.ForEachAlike(is_alike, [&](const RxFrame& frame) {
    const std::optional<Bytes> body = burst.CheckedBody();
    if (!body) return link_.Count(Counter::kDropBadCrc);
    received.packet.ReadAlike(body->data());
    received.arrival = frame.arrival;
    received.port = frame.port;
    OnRequest(received, now);
    // What follows a packet that had to be held will have to be, too.
    if (held_.back() == nullptr || held_.back()->psn != received.packet.pds.psn) {
      TakePlainRun(received, burst, now);
    }
  });
}

[[gnu::always_inline]] inline void Receiver::TakeInOrder(const Received& received, Nanos now) {
  const Packet& packet = received.packet;
  acknowledger_.OnArrival(received);
  tracker_.Accept(packet.pds.psn);
  gap_.OnGapClosed();
  Deliver({packet.pds.psn, packet.next(), packet.ses, packet.payload, 0}, now);
  if (held_.front() != nullptr) DeliverHeld(now);
}

[[gnu::noinline]] void Receiver::DeliverHeld(Nanos now) {
  while (held_.front() != nullptr && Before(held_.front()->psn, tracker_.expected())) {
    const auto& held = *held_.front();
    Deliver({held.psn, held.note.next, held.note.ses.data(), held.payload(), held.note.placed},
            now);
    held_.PopFront();
  }
}

[[gnu::noinline]] bool Receiver::TakeEarly(const Received& received) {
  const Packet& packet = received.packet;
  const Psn psn = packet.pds.psn;
  if (link_.delivery == Delivery::kRod) {
    link_.Count(Counter::kDropOutOfSequence);
    if (gap_.IsNews(psn)) {
      link_.channel().SendNack(received, NackCode::kRodOutOfOrder, link_.id, tracker_.expected());
    }
    return false;
  }
  const Consumer::Early early =
      packet.next() == Next::kNone
          ? Consumer::Early::kDone
          : consumer_.TakeEarly({psn, packet.next(), packet.ses, packet.payload, 0});
  if (early != Consumer::Early::kDone) {
    const bool placed = early == Consumer::Early::kPlaced;
    Note note{.placed = placed ? static_cast<uint32_t>(packet.payload.size()) : 0,
              .next = packet.next()};
    std::copy(packet.ses, packet.payload.data(), note.ses.begin());
    if (!held_.Insert(psn, note, placed ? Bytes() : packet.payload)) {
      Refuse(received, NackCode::kNoPacketBuffer, Counter::kDropNoBuffer);
      return false;
    }
    if (!placed && !packet.payload.empty()) link_.Count(Counter::kRxHeld);
  }
  acknowledger_.OnArrival(received);
  tracker_.Accept(psn, Acknowledger::AnswersAtOnce(received));
  link_.Count(Counter::kRxOutOfOrder);
  return true;
}

[[gnu::noinline]] void Receiver::Refuse(const Received& received, NackCode code, Counter counter) {
  link_.Count(counter);
  link_.channel().SendNack(received, code, link_.id);
}

void Receiver::OnAckRequest(const Received& received, Nanos now) {
  const Psn psn = received.packet.pds.psn;
  if (tracker_.Classify(psn) != Arrival::kDuplicate) {
    link_.channel().SendNack(received, NackCode::kNotReceived, link_.id);
  } else if (Before(acknowledger_.cleared(), psn)) {
    acknowledger_.AnswerAgain(received, true, now);
  } else {
    link_.channel().SendNack(received, NackCode::kResponseGone, link_.id);
  }
}

[[gnu::noinline]] void Receiver::OnCreditTarget(const Received& received) {
  link_.context.credits.OnTarget(link_, received, account_);
}

}  // namespace spraynic::uet
