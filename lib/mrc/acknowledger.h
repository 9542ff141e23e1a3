// When and what a responder answers: SACKs, NACKs and transport ACKs (§6.3.4, §7.5).
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "lib/mrc/context.h"
#include "lib/transport/out_of_order_tracker.h"

namespace spraynic::mrc {

// A SACK that says something about its own packet (a mark, a retransmission, a probe) goes at
// once. The rest, and transport ACKs, wait for the end of the burst and are merged.
class Acknowledger {
 public:
  Acknowledger(Context& context, OutOfOrderTracker& tracker)
      : context_(context), tracker_(tracker), threshold_(context.SackThreshold()) {}

  static bool AnswersAtOnce(const Packet& packet) {
    return packet.envelope.congested() || packet.bth.retransmission;
  }

  // The window that SACKs advertise now, in packets. Under dynamic MPR it shrinks as the NIC's
  // reorder memory fills.
  uint32_t AdvertisedWindow() const;

  // After the tracker has taken a new packet.
  void OnAccepted(const Received& received, Psn psn, Nanos now) {
    const Packet& packet = received.packet;
    Credit(packet.envelope, packet.payload.size());
    if (packet.bth.ack_request) NoteRequest(psn);
    // A request that overtook others is answered again as the gaps before it close.
    const bool gap_closed = requested_ && Before(psn, tracker_.expected());
    if (gap_closed && Before(*requested_, tracker_.expected())) requested_.reset();
    ack_due_ |= gap_closed;
    Answer(received, psn, packet.bth.ack_request || gap_closed, now);
  }

  // The same for one that asks for nothing, closes no gap, is not resent, and has no mark or
  // timestamp.
  void OnPlainArrival(const RxFrame& frame, const Envelope& envelope, Psn psn, uint32_t size) {
    Credit(envelope, size);
    latest_.TakePlain(frame, envelope, psn);
  }

  void OnDuplicate(const Received& received, Psn psn, Nanos now) {
    if (received.packet.bth.ack_request && Before(tracker_.expected(), psn)) NoteRequest(psn);
    ack_due_ = true;
    Answer(received, psn, true, now);
  }

  void OnMessageDone() {
    ++message_count_;
    ack_due_ = true;
  }

  void FinishBurst(Nanos now);

  void AnswerProbe(const Received& received, Nanos now);
  void SendNack(const Received& received, NackReason reason, Nanos now);
  void SendNak(const Received& received, Syndrome syndrome, Psn psn);

 private:
  static constexpr uint32_t kLeastSackCredit = 1024;  // MIN_ACK_PACKET_SIZE.

  // What an answer takes from the packet that caused it.
  struct Trigger {
    // Field by field: a whole struct would be built on the stack and read back in wide loads, which
    // wait for the payload copy before them to reach the cache.
    void Take(const Received& received, Psn packet_psn) {
      const Packet& packet = received.packet;
      arrival = received.arrival;
      entropy = packet.envelope.entropy;
      psn = packet_psn;
      timestamp = packet.bth.has_timestamp ? packet.WriteTimestamp() : Timestamp();
      port = received.port;
      retransmission = packet.bth.retransmission;
      congested = packet.envelope.congested();
    }
    void TakePlain(const RxFrame& frame, const Envelope& envelope, Psn packet_psn) {
      arrival = frame.arrival;
      entropy = envelope.entropy;
      psn = packet_psn;
      timestamp = {};
      port = frame.port;
      retransmission = congested = false;
    }

    Nanos arrival = 0;
    Entropy entropy = 0;
    Psn psn = 0;
    Timestamp timestamp;
    uint8_t port = 0;
    bool retransmission = false;
    bool congested = false;
  };

  static Trigger TriggerOf(const Received& received, Psn psn) {
    Trigger trigger;
    trigger.Take(received, psn);
    return trigger;
  }

  void Credit(const Envelope& envelope, uint32_t payload_size) {
    received_bytes_ += NominalSize(envelope.udp_length);
    unsacked_bytes_ += std::max(payload_size, kLeastSackCredit);
    sack_due_ |= unsacked_bytes_ > threshold_;
  }
  void NoteRequest(Psn psn) { requested_ = Later(requested_.value_or(psn), psn); }

  void Answer(const Received& received, Psn psn, bool sack_due, Nanos now) {
    latest_.Take(received, psn);
    sack_due_ |= sack_due;
    if (AnswersAtOnce(received.packet)) SendSack(latest_, std::nullopt, now);
  }

  Path PathBack(const Trigger& trigger) const;
  uint16_t TimestampFor(const Trigger& trigger, Nanos now) const;
  uint8_t WindowPenalty() const;
  void SendSack(const Trigger& trigger, std::optional<uint16_t> probe_id, Nanos now);
  void SendAeth(const Trigger& trigger, Syndrome syndrome, Psn psn);

  Context& context_;
  OutOfOrderTracker& tracker_;
  uint32_t threshold_;
  uint32_t received_bytes_ = 0;  // Nominal, and wrapping.
  uint32_t unsacked_bytes_ = 0;
  uint32_t message_count_ = 0;
  std::optional<Psn> requested_;  // The highest packet that asked for an ACK and is still early.
  bool sack_due_ = false;
  bool ack_due_ = false;
  Trigger latest_;
};

}  // namespace spraynic::mrc
