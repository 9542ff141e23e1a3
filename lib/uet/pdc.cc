// Opening and closing.
#include "lib/uet/pdc.h"

#include <algorithm>

namespace spraynic::uet {
namespace {

// A target that is never told will find out by itself, after kOrphanTime.
constexpr int kMostCloses = 8;
constexpr int kRoundTripsPerClose = 16;
// A replayed first packet must not hold a PDC for long.
constexpr Nanos kConfirmTime = kSecond;

}  // namespace

Pdc::Pdc(const Link& link, Psn syn_start)
    : link_(link),
      syn_start_(syn_start),
      state_(link.start != syn_start ? State::kUnconfirmed : State::kOpen),
      handle_(std::make_shared<Pdc*>(this)) {
  if (link_.initiator) {
    sender_.emplace(link_, *this, RetryPolicy());
  } else {
    executor_.emplace(link_, [this] { SendReadData(); });
    receiver_.emplace(link_, *executor_);
  }
  if (UsesPdc(link_.delivery)) link_.Count(Counter::kPdcsOpened);
}

Pdc::~Pdc() { *handle_ = nullptr; }

Receiver& Pdc::EnsureReceiver() {
  if (!receiver_) receiver_.emplace(link_, collector_.emplace(link_, *sender_));
  return *receiver_;
}

// A target does not give up by itself: if it forgot the PDC, the initiator would take that for
// proof that nothing had been carried out.
void Pdc::SendReadData() {
  if (!sender_) sender_.emplace(link_, *this, link_.node().UsualRetry(kNever));
  sender_->messages().Enlist(executor_->replies());
}

void Pdc::Enlist(Source& source, const RetryPolicy& retry) {
  RetryTimer& timer = sender_->recovery().retry_timer();
  if (load() == 0 || retry.patience > timer.policy().patience) timer.SetPolicy(retry);
  sender_->messages().Enlist(source);
  if (!queued()) link_.node().scheduler.Update(*this);
}

void Pdc::Withdraw(Source& source) {
  sender_->messages().Withdraw(source);
  if (!sender_->messages().HasSources()) {
    // Nobody waits for what is left, and a target that is silent for longer has freed its end.
    RetryTimer& timer = sender_->recovery().retry_timer();
    RetryPolicy retry = timer.policy();
    retry.patience = std::min(retry.patience, kOrphanTime);
    timer.SetPolicy(retry);
  }
  link_.node().scheduler.Update(*this);
}

void Pdc::FinishBurst(Nanos now) {
  if (finished()) return;
  if (receiver_) receiver_->acknowledger().FinishBurst(now);
  if (sender_) sender_->FinishBurst(now);
}

Nanos Pdc::IdleDeadline() const {
  if (!link_.initiator) {
    return active_at_ + (state_ == State::kUnconfirmed ? kConfirmTime : kOrphanTime);
  }
  if (state_ == State::kClosing) {
    // Nothing waits for a close, so a peer that is merely slow gets no second one.
    return active_at_ + link_.node().ShortestTimeout() +
           kRoundTripsPerClose * sender_->recovery().round_trip();
  }
  if (load() != 0) return kNever;
  return state_ == State::kDraining ? 0 : active_at_ + link_.context.config.idle_time;
}

Nanos Pdc::deadline() const {
  if (finished()) return kNever;
  const bool sends = sender_ && state_ != State::kClosing;
  return std::min(IdleDeadline(), sends ? sender_->deadline() : kNever);
}

void Pdc::OnTimer(Nanos now) {
  if (finished()) return;
  if (sender_ && state_ != State::kClosing) Meet(sender_->OnTimer(now), now);
  if (finished() || now < IdleDeadline()) return;
  if (link_.initiator && link_.established() && closes_sent_ < kMostCloses) return Close(now);
  Meet(Sender::Fate::kClosed, now);
}

void Pdc::Drain() {
  if (state_ != State::kOpen || !link_.initiator) return;
  state_ = State::kDraining;
  sender_->messages().DismissAll();
}

// Every message has ended, so the command clears whatever responses are kept.
void Pdc::Close(Nanos now) {
  state_ = State::kClosing;
  active_at_ = now;
  SendClose();
}

void Pdc::SendClose() {
  const uint8_t flags = flag::kAckRequest | (closes_sent_++ != 0 ? flag::kRetransmission : 0);
  link_.SendControl(Control::kCloseCommand,
                    {.flags = flags, .psn = sender_->recovery().window().next()},
                    sender_->AnyPath(), link_.channel().ControlClass());
}

void Pdc::RepeatLastAck() {
  if (receiver_ && state_ != State::kUnconfirmed && !finished()) receiver_->acknowledger().Repeat();
}

void Pdc::TakeLeave() {
  RepeatLastAck();
  if (link_.initiator && link_.established() && !finished() && load() == 0) Close(active_at_);
}

void Pdc::Meet(Sender::Fate fate, Nanos now) {
  if (fate == Sender::Fate::kAlive) return;
  state_ = State::kFinished;
  *handle_ = nullptr;
  if (sender_) sender_->Abort(fate, now);
  if (UsesPdc(link_.delivery)) link_.Count(Counter::kPdcsClosed);
  link_.context.finished.push_back(this);
}

// Nothing has been accepted, so every message simply begins again.
void Pdc::Renumber(const Pds& nack, Nanos now) {
  const RetryPolicy retry = sender_->recovery().retry_timer().policy();
  sender_->Abort(Sender::Fate::kUnknownToPeer, now);
  link_.peer_id = nack.source_id;
  link_.start = nack.payload;
  receiver_.reset();
  sender_.emplace(link_, *this, retry);
}

}  // namespace spraynic::uet
