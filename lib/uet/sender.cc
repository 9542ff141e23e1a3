// Set-up, timers and the end.
#include "lib/uet/sender.h"

#include <utility>

namespace spraynic::uet {
namespace {

// RUDI has no congestion control, so this is all that holds it back.
constexpr uint32_t kRudiWindow = 64;
// PDS_Clear_Time: how long CLEAR_PSN may wait for a request to ride on, if nothing waits for it.
constexpr Nanos kClearTime = 500 * kMicrosecond;

std::shared_ptr<Ccc> CccFor(const Link& link) {
  const bool shared = link.delivery == Delivery::kRud;
  if (shared && !link.peer.rud_ccc.expired()) return link.peer.rud_ccc.lock();
  Context& context = link.context;
  auto ccc = std::make_shared<Ccc>(context.node, context.config, link.channel(), link.delivery,
                                   context.next_ccc_id++, context.random.Next());
  if (shared) link.peer.rud_ccc = ccc;
  const EvSet* allowed = link.peer.allowed.get();
  for (uint32_t index = 0; allowed != nullptr && index < allowed->size(); ++index) {
    const Ev ev = allowed->At(index);
    ccc->paths().evs().SetDenied(ev, allowed->StateOf(ev) == EvState::kDenied);
  }
  return ccc;
}

Type RequestType(Delivery delivery, bool credits) {
  if (delivery == Delivery::kRud) return credits ? Type::kRudCc : Type::kRud;
  if (delivery == Delivery::kRod) return credits ? Type::kRodCc : Type::kRod;
  return delivery == Delivery::kRudi ? Type::kRudiRequest : Type::kUud;
}

uint32_t WindowCapacity(const Link& link) {
  return UsesPdc(link.delivery) ? link.context.config.psn_range() : kRudiWindow;
}

}  // namespace

Sender::Sender(Link& link, Task& task, const RetryPolicy& retry)
    : link_(link),
      task_(task),
      ccc_(CccFor(link)),
      messages_(!link.initiator),
      recovery_(link.node(), link.channel().base_rtt(), link.start, WindowCapacity(link), retry),
      request_type_(RequestType(link.delivery, ccc_->uses_credit())),
      ack_trigger_(link.node().PacketsPerSack() * link.channel().nominal_mtu()),
      timeouts_seen_(ccc_->timeouts()),
      answered_(WindowCapacity(link)),
      cumulative_(link.start - 1),
      cleared_(link.start - 1) {
  recovery_.window().SetLimit(kDefaultMpr * kPsnsPerMpr);  // Until an ACK gives the peer's.
  ccc_->Join(task_);
}

Sender::~Sender() { ccc_->Leave(task_); }

size_t Sender::state_bytes() const {
  return sizeof *this - sizeof recovery_ + recovery_.state_bytes() + messages_.heap_bytes() +
         answered_.heap_bytes() + sizeof(Ccc) + ccc_->paths().evs().state_bytes() - sizeof(EvSet);
}

void Sender::OnProgress(Nanos now) {
  timed_out_ = false;
  recovery_.OnProgress(!messages_.empty() || Starved(), now);
}

void Sender::FinishBurst(Nanos now) {
  if (std::exchange(progressed_, false)) {
    const uint32_t succeeded = messages_.EndBefore(window().oldest(), now);
    if (link_.initiator) link_.Count(Counter::kTxMessages, succeeded);
    OnProgress(now);
  }
  // The target's cumulative PSN stays behind a response that it keeps, until we clear it.
  const Psn settled = window().oldest() - 1;
  if (UsesPdc(link_.delivery) && Before(cumulative_, settled) && cleared_ != settled) {
    const bool awaited = window().sacked_count() != answered_count_;
    if (awaited && !DataReady()) {
      SendClear();
    } else {
      clear_at_ = std::min(clear_at_, now + kClearTime);
    }
  }
  if (ccc_->paths().evs().probe_due()) TestRetiredEvs(now);
  ccc_->WakeMembers();
}

Sender::Fate Sender::OnTimer(Nanos now) {
  if (now >= paused_until_) paused_until_ = kNever;
  if (now >= clear_at_) {
    clear_at_ = kNever;
    if (cleared_ != window().oldest() - 1) SendClear();
  }
  // Waiting for a window that other PDCs fill is no more the peer's fault than waiting for a turn.
  const bool waiting = DataReady() || (HasData() && ccc_->HasCredit() && inflight_ == 0);
  const Recovery::Expiry expiry = recovery_.OnTimer(waiting, now);
  if (expiry == Recovery::Expiry::kNone) return Fate::kAlive;
  if (!std::exchange(timed_out_, true)) messages_.StrandLine();
  ccc_->OnTimeout();
  if (expiry == Recovery::Expiry::kGivenUp) {
    messages_.BeginStranded(window().next(), now);
    return Fate::kFailed;
  }
  if (recovery_.ResendOldest()) ccc_->nscc().OnInferredLoss(Discharge(window().oldest()));
  // Probes need an open PDC, and the paths that were bad may by now be the only ones that work.
  if (!link_.established()) ccc_->paths().evs().RetryBad(FirstPorts(kMaxPorts));
  StartOverIfUnopened();
  return Fate::kAlive;
}

void Sender::Abort(Fate fate, Nanos now) {
  messages_.EndBefore(window().oldest(), now);
  // What has arrived may have been carried out. So may anything, if after a long silence the peer
  // has forgotten the PDC.
  Psn unheard = window().next();
  while (window().IsOutstanding(unheard - 1)) --unheard;
  messages_.EndAll(window().oldest(), now, [&](const Message& message) {
    return fate == Fate::kUnknownToPeer && !Before(message.first_psn, unheard) &&
           now - message.begun_at < kOrphanTime / 2;
  });
  ccc_->nscc().Forget(std::exchange(inflight_, 0));
  ccc_->WakeMembers();
}

}  // namespace spraynic::uet
