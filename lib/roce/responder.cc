#include "lib/roce/responder.h"

#include <algorithm>

#include "lib/transport/verbs_rules.h"

namespace spraynic::roce {

Responder::Responder(Channel& channel, WorkQueues& queues, Service service)
    : channel_(channel),
      queues_(queues),
      service_(service),
      mtu_(BytesOf(queues.attributes.path_mtu)),
      assembler_(queues, channel.node().counters),
      expected_(queues.attributes.rq_psn) {}

[[gnu::flatten]] void Responder::OnRequest(const Packet& packet) {
  if (stopped_) {
    answer_ = refusal_;
    return channel_.Count(Counter::kDropUnknownQp);
  }
  const Psn psn = Widen24(packet.bth.psn, expected_);
  if (Before(psn, expected_)) return OnDuplicate(packet, psn);
  if (refusal_) return;  // Waiting for the responses before it to leave.
  if (psn != expected_) {
    if (gap_.IsNews(psn)) answer_ = {Syndrome::kSequenceError, expected_};
    return channel_.Count(Counter::kDropOutOfSequence);
  }

  const Syndrome syndrome = Execute(packet);
  if (syndrome == Syndrome::kNotReady) {
    gap_.IsNews(psn);  // What follows is dropped with no further complaint.
    answer_ = {
        static_cast<Syndrome>(static_cast<uint8_t>(syndrome) | queues_.attributes.min_rnr_timer),
        psn};
    return channel_.Count(Counter::kTxNotReady);
  }
  if (syndrome != Syndrome::kAck) return Refuse(syndrome, psn);

  channel_.Count(Counter::kRxDataPackets);
  gap_.OnGapClosed();
  expected_ += packet.operation() == Operation::kReadRequest ? PacketCount(packet.length, mtu_) : 1;
  message_count_ += packet.Has(kLast) ? 1 : 0;
  if (!packet.Has(kSend | kWrite)) {
    answer_.reset();  // Its response says as much.
    return;
  }
  placed_ = psn;
  if (packet.bth.ack_request || answer_) answer_ = {Syndrome::kAck, psn};
}

[[gnu::flatten]] void Responder::OnAlike(Packet& packet, RxBurst& burst) {
  const Envelope& envelope = burst.envelope();
  const auto is_alike = [&, model = envelope.udp_payload.data()](const uint8_t* bth) {
    return Bth::AreAlike(model, bth) && !queues_.fault;
  };
  burst.ForEachAlike(is_alike, [&](const RxFrame& /*frame*/) {
    if (!burst.IcrcMatches()) return channel_.node().counters.Add(Counter::kDropBadIcrc);
    packet.ReadAlike(envelope.udp_payload.data());
    OnRequest(packet);
  });
}

bool Responder::FindXrcQueue(uint32_t number, ReceiveQueue*& queue) const {
  queue = service_ == Service::kXrc ? channel_.node().find_shared_queue(number) : nullptr;
  return service_ != Service::kXrc ||
         (queue != nullptr && queue->spec().xrc_completions != nullptr &&
          queue->spec().xrc_domain == queues_.domain);
}

Syndrome Responder::Execute(const Packet& packet) {
  ReceiveQueue* xrc = nullptr;
  if (!packet.Has(kDefined) || !FindXrcQueue(packet.xrc_srq, xrc)) return Syndrome::kInvalidRequest;
  if (packet.Has(kSend | kWrite)) return assembler_.Take(packet, xrc);
  // A requester that has the start of a repeated response may already send its next request.
  if (assembler_.in_message() || responses_.size() >= 2 * kMaxResponses) {
    return Syndrome::kInvalidRequest;
  }
  return packet.operation() == Operation::kReadRequest ? StartRead(packet, expected_, xrc)
                                                       : ExecuteAtomic(packet, xrc);
}

[[gnu::noinline]] Syndrome Responder::StartRead(const Packet& packet, Psn psn,
                                                const ReceiveQueue* xrc) {
  if (packet.length > kMaxMessageSize) return Syndrome::kInvalidRequest;
  if (packet.length != 0 && queues_.RemoteTarget(packet.rkey, packet.address, packet.length,
                                                 IBV_ACCESS_REMOTE_READ, xrc) == nullptr) {
    return Syndrome::kRemoteAccessError;
  }
  responses_.push_back({.psn = psn,
                        .address = packet.address,
                        .rkey = packet.rkey,
                        .left = packet.length,
                        .xrc_srq = packet.xrc_srq});
  return Syndrome::kAck;
}

[[gnu::noinline]] Syndrome Responder::ExecuteAtomic(const Packet& packet, const ReceiveQueue* xrc) {
  const bool is_write = packet.operation() == Operation::kAtomicWrite;
  if (packet.address % kAtomicSize != 0 || packet.payload.size() != (is_write ? kAtomicSize : 0)) {
    return Syndrome::kInvalidRequest;
  }
  uint8_t* target =
      queues_.RemoteTarget(packet.rkey, packet.address, kAtomicSize,
                           is_write ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_ATOMIC, xrc);
  if (target == nullptr) return Syndrome::kRemoteAccessError;
  if (reinterpret_cast<uintptr_t>(target) % kAtomicSize != 0) return Syndrome::kInvalidRequest;

  const std::optional<uint64_t> original = queues_.memory.Update(target, [&](uint64_t word) {
    if (is_write) return LoadRaw<uint64_t>(packet.payload.data());
    if (packet.operation() == Operation::kFetchAdd) return word + packet.swap_or_add;
    return word == packet.compare ? packet.swap_or_add : word;
  });
  if (!original) return Syndrome::kRemoteAccessError;
  channel_.Count(Counter::kRxPayloadBytes, kAtomicSize);
  channel_.Count(Counter::kRxMessages);

  // An atomic write is answered like a Read of nothing.
  responses_.push_back({.psn = expected_, .is_atomic = !is_write, .original = *original});
  if (past_atomics_.size() == kMaxResponses) past_atomics_.erase(past_atomics_.begin());
  past_atomics_.push_back(responses_.back());
  return Syndrome::kAck;
}

// The requester has gone back. Nothing is placed again, but a Read is read again.
[[gnu::noinline]] void Responder::OnDuplicate(const Packet& packet, Psn psn) {
  channel_.Count(Counter::kRxDuplicates);
  if (packet.Has(kSend | kWrite)) {
    if (!answer_ && packet.bth.ack_request) answer_ = {Syndrome::kAck, placed_};
    return;
  }
  // It will ask again for every later response too.
  std::erase_if(responses_, [&](const Response& response) {
    return Before(psn, response.psn + PacketCount(response.left, mtu_));
  });
  if (packet.operation() != Operation::kReadRequest) {
    const auto past = std::ranges::find(past_atomics_, psn, &Response::psn);
    if (past != past_atomics_.end()) responses_.push_back(*past);
    return;
  }
  // A stray copy may name memory that has since been released, which is no reason to fail. If the
  // requester does need it, it gets no answer and times out.
  ReceiveQueue* xrc = nullptr;
  const bool was_asked = !Before(expected_, psn + PacketCount(packet.length, mtu_));
  if (was_asked && responses_.size() < 2 * kMaxResponses && FindXrcQueue(packet.xrc_srq, xrc) &&
      StartRead(packet, psn, xrc) == Syndrome::kAck) {
    responses_.back().repeated = true;
  }
}

bool Responder::SendNext() {
  if (responses_.empty()) return false;
  Response& response = responses_.front();
  const uint32_t size = std::min(response.left, mtu_);
  const bool last = size == response.left;
  const uint8_t* data = nullptr;
  if (ReceiveQueue* xrc = nullptr; size != 0 && FindXrcQueue(response.xrc_srq, xrc)) {
    data = queues_.RemoteTarget(response.rkey, response.address, size, IBV_ACCESS_REMOTE_READ, xrc);
    data = queues_.memory.Lend(data, size, [this] { return channel_.node().tx_burst.Scratch(); });
  }
  if (size != 0 && data == nullptr) {  // Deregistered since the request came.
    const Response lost = response;
    responses_.clear();
    if (!lost.repeated) refusal_ = {Syndrome::kRemoteAccessError, lost.psn};
    FinishBurst();
    return false;
  }

  Operation operation = last ? Operation::kReadResponseOnly : Operation::kReadResponseFirst;
  if (response.started)
    operation = last ? Operation::kReadResponseLast : Operation::kReadResponseMiddle;
  Headers headers =
      ResponseHeaders(response.is_atomic ? Operation::kAtomicAck : operation, response.psn++);
  headers.original = response.original;
  const Bytes payload(data, size);
  channel_.Send(headers, response.repeated ? channel_.node().tx_burst.Snapshot(payload) : payload);
  channel_.Count(response.repeated ? Counter::kTxRetransmits : Counter::kTxPayloadBytes,
                 response.repeated ? 1 : size);
  response.started = true;
  response.address += size;
  response.left -= size;
  if (last) {
    responses_.erase(responses_.begin());
    FinishBurst();
  }
  return true;
}

[[gnu::noinline]] void Responder::Refuse(Syndrome syndrome, Psn psn) {
  refusal_ = {syndrome, psn};
  // A failed receive has ended the QP already, and the responses with it.
  if (queues_.fault) responses_.clear();
  FinishBurst();
}

void Responder::SendAnswer() {
  if (refusal_ && !stopped_) {
    answer_ = refusal_;
    if (refusal_->syndrome == Syndrome::kRemoteAccessError) channel_.Count(Counter::kAccessErrors);
    if (!queues_.fault) queues_.fault = {.event = EventOfNak(refusal_->syndrome)};
    stopped_ = true;
  }
  if (!answer_) return;
  Headers headers = ResponseHeaders(Operation::kAck, answer_->psn);
  headers.syndrome = answer_->syndrome;
  channel_.Send(headers);
  channel_.Count(IsPositive(answer_->syndrome) ? Counter::kTxAcks : Counter::kTxNaks);
  answer_.reset();
}

Headers Responder::ResponseHeaders(Operation operation, Psn psn) const {
  return {.bth = {.opcode = OpcodeOf(service_, operation), .psn = psn},
          .msn = message_count_ & kMask24};
}

void Responder::RepeatLastAck() {
  constexpr int kCopies = 2;
  if (stopped_ || message_count_ == 0 || placed_ + 1 != expected_ || !responses_.empty()) return;
  for (int copy = 0; copy < kCopies; ++copy) {
    answer_ = {Syndrome::kAck, placed_};
    SendAnswer();
  }
}

void Responder::Stop() {
  stopped_ = true;
  responses_.clear();
}

}  // namespace spraynic::roce
