// Acting on ACKs, responses and credit.
#include "lib/transport/service_time.h"
#include "lib/uet/sender.h"

namespace spraynic::uet {
namespace {

// An ACK that is further behind than any can have been delayed is of another PDC.
constexpr int32_t kOldestAck = 1 << 20;

void NoteProbeAnswer(Peer& peer, const Received& received) {
  const auto found = peer.probes.find(received.packet.pds.word);
  if (found == peer.probes.end() || found->second.round_trip) return;
  const Nanos elapsed = received.arrival - found->second.sent_at;
  if (elapsed < 0) return;
  found->second.round_trip =
      RttFromServiceTime(elapsed, received.packet.ack_state().service_time).value_or(elapsed);
}

}  // namespace

void Sender::OnAck(const Received& received, Nanos now) {
  const Packet& packet = received.packet;
  const Psn cumulative = packet.pds.psn;
  link_.Count(Counter::kRxSacks);
  ccc_->EndSpeculation();
  JudgePath(received, now);

  const bool probed = packet.pds.Has(flag::kAnswersProbe);
  if (probed) NoteProbeAnswer(link_.peer, received);
  const Psn trigger = packet.pds.offset_psn();
  const std::optional<Nanos> sent_at =
      probed ? recovery_.AskTime(packet.pds.word)
             : recovery_.TriggerSendTime(trigger, packet.pds.Has(flag::kRetransmission), now);
  if (sent_at) recovery_.OnRoundTrip(*sent_at, now);

  const AckState state = packet.ack_state();
  const Psn bitmap_base = state.mpr != 0 ? cumulative + state.bitmap_offset : window().next();
  const Psn former_oldest = window().oldest();
  if (!probed && IsUnsettled(trigger)) TakeResponse(trigger, packet);
  recovery_.window().AckBitmap(bitmap_base, state.bitmap);
  Settle(former_oldest, cumulative);
  if (Before(cumulative_, cumulative)) {
    cumulative_ = cumulative;
    if (state.mpr != 0) recovery_.window().SetLimit(state.mpr * kPsnsPerMpr);
  }

  // A probe is smaller and quicker than a data packet, and would drag the base RTT down.
  ccc_->nscc().OnAck({.received_bytes = NewlyReceivedBytes(state),
                      .rtt = sent_at && !probed ? RttFromServiceTime(received.arrival - *sent_at,
                                                                     state.service_time)
                                                : std::nullopt,
                      .congested = packet.pds.Has(flag::kMarked),
                      .penalty = state.penalty,
                      .restore = state.restore},
                     now);
  if (state.kind == AckState::kCredit) ccc_->OnCredit(state.units);

  if (window().empty()) {
    if (former_oldest != window().oldest()) OnAllAcknowledged(received);
    // Only the data of reads is awaited. A target that answers may be waiting for its turn to send
    // it, but not for ever.
    if (probed && !messages_.empty() && now - messages_.front().begun_at < kOrphanTime) {
      recovery_.retry_timer().Restart(now);
    }
    return;
  }
  if (sent_at) {
    // A kept response holds the cumulative PSN back, and more packets may have come since than a
    // bitmap shows. So the answer to a probe is then not the last word.
    DetectLosses({.sent_at = *sent_at,
                  .from_probe = probed && window().IsOutstanding(cumulative + 1),
                  .first_gap = cumulative + 1,
                  .bitmap_base = bitmap_base,
                  .complete = cumulative + 1 == window().oldest() &&
                              state.out_of_order == window().sacked_count()},
                 now);
  }
  WatchForLostResponse(cumulative, now);
}

bool Sender::IsPlausibleAck(const Pds& pds) const {
  const int32_t behind = Distance(pds.psn, window().next());
  // The first ACK gives the peer's ID, and a wrong one would have us repeat what it has carried
  // out.
  return behind > 0 && behind < kOldestAck &&
         (link_.established() || !Before(pds.psn, link_.start - 1));
}

std::optional<Ev> Sender::EchoedEv(const Received& received) const {
  const std::optional<Ev> ev = link_.channel().paths().EvOf(received.entropy());
  return ev && ccc_->paths().evs().Contains(*ev) ? ev : std::nullopt;
}

void Sender::JudgePath(const Received& received, Nanos now) {
  const std::optional<Ev> ev = EchoedEv(received);
  if (!ev) return;
  const Pds& pds = received.packet.pds;
  PathSelector& paths = ccc_->paths();
  paths.evs().OnAnswered(*ev);
  if (pds.is_nack() && pds.nack_code() == NackCode::kTrimmedLastHop) {
    paths.rounds().survey().OnIncast(now);
  }
  // No other path would have helped a packet that was trimmed at the last hop.
  const bool congested =
      pds.Has(flag::kMarked) || (pds.is_nack() && pds.nack_code() == NackCode::kTrimmed);
  if (pds.is_ack() && pds.Has(flag::kAnswersProbe)) {
    if (paths.rounds().OnAnswer(paths.evs(), *ev, link_.node().tests, congested))
      link_.Count(Counter::kEvsRestored);
  } else if (congested) {
    paths.OnCongested(*ev, now);
  } else {
    paths.OnClean(*ev, now);
  }
}

// With nothing in flight, a change of path reorders nothing.
void Sender::OnAllAcknowledged(const Received& received) {
  if (link_.delivery != Delivery::kRod) return;
  if (const std::optional<Ev> ev = EchoedEv(received)) ccc_->paths().MoveTo(*ev);
}

// The packet has arrived. With a response, it is settled too.
void Sender::TakeResponse(Psn psn, const Packet& packet) {
  recovery_.window().AckBitmap(psn, 1);
  const bool with_data = packet.next() == Next::kDataResponse;
  if ((packet.next() != Next::kResponse && !with_data) || answered_.Test(psn)) return;
  Response response;
  response.Read(packet.ses, with_data);
  if (response.kind == Response::kNone) return;
  answered_.Set(psn);
  ++answered_count_;
  if (response.kind == Response::kDefault || !link_.initiator) return;

  Message& message = messages_.Find(psn);
  if (response.code != ReturnCode::kOk) {
    link_.Count(IsNotReady(response.code) ? Counter::kRxNotReady : Counter::kRxNaks);
    messages_.Fail(message, response.code);
    message.next_generation = response.generation;
    messages_.CutShort(message, window().next());
  } else if (with_data && link_.delivery == Delivery::kRudi &&
             packet.payload.size() < MessageQueue::PartOf(message, psn).size) {
    // The target's MTU is smaller, and the rest of this part will never come.
    messages_.Fail(message, ReturnCode::kTooLong);
  } else if (with_data) {
    // The first packet of a read does not say how much it asks for, so a target may send more.
    const size_t most = size_t{1} << message.mtu_bits;
    TakeData(message, response, packet.payload.first(std::min(packet.payload.size(), most)));
  } else {
    message.overflow = response.overflow;
    message.accepted = std::min(message.accepted, response.modified_length);
    if (message.accepted == 0 && IsDeferrable(message.request.opcode)) {
      messages_.CutShort(message, window().next());
    }
  }
}

void Sender::TakeData(Message& message, const Response& response, Bytes data) {
  progressed_ = true;
  if (response.code != ReturnCode::kOk) return messages_.Fail(message, response.code);
  if (message.code != ReturnCode::kOk) return;
  const bool is_read = message.request.opcode == Opcode::kRead;
  const uint64_t end = uint64_t{response.offset} + data.size();
  const bool fits = is_read ? end <= message.request.length && data.size() <= message.bytes_due
                            : response.offset == 0 && data.size() == message.bytes_due;
  if (!fits) return messages_.Fail(message, ReturnCode::kUnsupportedSize);
  message.bytes_due -= data.size();
  if (message.source == nullptr || data.empty()) return;
  if (!message.source->Write(message, response.offset, data)) {
    messages_.Fail(message, ReturnCode::kInitiatorError);
  }
  link_.Count(Counter::kRxPayloadBytes, data.size());
}

// Messages end only after the burst, so until then each packet's can still be found.
void Sender::Settle(Psn former_oldest, Psn through) {
  Psn end = Later(former_oldest, through + 1);
  if (answered_count_ != 0) {
    answered_count_ -= answered_.ClearRange(former_oldest, end);
    for (; answered_.Test(end); ++end, --answered_count_) answered_.Clear(end);
  }
  progressed_ |= recovery_.window().AckBefore(end);
  recovery_.AfterAck(former_oldest, [this](Psn psn) {
    const uint32_t size = NominalSizeOf(psn);
    inflight_ += size;
    ccc_->nscc().OnLossUndone(size);
  });
}

// The receiver's count leaves out duplicates, and some receivers keep none. So what cannot be in
// flight, going by the PSNs, counts as received too.
uint32_t Sender::NewlyReceivedBytes(const AckState& state) {
  const int64_t units = state.kind == AckState::kNscc ? Advance24(received_units_, state.units) : 0;
  const int64_t reported = units * kByteCountUnit;
  const int64_t most_in_flight =
      int64_t{recovery_.packets_in_flight()} * link_.channel().nominal_mtu();
  const int64_t bytes = std::min(std::max(reported, inflight_ - most_in_flight), inflight_);
  inflight_ -= bytes;
  return bytes;
}

void Sender::OnLost(Psn psn, Nanos now) {
  ccc_->nscc().OnInferredLoss(Discharge(psn));
  if (ccc_->paths().OnLost(retransmitter().EvOf(psn), now)) link_.Count(Counter::kEvsRetired);
}

void Sender::DetectLosses(const Retransmitter::Evidence& evidence, Nanos now) {
  if (recovery_.DetectLosses(evidence, now, [&](Psn psn) { OnLost(psn, now); })) AskForSack(now);
  PathSelector& paths = ccc_->paths();
  if (paths.rounds().survey().Concerns(paths.evs())) Survey(evidence.sent_at, now);
}

// A cumulative PSN that stays just below a packet which has arrived shows a kept response. Its ACK
// may only be late, so it is asked for when that has lasted a round trip.
void Sender::WatchForLostResponse(Psn cumulative, Nanos now) {
  const Psn oldest = window().oldest();
  if (cumulative + 1 != oldest || window().IsOutstanding(oldest)) return;
  if (blocked_psn_ == oldest && blocked_at_ != kNever) {
    if (now - blocked_at_ < recovery_.round_trip()) return;
    AskForResponses();
  }
  blocked_psn_ = oldest;
  blocked_at_ = now;
}

Psn Sender::PsnOfRudiId(uint32_t id) const {
  return window().oldest() + static_cast<uint16_t>(id - window().oldest());
}

// Each response is the last word on its packet, and shows that those sent well before it are lost.
void Sender::OnRudiResponse(const Received& received, Nanos now) {
  const Packet& packet = received.packet;
  const Psn psn = PsnOfRudiId(packet.pds.psn);
  const bool with_data = packet.next() == Next::kDataResponse;
  if (!with_data && packet.next() != Next::kResponse) return link_.Count(Counter::kDropMalformed);
  Response response;
  response.Read(packet.ses, with_data);
  if (!window().IsOutstanding(psn) ||
      response.message_id != messages_.Find(psn).request.message_id) {
    return link_.Count(Counter::kRxDuplicates);
  }
  link_.Count(Counter::kRxAcks);
  const std::optional<Nanos> sent_at =
      recovery_.TriggerSendTime(psn, packet.pds.Has(flag::kRetransmission), now);
  const Psn former_oldest = window().oldest();
  TakeResponse(psn, packet);
  Settle(former_oldest, former_oldest - 1);
  ccc_->nscc().Forget(NewlyReceivedBytes({}));
  if (!sent_at) return;
  recovery_.OnRoundTrip(*sent_at, now);
  DetectLosses({.sent_at = *sent_at, .from_probe = true}, now);
}

void Sender::OnCredit(uint32_t units, Nanos now) {
  // With nothing in flight, credit is all that the peer owes.
  if (Starved()) recovery_.retry_timer().Restart(now);
  credit_wait_.End(now, recovery_.retry_timer().policy().base() / 2);
  ccc_->OnCredit(units);
}

}  // namespace spraynic::uet
