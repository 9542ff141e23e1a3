// Short cuts for runs of requests that need few of the responder's rules.
#include "lib/mrc/responder.h"

namespace spraynic::mrc {

[[gnu::flatten]] void Responder::OnAlike(Received& received, RxBurst& burst, Nanos now) {
  const Envelope& envelope = burst.envelope();
  const auto is_alike = [model = envelope.udp_payload.data()](const uint8_t* bth) {
    return Bth::AreAlike(model, bth);
  };
  if (MayLeadRun(received.packet)) PlaceMiddles(received.packet, burst);
  burst.ForEachAlike(is_alike, [&](const RxFrame& frame) {
    if (!burst.IcrcMatches()) return context_.node().counters.Add(Counter::kDropBadIcrc);
    received.packet.ReadAlike(envelope.udp_payload.data());
    received.arrival = frame.arrival;
    received.port = frame.port;
    OnRequest(received, now);
    if (MayLeadRun(received.packet)) PlaceMiddles(received.packet, burst);
  });
}

bool Responder::MayLeadRun(const Packet& packet) const {
  return packet.bth.opcode == Opcode::kWriteMiddle && !stopped_ && !packet.bth.has_timestamp &&
         !Acknowledger::AnswersAtOnce(packet) &&
         Before(Widen24(packet.bth.psn, tracker_.expected()) + 1, open_message_end_);
}

// Takes the packets after `model` in the open message, while they ask for nothing and close no gap.
// All that those need is a copy and a place in the tracker.
[[gnu::flatten, gnu::noinline]] void Responder::PlaceMiddles(const Packet& model, RxBurst& burst) {
  const Step step = Examine(model);
  if (step.verdict != Syndrome::kAck) return;
  const size_t size = model.payload.size();
  const Psn model_psn = Widen24(model.bth.psn, tracker_.expected());
  const uint32_t middles = open_message_end_ - model_psn;  // From the model on.
  const std::span<uint8_t> target = context_.queues.ExposeRemote(
      step.rkey, step.address, uint64_t{middles} * size, IBV_ACCESS_REMOTE_WRITE);
  if (target.empty()) return;

  const Envelope& envelope = burst.envelope();
  const uint8_t* model_bth = model.extension.data() - Bth::kSize;
  const uint32_t early_before = tracker_.early_count(), window = acknowledger_.AdvertisedWindow();
  uint32_t count = 0, index = 0;
  const auto is_middle = [&](const uint8_t* at) {
    Bth bth = model.bth;
    bth.ReadAlike(at);
    const WriteHeader header = WriteHeader::Read({}, at + Bth::kSize);
    index = (bth.psn - model.bth.psn) & kMask24;
    const Psn psn = model_psn + index;
    const auto arrival = tracker_.Classify(psn);
    return Bth::AreAlike(model_bth, at) && !bth.ack_request && index < middles &&
           header.address == step.address + index * size && header.rkey == step.rkey &&
           header.message_length == step.message_length &&
           (arrival == OutOfOrderTracker::Arrival::kInOrder
                ? tracker_.early_count() == 0
                : arrival == OutOfOrderTracker::Arrival::kEarly &&
                      psn - tracker_.expected() < window);
  };
  burst.ForEachAlike(is_middle, [&](const RxFrame& frame) {
    if (!burst.IcrcMatches()) return context_.node().counters.Add(Counter::kDropBadIcrc);
    burst.Copy(&target[index * size], envelope.udp_payload.last(size + kIcrcSize).first(size));
    tracker_.Accept(model_psn + index);
    acknowledger_.OnPlainArrival(frame, envelope, model_psn + index, size);
    ++count;
  });
  context_.queues.received_bytes += count * size;
  context_.Count(Counter::kRxPayloadBytes, count * size);
  context_.Count(Counter::kRxDataPackets, count);
  context_.Count(Counter::kRxOutOfOrder, tracker_.early_count() - early_before);
}

}  // namespace spraynic::mrc
