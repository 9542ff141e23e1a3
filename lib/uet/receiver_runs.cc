// Short cuts for runs of requests that need few of the receiver's rules.
#include "lib/base/prefetch.h"
#include "lib/uet/receiver.h"

namespace spraynic::uet {

// Of the packets after `received` that are like it.
[[gnu::noinline]] void Receiver::TakePlainRun(const Received& received, RxBurst& burst, Nanos now) {
  const Packet& model = received.packet;
  if (burst.empty() || model.next() != Next::kRequest || model.pds.has_credit_target() ||
      Acknowledger::AnswersAtOnce(received) || acknowledger_.keeps()) {
    return;
  }
  if (Request::IsWhole(model.ses)) {
    if (tracker_.early_count() == 0) TakeWholeMessages(model, burst, now);
  } else if (!model.payload.empty() && consumer_.HasRoom()) {
    PlaceMiddles(model, burst);
  }
}

// While they come in order, and no response is kept.
[[gnu::flatten, gnu::noinline]] void Receiver::TakeWholeMessages(const Packet& model,
                                                                 RxBurst& burst, Nanos now) {
  const Envelope& envelope = burst.envelope();
  const size_t size = model.payload.size(), ses_at = model.ses - model.start;
  const Psn first = tracker_.expected();
  Psn psn = first, cleared = acknowledger_.cleared();
  const auto is_next = [&](const uint8_t* body) {
    return model.IsLike(body) && Pds::PsnAt(body) == psn && Request::IsWhole(body + ses_at) &&
           !acknowledger_.keeps() && consumer_.HasRoom();
  };
  burst.ForEachAlike(is_next, [&](const RxFrame& frame) {
    const std::optional<Bytes> body = burst.CheckedBody();
    if (!body) return link_.Count(Counter::kDropBadCrc);
    const uint8_t* pds = body->data();
    if (Before(Pds::ClearPsnAt(pds), psn)) cleared = Pds::ClearPsnAt(pds);
    acknowledger_.OnPlainArrival(frame, envelope, psn, Pds::AsksForAck(pds));
    tracker_.Accept(psn);
    Deliver({psn++, Next::kRequest, pds + ses_at, body->last(size), 0}, now);
  });
  if (psn == first) return;
  acknowledger_.Clear(cleared);
  gap_.OnGapClosed();
  link_.Count(Counter::kRxDataPackets, psn - first);
}

// While they are of the middle of the open message, ask for nothing and close no gap. All that
// those need is a copy and a place in the tracker.
[[gnu::flatten, gnu::noinline]] void Receiver::PlaceMiddles(const Packet& model, RxBurst& burst) {
  const Consumer::OpenMessage open = consumer_.FindOpenMessage();
  const size_t size = model.payload.size(), ses_at = model.ses - model.start;
  if (open.target.size() < size || Request::OpcodeAt(model.ses) != open.opcode) return;

  const Envelope& envelope = burst.envelope();
  const uint32_t early_before = tracker_.early_count();
  const bool sprayed = link_.delivery == Delivery::kRud;
  uint32_t count = 0, offset = 0;
  Psn psn = 0;
  const auto is_middle = [&](const uint8_t* body) {
    const uint8_t* ses = body + ses_at;
    offset = Load32(ses + Request::kOffsetField);
    psn = Pds::PsnAt(body);
    const Arrival arrival = tracker_.Classify(psn);
    return model.IsLike(body) && !Pds::AsksForAck(body) && Request::IsMiddle(ses) &&
           Request::MessageIdAt(ses) == open.message_id && offset <= open.target.size() - size &&
           (arrival == Arrival::kInOrder ? tracker_.early_count() == 0
                                         : arrival == Arrival::kEarly && sprayed);
  };
  burst.ForEachAlike(is_middle, [&](const RxFrame& frame) {
    // A copy fetches only the lines that it shares with its neighbours.
    if (offset + 2 * size < open.target.size()) PrefetchToWrite(&open.target[offset + 2 * size]);
    const std::optional<Bytes> body = burst.CheckedBody();
    if (!body) return link_.Count(Counter::kDropBadCrc);
    burst.Copy(&open.target[offset], body->last(size));
    tracker_.Accept(psn);
    acknowledger_.OnPlainArrival(frame, envelope, psn, false);
    ++count;
  });
  if (count == 0) return;
  gap_.OnGapClosed();
  consumer_.OnPlaced(count * size, tracker_.cumulative());
  link_.Count(Counter::kRxDataPackets, count);
  link_.Count(Counter::kRxOutOfOrder, tracker_.early_count() - early_before);
}

}  // namespace spraynic::uet
