#include "lib/roce/requester.h"

#include <array>
#include <utility>

#include "lib/roce/requests.h"
#include "lib/transport/verbs_rules.h"

namespace spraynic::roce {
namespace {

constexpr uint32_t kPacketsPerAck = 32;
constexpr int kTailRetriesPerTimeout = 4;

// The first packets to a peer also wait for drivers to set up their way to each other.
constexpr int kFirstContactInHostDelays = 500;

// Leaves room for full queues and slow wakings.
Nanos UsualSlack(const Channel& channel) {
  return 16 * (channel.base_rtt() + channel.node().link.host_delay);
}

}  // namespace

Requester::Requester(Channel& channel, WorkQueues& queues, Service service)
    : channel_(channel),
      queues_(queues),
      queue_(queues.send),
      service_(service),
      mtu_(BytesOf(queues.attributes.path_mtu)),
      oldest_(queues.attributes.sq_psn),
      next_(oldest_),
      frontier_(oldest_),
      asked_(oldest_),
      sending_(queue_.cursor()),
      retry_timer_(channel.node().RetryFor(queues.attributes)),
      tail_timer_(channel.base_rtt() + channel.node().link.host_delay),
      tail_slack_(UsualSlack(channel) +
                  kFirstContactInHostDelays * channel.node().link.host_delay) {}

bool Requester::Ready() const {
  if (probes_left_ != 0) return true;
  if (stuck_ || resume_at_ != kNever || next_ - oldest_ >= kMaxOutstanding) return false;
  if (Sending() != queue_.cursor()) return true;
  return queue_.CanBegin() &&
         (!ExpectsResponse(queue_[queue_.cursor()].opcode) ||
          responses_awaited_ < std::max<uint32_t>(queues_.attributes.max_rd_atomic, 1));
}

[[gnu::flatten]] bool Requester::SendNext() {
  if (probes_left_ != 0 && SendProbe()) return true;
  if (!Ready()) return false;
  sending_ = Sending();
  const SendRequest& request = queue_[sending_];
  if (sending_ == queue_.cursor()) {
    BeginRequest(queue_, next_, mtu_);
    responses_awaited_ += ExpectsResponse(request.opcode) ? 1 : 0;
  }
  Headers headers = RequestHeaders(service_, request, next_, mtu_);
  headers.bth.ack_request = headers.Has(kLast) || next_ % kPacketsPerAck == 0;
  const bool is_new = next_ == frontier_;
  if (!SendRequestPacket(channel_, queue_, sending_, headers, mtu_, is_new)) {
    stuck_ = true;
    if (sending_ == queue_.begin_index()) Fail(IBV_WC_LOC_PROT_ERR);
    return false;
  }
  retransmit_count_ += is_new ? 0 : 1;
  next_ = headers.Has(kLast) ? queue_[sending_++].last_psn + 1 : next_ + 1;
  if (headers.bth.ack_request) asked_ = next_;
  if (is_new && !headers.Has(kFirst) && !headers.bth.ack_request) SendMiddlesAfter(headers.bth);
  if (is_new && headers.Has(kFirst) && headers.Has(kLast) && queue_.CanBegin()) {
    SendAlikeAfter(headers, request.opcode);
  }
  frontier_ = Later(frontier_, next_);
  return true;
}

// Silence may mean only that the peer is slow, and a copy of the window would then put it further
// behind. So two packets are repeated. The oldest closes a gap that the peer has reported once and
// will not report again, and the newest makes it report the next gap, if there is one.
[[gnu::noinline]] bool Requester::SendProbe() {
  const bool newest = --probes_left_ == 0;
  Psn psn = newest ? next_ - 1 : oldest_;
  uint32_t index = newest ? Sending() : queue_.begin_index();
  if (index == queue_.cursor() || Before(psn, queue_[index].first_psn)) --index;
  const SendRequest& request = queue_[index];
  if (ExpectsResponse(request.opcode)) psn = Later(request.first_psn, oldest_);
  if (newest && psn == oldest_) return false;
  Headers headers = RequestHeaders(service_, request, psn, mtu_);
  headers.bth.ack_request = true;
  if (SendRequestPacket(channel_, queue_, index, headers, mtu_, false)) return true;
  GoBack();  // Its memory is gone, and the request fails in its turn.
  return false;
}

// Sends, as copies of the middle packet just sent, those that would differ only in their PSN.
void Requester::SendMiddlesAfter(const Bth& bth) {
  const SendRequest& request = queue_[sending_];
  const uint32_t count = std::min({channel_.RepeatsAllowed(), request.last_psn - next_,
                                   -next_ % kPacketsPerAck, kMaxOutstanding - (next_ - oldest_)});
  const uint32_t offset = (bth.psn - request.first_psn) * mtu_;
  if (count == 0 || !queue_.InOnePiece(sending_, offset, (count + 1) * mtu_)) return;
  channel_.Repeat(count, bth);
  channel_.Count(Counter::kTxPayloadBytes, count * mtu_);
  next_ += count;
}

// The packet just sent was a whole request. Sends as copies of it the Sends or Writes that follow,
// while they have its opcode and length.
[[gnu::flatten, gnu::noinline]] void Requester::SendAlikeAfter(Headers headers,
                                                               ibv_wr_opcode opcode) {
  if (!headers.Has(kSend | kWrite) || headers.length == 0 || headers.bth.solicited) return;
  const uint32_t most = std::min(channel_.RepeatsAllowed(), kMaxOutstanding - (next_ - oldest_));
  const uint32_t count = channel_.SendAlike(most, headers, [&] {
    const uint8_t* data = queue_.BeginAlike(opcode, headers.length,
                                            [&] { return channel_.node().tx_burst.Scratch(); });
    if (data == nullptr) return data;
    SendRequest& request = queue_.newest();
    request.first_psn = request.last_psn = ++headers.bth.psn;
    TakeOperands(request, headers);
    return data;
  });
  channel_.Count(Counter::kTxPayloadBytes, count * headers.length);
  sending_ += count;
  asked_ = next_ += count;
}

void Requester::OnSent(Nanos now) {
  if (!AnswerIsDue()) return;
  retry_timer_.EnsureRunning(now);
  if (tail_timer_.deadline() == kNever) tail_timer_.Restart(now, tail_slack_);
  if (timed_since_ == kNever) {
    timed_psn_ = oldest_;
    timed_since_ = now;
  }
}

void Requester::OnResponse(const Packet& packet, Nanos now) {
  const Psn psn = Widen24(packet.bth.psn, oldest_);
  if (!Before(psn, frontier_)) return channel_.Count(Counter::kDropGhostAck);
  const bool is_ack = packet.operation() == Operation::kAck;
  const bool positive = IsPositive(packet.syndrome);
  if (is_ack) channel_.Count(positive ? Counter::kRxAcks : Counter::kRxNaks);
  if (Before(psn, oldest_)) {
    // The peer is alive, and working through copies of what it already had.
    if (resume_at_ == kNever) RestartTimers(now);
    return;
  }

  // Any response acknowledges the packets before its own.
  const Psn former_oldest = oldest_;
  const bool in_sequence = AcknowledgeBefore(is_ack && positive ? psn + 1 : psn);
  if (in_sequence && !is_ack && !queues_.fault) OnFetched(packet, psn);
  if (oldest_ != former_oldest) OnProgress(now);
  if (queues_.fault) return;
  if (const std::optional<ibv_wc_status> failure = StatusOfNak(packet.syndrome);
      failure && is_ack) {
    // The responder has stopped, so Reads before the one that it names will never be answered.
    while (Before(queue_[queue_.begin_index()].last_psn, psn)) queue_.Complete(IBV_WC_WR_FLUSH_ERR);
    Fail(*failure);
  } else if (!in_sequence) {
    channel_.Count(Counter::kDropOutOfSequence);
    if (response_gap_.IsNews(psn)) GoBack();
  } else if (is_ack && !positive) {
    OnNak(packet.syndrome, now);
  }
}

// False if that would pass over a Read or an atomic whose response is missing.
bool Requester::AcknowledgeBefore(Psn end) {
  while (Before(oldest_, end) && !queues_.fault) {
    const SendRequest& request = queue_[queue_.begin_index()];
    if (ExpectsResponse(request.opcode)) return false;
    oldest_ = Before(request.last_psn, end) ? request.last_psn + 1 : end;
    if (Before(request.last_psn, oldest_)) CompleteOldest();
  }
  return true;
}

void Requester::CompleteOldest() {
  queues_.CompleteSend();
  channel_.Count(Counter::kTxMessages);
}

// `psn` is the oldest packet.
void Requester::OnFetched(const Packet& packet, Psn psn) {
  const uint32_t index = queue_.begin_index();
  const SendRequest& request = queue_[index];
  const uint32_t offset = (psn - request.first_psn) * mtu_;
  std::array<uint8_t, kAtomicSize> original{};
  Bytes data = packet.payload;
  if (packet.Has(kAtomicAckEth)) {
    StoreRaw(original.data(), packet.original);
    data = original;
  }
  const uint32_t due = FetchesData(request.opcode) ? std::min(request.length - offset, mtu_) : 0;
  if (!ExpectsResponse(request.opcode) || packet.Has(kAtomicAckEth) != IsAtomic(request.opcode) ||
      data.size() != due) {
    return Fail(IBV_WC_BAD_RESP_ERR);
  }
  if (!queue_.Write(index, offset, data)) return Fail(IBV_WC_LOC_PROT_ERR);
  channel_.Count(Counter::kRxDataPackets);
  channel_.Count(Counter::kRxPayloadBytes, data.size());
  if (oldest_++ != request.last_psn) return;
  --responses_awaited_;
  CompleteOldest();
}

// The NAK names the oldest packet.
void Requester::OnNak(Syndrome syndrome, Nanos now) {
  if (resume_at_ != kNever) return;
  if (IsNotReady(syndrome)) {
    channel_.Count(Counter::kRxNotReady);
    if (!MayRetryNotReady(queues_.attributes, not_ready_count_)) {
      return Fail(IBV_WC_RNR_RETRY_EXC_ERR);
    }
    resume_at_ = now + NotReadyDelay(static_cast<uint8_t>(syndrome));
    retry_timer_.Stop();
    tail_timer_.Stop();
    timed_since_ = kNever;
  } else if (syndrome != Syndrome::kSequenceError) {
    return Fail(IBV_WC_BAD_RESP_ERR);
  }
  GoBack();
}

void Requester::OnProgress(Nanos now) {
  next_ = Later(next_, oldest_);
  // A Read that was asked for again may have been answered meanwhile, in part or whole.
  if (next_ == oldest_) sending_ = queue_.begin_index();
  stuck_ = false;
  probes_left_ = 0;
  not_ready_count_ = 0;
  tail_slack_ = UsualSlack(channel_);
  response_gap_.OnGapClosed();
  if (timed_since_ != kNever && Before(timed_psn_, oldest_)) {
    tail_timer_.OnRoundTrip(std::exchange(timed_since_, kNever), now);
  }
  RestartTimers(now);
}

void Requester::RestartTimers(Nanos now) {
  if (oldest_ == frontier_) {
    retry_timer_.Stop();
  } else {
    retry_timer_.Restart(now);
  }
  if (AnswerIsDue()) {
    tail_timer_.Restart(now, tail_slack_);
  } else {
    tail_timer_.Stop();
  }
}

// Packets are not kept, so each in flight is taken to be full.
ConnectionStatus Requester::Status() const {
  return {.next_psn = frontier_ & kMask24,
          .acked_psn = (oldest_ - 1) & kMask24,
          .window_packets = kMaxOutstanding,
          .inflight = uint64_t{next_ - oldest_} * mtu_,
          .round_trip = tail_timer_.round_trip(),
          .retransmits = retransmit_count_};
}

void Requester::GoBack() {
  next_ = asked_ = oldest_;
  sending_ = queue_.begin_index();
  stuck_ = false;
  probes_left_ = 0;
}

void Requester::OnTimer(Nanos now) {
  if (now >= resume_at_) resume_at_ = kNever;
  if (now >= tail_timer_.deadline()) {
    tail_timer_.BackOff(now, retry_timer_.policy().base() / kTailRetriesPerTimeout);
    if (AnswerIsDue()) Probe();
  }
  if (now >= retry_timer_.deadline() && !(Ready() && retry_timer_.Excuse(now))) {
    channel_.Count(Counter::kTimeouts);
    if (!retry_timer_.OnTimeout(now)) return Fail(IBV_WC_RETRY_EXC_ERR);
    Probe();
  }
}

}  // namespace spraynic::roce
