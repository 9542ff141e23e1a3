#include "lib/mrc/acknowledger.h"

#include <cmath>
#include <limits>
#include <utility>

#include "lib/mrc/service_time.h"

namespace spraynic::mrc {

uint32_t Acknowledger::AdvertisedWindow() const {
  const uint32_t mpr = context_.config.local.mpr;
  if (!context_.config.dynamic_mpr()) return mpr * kPacketsPerMpr;
  return (mpr - std::lrint((mpr - 1) * context_.node().Shortage())) * kPacketsPerMpr;
}

// Only a QP that has packets waiting is part of the shortage.
uint8_t Acknowledger::WindowPenalty() const {
  if (!context_.config.flow_control || tracker_.early_count() == 0) return 0;
  return static_cast<uint8_t>(Nscc::kMaxPenalty * context_.node().Shortage());
}

Path Acknowledger::PathBack(const Trigger& trigger) const {
  return context_.channel.paths().ReplyPath(trigger.entropy, trigger.port);
}

uint16_t Acknowledger::TimestampFor(const Trigger& trigger, Nanos now) const {
  return AnswerTimestamp(trigger.timestamp, context_.config.local.service_time
                                                ? std::optional(now - trigger.arrival)
                                                : std::nullopt);
}

void Acknowledger::FinishBurst(Nanos now) {
  // The SACK goes first: once the ACK has retired a packet, its send time is gone.
  if (sack_due_) SendSack(latest_, std::nullopt, now);
  if (std::exchange(ack_due_, false)) {
    SendAeth(latest_, Syndrome::kAck, tracker_.cumulative());
    context_.Count(Counter::kTxAcks);
  }
}

void Acknowledger::AnswerProbe(const Received& received, Nanos now) {
  const auto probe = received.packet.As<Probe>();
  Trigger trigger = TriggerOf(received, 0);
  trigger.timestamp = probe.timestamp;
  SendSack(trigger, probe.id, now);
}

[[gnu::noinline]] void Acknowledger::SendSack(const Trigger& trigger,
                                              std::optional<uint16_t> probe_id, Nanos now) {
  const Psn cumulative = tracker_.cumulative();
  const OutOfOrderTracker::Bitmap bitmap = tracker_.NextBitmap();
  // A duplicate can be too old for 16 bits, and must not wrap round to name a packet still missing.
  const int32_t ack_offset =
      std::max<int32_t>(Distance(cumulative, trigger.psn), std::numeric_limits<int16_t>::min());
  const Sack sack{.mark = trigger.congested ? PathMark::kSkipOnce : PathMark::kNone,
                  .answers_probe = probe_id.has_value(),
                  .ack_offset = static_cast<int16_t>(probe_id ? *probe_id : ack_offset),
                  .entropy = trigger.entropy,
                  .requester_qpn = static_cast<uint16_t>(context_.peer_qpn),
                  .responder_qpn = static_cast<uint16_t>(context_.queues.qpn),
                  .cumulative_psn = cumulative,
                  .mpr = static_cast<uint8_t>(
                      context_.config.dynamic_mpr() ? AdvertisedWindow() / kPacketsPerMpr : 0),
                  .bitmap_offset = static_cast<int16_t>(Distance(cumulative, bitmap.base)),
                  .bitmap = bitmap.bits,
                  .timestamp = TimestampFor(trigger, now),
                  .out_of_order = static_cast<uint16_t>(tracker_.early_count()),
                  .restore_window = context_.config.flow_control,
                  .window_penalty = WindowPenalty(),
                  .received_units =
                      (received_bytes_ + Sack::kReceivedBytesUnit - 1) / Sack::kReceivedBytesUnit};
  context_.channel.Send({.qpn = context_.peer_qpn,
                         .retransmission = trigger.retransmission,
                         .psn = probe_id ? 0 : cumulative},
                        sack, PathBack(trigger));
  context_.Count(Counter::kTxSacks);
  unsacked_bytes_ = 0;
  // The answer to a probe names no packet, so one that is owed for a packet is still owed.
  sack_due_ &= probe_id.has_value();
}

[[gnu::noinline]] void Acknowledger::SendNack(const Received& received, NackReason reason,
                                              Nanos now) {
  const Packet& packet = received.packet;
  // A probe's PSN is reserved, and must not be reflected (§7.4.6).
  const Trigger trigger =
      TriggerOf(received, packet.bth.opcode == Opcode::kProbe ? 0 : packet.bth.psn);
  const Nack nack{.reason = reason,
                  .entropy = trigger.entropy,
                  .requester_qpn = static_cast<uint16_t>(context_.peer_qpn),
                  .responder_qpn = static_cast<uint16_t>(context_.queues.qpn),
                  .psn = trigger.psn,
                  .timestamp = TimestampFor(trigger, now)};
  uint8_t* udp_header = context_.channel.Send(
      {.qpn = context_.peer_qpn, .retransmission = trigger.retransmission, .psn = trigger.psn},
      nack, PathBack(trigger));
  if (packet.trimmed) Store16(udp_header + udp::kLength, packet.envelope.udp_length);  // §7.5.5.6
  context_.Count(Counter::kTxNacks);
}

void Acknowledger::SendNak(const Received& received, Syndrome syndrome, Psn psn) {
  SendAeth(TriggerOf(received, psn), syndrome, psn);
  context_.Count(Counter::kTxNaks);
}

void Acknowledger::SendAeth(const Trigger& trigger, Syndrome syndrome, Psn psn) {
  context_.channel.Send({.qpn = context_.peer_qpn, .psn = psn}, Ack{syndrome, message_count_},
                        PathBack(trigger));
}

}  // namespace spraynic::mrc
