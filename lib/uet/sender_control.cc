// Sending control packets.
#include "lib/uet/sender.h"

namespace spraynic::uet {

Ev Sender::AnyEv() {
  EvSet& evs = ccc_->paths().evs();
  return evs.Any(evs.UsablePlanes(link_.node().live_ports));
}

// Nothing has been heard for a while. Asks whatever will get things moving.
void Sender::SendTailProbe(Nanos now) {
  if (MustAskForCredit() || (Starved() && credit_wait_.IsTooLong(now))) AskForCredit(now);
  // Its packets may all be waiting to be sent again, or its source may have gone.
  if (Starved() && window().sacked_count() == 0) return;
  if (messages_.empty()) return OnProgress(now);
  recovery_.retry_timer().EnsureRunning(now);
  const Psn oldest = window().oldest();
  if (link_.delivery == Delivery::kRudi) {
    if (!window().empty() && recovery_.ResendOldest()) ccc_->nscc().Forget(Discharge(oldest));
    return;
  }
  const uint32_t copies = recovery_.ProbeCopies(ccc_->paths().evs(), now);
  if (!link_.established()) {
    if (window().IsOutstanding(oldest)) AskAbout(oldest, copies);
    return;
  }
  if (Before(cumulative_, oldest - 1)) SendClear();
  const bool lacks_response = !window().empty() && !window().IsOutstanding(oldest);
  if (lacks_response) AskForResponses(copies);
  if (!lacks_response || recovery_.packets_in_flight() != 0) AskForSack(now, copies);
  if (ccc_->paths().evs().bad_count() != 0) TestRetiredEvs(now);
}

uint8_t Sender::ProbeClass() const {
  const Channel& channel = link_.channel();
  return recovery_.probe_may_overtake() ? channel.ControlClass() : channel.UntrimmedClass();
}

void Sender::SendProbe(Ev ev, uint16_t id, uint8_t traffic_class) {
  link_.SendControl(Control::kProbe,
                    {.flags = flag::kAckRequest, .word = id, .payload = window().oldest()},
                    link_.channel().paths().PathOf(ev), traffic_class);
}

void Sender::AskForSack(Nanos now, uint32_t copies) {
  const uint16_t id = recovery_.OnAsk(now);
  for (; copies != 0; --copies) SendProbe(AnyEv(), id);
}

void Sender::Survey(Nanos sent_at, Nanos now) {
  // With no window for losses to shut, one lap of data finds the dead EVs.
  if (!link_.context.config.uses_nscc()) return;
  PathSelector& paths = ccc_->paths();
  const auto send = [this](Ev ev) {
    SendProbe(ev, Recovery::kProbeIds, link_.channel().ControlClass());
    return true;
  };
  link_.Count(Counter::kEvsRetired, paths.rounds().Survey(paths.evs(), link_.node().live_ports,
                                                          link_.node().tests, sent_at, now, send));
}

void Sender::TestRetiredEvs(Nanos now) {
  if (!link_.established()) return;
  PathSelector& paths = ccc_->paths();
  paths.rounds().SendDue(paths.evs(), link_.node().live_ports, link_.node().tests, now,
                         [this](Ev ev) {
                           SendProbe(ev, Recovery::kProbeIds);
                           return true;
                         });
}

// The answer echoes the retransmission flag, and so says which copy it means.
void Sender::AskAbout(Psn psn, uint32_t copies) {
  const bool resent = window().IsOutstanding(psn) && retransmitter().WasResent(psn);
  const uint8_t flags = flag::kAckRequest | (resent ? flag::kRetransmission : 0);
  for (; copies != 0; --copies) {
    link_.SendControl(
        Control::kAckRequest,
        {.flags = flags, .psn = psn, .payload = messages_.Find(psn).request.message_id}, AnyPath(),
        ProbeClass());
  }
}

// Responses that are lost together, as when a queue overflows, would otherwise take two round trips
// each. One bitmap's worth of packets are known to have arrived.
void Sender::AskForResponses(uint32_t copies) {
  constexpr uint32_t kBitmapSize = 64;
  const Psn oldest = window().oldest();
  AskAbout(oldest, copies);
  for (Psn psn = oldest + 1; psn != oldest + kBitmapSize && IsUnsettled(psn); ++psn) {
    if (window().IsOutstanding(psn) || answered_.Test(psn)) continue;
    const uint32_t due = messages_.Find(psn).bytes_due;
    if (due != 0 && due <= kMaxAckData) AskAbout(psn);
  }
}

void Sender::SendClear() {
  cleared_ = window().oldest() - 1;
  link_.SendControl(Control::kClearCommand, {.payload = cleared_}, AnyPath(),
                    link_.channel().ControlClass());
}

// The backlog of messages that are not begun is unknown, and taken to be a whole window.
uint32_t Sender::CreditTarget() {
  const int64_t packets = messages_.PacketsLeft(window().next()) + retransmitter().queued_count();
  return ccc_->CreditTarget(messages_.has_line() ? ccc_->nscc().max_window()
                                                 : packets * link_.channel().nominal_mtu());
}

// The first request starts the timers, and the tail timer repeats it.
void Sender::AskForCredit(Nanos now) {
  link_.SendControl(Control::kCreditRequest, {.payload = CreditTarget()}, AnyPath(),
                    link_.channel().ControlClass());
  if (MustAskForCredit()) recovery_.OnSent(window().next(), 0, now);
  recovery_.retry_timer().EnsureRunning(now);
  asked_for_credit_ = true;
}

}  // namespace spraynic::uet
