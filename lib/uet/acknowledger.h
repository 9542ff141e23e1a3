// When and what the receiving half of a PDC acknowledges.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "lib/transport/out_of_order_tracker.h"
#include "lib/uet/consumer.h"
#include "lib/uet/link.h"

namespace spraynic::uet {

// An ACK that says something about its own packet (a mark, a retransmission, a guaranteed response)
// goes at once. The rest wait for the end of the burst and are merged.
class Acknowledger {
 public:
  // `account` is null until a sender asks for credit.
  Acknowledger(const Link& link, OutOfOrderTracker& tracker, const Consumer& consumer,
               const std::shared_ptr<CreditAccount>& account);

  // Every packet up to here has been taken, and has no response that is still kept.
  Psn cumulative() const { return keeps() ? kept_[first_kept_].psn - 1 : tracker_.cumulative(); }
  bool keeps() const { return !kept_.empty(); }
  Psn cleared() const { return cleared_; }

  static bool AnswersAtOnce(const Received& received) {
    return received.congested() || received.packet.pds.Has(flag::kRetransmission);
  }
  // Before a new packet is taken, and after.
  void OnArrival(const Received& received) {
    Count(*received.envelope);
    latest_.Take(received);
    due_ |= received.packet.pds.Has(flag::kAckRequest | flag::kSyn) ||
            (tracker_.early_count() != 0 && latest_.psn == tracker_.expected());
    urgent_ = AnswersAtOnce(received);
  }
  void OnTaken(Nanos now) {
    repeated_ = false;
    if (urgent_) Send(latest_, now);
  }

  // Instead of both, for a packet that closes no gap, and has no mark, and no flag unless it `asks`
  // for an ACK.
  void OnPlainArrival(const RxFrame& frame, const Envelope& envelope, Psn psn, bool asks) {
    Count(envelope);
    due_ |= asks;
    latest_.arrival = frame.arrival;
    latest_.psn = psn;
    latest_.entropy = SourcePortIn(envelope.entropy);
    latest_.port = frame.port;
    latest_.flags = 0;
    repeated_ = false;
  }

  // Sends it, and keeps it until it is cleared.
  void Keep(const Guarantee& guarantee, Nanos now);
  // The initiator has every response up to `psn`. True if that lets the cumulative PSN go further.
  bool Clear(Psn psn) {
    if (!Before(cleared_, psn) || !Before(psn, tracker_.expected())) return false;
    cleared_ = psn;
    return keeps() && Release();
  }

  // For a packet that has come before, or one that asks about such a packet.
  void AnswerAgain(const Received& received, bool at_once, Nanos now);
  void AnswerProbe(const Received& received, Nanos now);
  // Tells the cumulative PSN, on the path of `received`.
  void Report(const Received& received, Nanos now);
  // Tells it twice more, with every response that is kept, unless nothing has come since it last
  // did.
  void Repeat();
  void FinishBurst(Nanos now) {
    if (due_) Send(latest_, now);
  }

 private:
  static constexpr uint32_t kLeastPacketCredit = 1024;  // ACK_Gen_Min_Pkt_Add.

  // What an ACK takes from the packet that caused it.
  struct Trigger {
    // Field by field: see "What the hot path depends on" in docs/architecture.md.
    void Take(const Received& received) {
      arrival = received.arrival;
      psn = received.packet.pds.psn;
      entropy = received.entropy();
      port = received.port;
      flags = received.EchoedFlags();
    }

    Nanos arrival = kNever;  // kNever if the ACK is no measure of the round trip.
    Psn psn = 0;
    uint16_t entropy = 0;
    uint8_t port = 0;
    uint8_t flags = 0;
  };
  struct Probe {
    uint16_t opaque;
    Psn base;
  };

  static Trigger Unmeasured(Psn psn, uint16_t entropy, uint8_t port) {
    return {.psn = psn, .entropy = entropy, .port = port};
  }
  void Count(const Envelope& envelope) {
    const uint32_t size = NominalSize(envelope.udp_length);
    received_bytes_ += size;
    unacknowledged_ += std::max(size, kLeastPacketCredit);
    due_ |= unacknowledged_ >= trigger_;
  }
  bool Release();
  const Guarantee* KeptFor(Psn psn) const;
  AckState StateFor(const Trigger& trigger, const Probe* probe, Nanos now);
  void Send(const Trigger& trigger, Nanos now, const Probe* probe = nullptr);

  const Link& link_;
  OutOfOrderTracker& tracker_;
  const Consumer& consumer_;
  const std::shared_ptr<CreditAccount>& account_;
  uint32_t trigger_;
  uint32_t received_bytes_ = 0;  // Nominal, and wrapping.
  uint32_t unacknowledged_ = 0;
  bool due_ = false;
  bool urgent_ = false;
  bool repeated_ = true;
  bool penalized_ = false;  // From then on, an ACK with no penalty restores the window.
  Trigger latest_;
  Psn cleared_;
  std::vector<Guarantee> kept_;  // In PSN order, from `first_kept_` on. Empty if none is.
  size_t first_kept_ = 0;
};

}  // namespace spraynic::uet
