// The sending half of a PDC. RUDI and UUD use it too, with a PDC that only the sender knows of.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>

#include "lib/transport/recovery.h"
#include "lib/transport/turn.h"
#include "lib/uet/ccc.h"
#include "lib/uet/credit_wait.h"
#include "lib/uet/link.h"
#include "lib/uet/message_queue.h"

namespace spraynic::uet {

// A packet is settled when its outcome is known: the cumulative PSN has passed it, or it has had a
// response of its own. A SACK bit only says that it need not be sent again. The window starts at
// the first packet that is not settled, so CLEAR_PSN is the one before.
class Sender {
 public:
  // What becomes of the PDC after a packet or a timer.
  enum class Fate : uint8_t {
    kAlive,
    kUnknownToPeer,  // Messages of which nothing was acknowledged may go again on another.
    kFailed,
    kClosed,  // By agreement, or because it was idle.
  };

  // `task` is the PDC, which sends for it.
  Sender(Link& link, Task& task, const RetryPolicy& retry);
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;
  ~Sender();

  MessageQueue& messages() { return messages_; }
  const MessageQueue& messages() const { return messages_; }
  Recovery& recovery() { return recovery_; }
  const Recovery& recovery() const { return recovery_; }
  Ccc& ccc() const { return *ccc_; }
  size_t state_bytes() const;
  // A path for a control packet.
  Path AnyPath() { return link_.channel().paths().PathOf(AnyEv()); }
  void SendProbe(Ev ev, uint16_t id) { SendProbe(ev, id, ProbeClass()); }

  bool Ready() const { return recovery_.probe_due() || DataReady() || MustAskForCredit(); }
  uint32_t Transmit(const TxRoom& room, uint32_t limit, Nanos now);

  // Whether an answer is about this window. One that is not must change nothing.
  bool IsPlausibleAck(const Pds& pds) const;
  bool IsPlausibleNack(const Pds& pds) const;
  void OnAck(const Received& received, Nanos now);
  Fate OnNack(const Received& received, Nanos now);
  void OnRudiResponse(const Received& received, Nanos now);
  void OnCredit(uint32_t units, Nanos now);
  void OnClearRequest() { SendClear(); }
  // Part of what a read or an atomic fetched, or word that the rest will not come.
  void TakeData(Message& message, const Response& response, Bytes data);
  void FinishBurst(Nanos now);

  Nanos deadline() const { return std::min({recovery_.deadline(), clear_at_, paused_until_}); }
  Fate OnTimer(Nanos now);
  // Ends every message.
  void Abort(Fate fate, Nanos now);

 private:
  const SackWindow& window() const { return recovery_.window(); }
  const Retransmitter& retransmitter() const { return recovery_.retransmitter(); }
  bool IsUnsettled(Psn psn) const {
    return psn - window().oldest() < window().next() - window().oldest();
  }

  bool HasData() const {
    return paused_until_ == kNever && recovery_.MaySend([this] {
      return messages_.HasNext() && !(in_doubt_ && window().IsOutstanding(window().next() - 1));
    });
  }
  // The packets that fill a shared window may be for a peer that has died. So each timeout lets the
  // PDCs that wait behind them send one packet, and find out for themselves.
  bool MayPassWindow() const { return inflight_ == 0 && timeouts_seen_ != ccc_->timeouts(); }
  bool DataReady() const {
    // Credit comes only on a PDC, so one packet at a time may go without to open it.
    return (ccc_->HasWindow() || MayPassWindow()) && HasData() &&
           (ccc_->HasCredit() || (!link_.established() && recovery_.packets_in_flight() == 0));
  }
  bool Starved() const {
    return !ccc_->HasCredit() && link_.established() && recovery_.packets_in_flight() == 0 &&
           HasData();
  }
  bool MustAskForCredit() const { return Starved() && (!asked_for_credit_ || recovery_.stopped()); }

  // sender_send.cc
  bool SendNew(Turn& turn, Nanos now);
  void SendMiddlesAfter(const Message& message, const Request::Part& part, Turn& turn, Nanos now);
  void SendAlikeAfter(const Message& model, Turn& turn, Nanos now);
  uint32_t CopyForOneSource(const Message& model, uint32_t most, Pds pds);
  uint32_t CopyForAnySource(const Message& model, uint32_t most, Pds pds, Nanos now);
  void LaunchCopies(uint32_t count, uint32_t length, uint32_t size, Turn& turn, Nanos now);
  void Resend(Turn& turn, Nanos now);
  void Repeat(Psn psn, Ev ev);
  Bytes PayloadOf(Message& message, Psn psn, Request::Part& part);
  void Emit(const Message& message, const Request::Part& part, Psn psn, Bytes payload, Ev ev,
            bool resent);
  Pds RequestHeader(Psn psn, uint8_t flags);
  uint32_t SesSize(const Message& message) const {
    return link_.initiator ? Request::SizeFor(message.request.opcode) : Response::kSizeWithData;
  }
  bool HasPayload(const Message& message) const {
    return !link_.initiator || CarriesData(message.request.opcode);
  }
  uint32_t NominalSizeOf(const Message& message, uint32_t part_size) const {
    return link_.channel().Nominal(Pds::SizeOf(request_type_) + SesSize(message) +
                                   (HasPayload(message) ? part_size : 0));
  }
  uint32_t NominalSizeOf(Psn psn);
  void Charge(uint32_t size) {
    inflight_ += size;
    ccc_->OnSend(size);
  }
  // Takes a packet that will be sent again out of flight, and returns its size.
  uint32_t Discharge(Psn psn);

  // sender_control.cc
  uint32_t CreditTarget();
  void SendTailProbe(Nanos now);
  Ev AnyEv();
  uint8_t ProbeClass() const;
  void SendProbe(Ev ev, uint16_t id, uint8_t traffic_class);
  void AskForSack(Nanos now, uint32_t copies = 1);
  void AskAbout(Psn psn, uint32_t copies = 1);
  void AskForResponses(uint32_t copies = 1);
  void AskForCredit(Nanos now);
  void SendClear();
  void TestRetiredEvs(Nanos now);
  void Survey(Nanos sent_at, Nanos now);

  // sender_feedback.cc
  std::optional<Ev> EchoedEv(const Received& received) const;
  void JudgePath(const Received& received, Nanos now);
  void OnAllAcknowledged(const Received& received);
  void TakeResponse(Psn psn, const Packet& packet);
  void Settle(Psn former_oldest, Psn through);
  uint32_t NewlyReceivedBytes(const AckState& state);
  void OnLost(Psn psn, Nanos now);
  void DetectLosses(const Retransmitter::Evidence& evidence, Nanos now);
  void WatchForLostResponse(Psn cumulative, Nanos now);
  Psn PsnOfRudiId(uint32_t id) const;

  // sender_nacks.cc
  Fate OnRefusal(const Received& received, Psn psn, Nanos now);
  void StartOverIfUnopened();
  void GoBackTo(Psn psn);

  // sender.cc
  void OnProgress(Nanos now);

  Link& link_;
  Task& task_;
  std::shared_ptr<Ccc> ccc_;
  MessageQueue messages_;
  Recovery recovery_;
  Type request_type_;
  uint32_t ack_trigger_;  // The bytes that a peer like us gathers before it acknowledges.
  int64_t inflight_ = 0;  // This PDC's part of the context's.
  uint32_t received_units_ = 0;
  uint32_t timeouts_seen_;  // The context's count when this last sent.

  BitRing answered_;  // Packets that are settled although an earlier one is not.
  uint32_t answered_count_ = 0;
  Psn cumulative_;  // The target's.
  Psn cleared_;     // The CLEAR_PSN last sent.
  Nanos clear_at_ = kNever;
  // The oldest packet has arrived but had no response, since this time.
  Psn blocked_psn_ = 0;
  Nanos blocked_at_ = kNever;

  Nanos paused_until_ = kNever;
  CreditWait credit_wait_;
  bool asked_for_credit_ = false;
  bool in_doubt_ = false;    // The newest packet is the first of several, of a doubtful message.
  bool timed_out_ = false;   // Since the last progress.
  bool progressed_ = false;  // During this burst.
};

}  // namespace spraynic::uet
