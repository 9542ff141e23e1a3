#include "lib/mrc/prober.h"

#include <bit>

#include "lib/mrc/service_time.h"

namespace spraynic::mrc {
namespace {

// The echo may not tell a controller's EVs apart, so the id of a test is this bit and the EV.
constexpr uint16_t kNamesEv = Recovery::kProbeIds;
// In a large incast, a sender hears of a trim only once in several round trips.
constexpr int kHoldInRoundTrips = 32;

}  // namespace

Prober::Prober(Context& context, EvSet& evs, Recovery& recovery)
    : context_(context),
      evs_(evs),
      recovery_(recovery),
      rounds_(context.channel.base_rtt() + context.node().link.host_delay) {}

void Prober::AskForSack(Nanos now, uint32_t copies) {
  const PortMask planes = evs_.UsablePlanes(context_.ReachablePlanes());
  const uint16_t id = recovery_.OnAsk(now);
  for (; copies != 0; --copies) Send(evs_.Any(planes), id, recovery_.probe_may_overtake(), now);
}

void Prober::SendDueProbes(Nanos now) {
  rounds_.SendDue(evs_, context_.ReachablePlanes(), context_.node().tests, now,
                  [&](Ev ev) { return Test(ev, recovery_.probe_may_overtake(), now); });
}

void Prober::Survey(Nanos sent_at, Nanos now) {
  context_.Count(Counter::kEvsRetired,
                 rounds_.Survey(evs_, context_.ReachablePlanes(), context_.node().tests, sent_at,
                                now, [&](Ev ev) { return Test(ev, true, now); }));
}

bool Prober::Test(Ev ev, bool as_control, Nanos now) {
  if (context_.EndsAtDeadPort(ev)) return false;
  const bool listed = context_.channel.paths().listed();
  Send(ev, listed ? kNamesEv | std::bit_cast<uint16_t>(ev) : recovery_.NextProbeId(), as_control,
       now);
  return true;
}

void Prober::HoldTests(Nanos now) {
  held_until_ = now + kHoldInRoundTrips * context_.channel.base_rtt();
}

std::optional<Ev> Prober::TestedEv(const Sack& sack) {
  const auto id = static_cast<uint16_t>(sack.ack_offset);
  if (id < kNamesEv) return std::nullopt;
  return std::bit_cast<Ev>(static_cast<uint16_t>(id - kNamesEv));
}

void Prober::Send(Ev ev, uint16_t id, bool as_control, Nanos now) {
  const Probe probe{.id = id,
                    .requester_qpn = static_cast<uint16_t>(context_.queues.qpn),
                    .responder_qpn = static_cast<uint16_t>(context_.peer_qpn),
                    .timestamp = context_.config.timestamps ? TimestampAt(now) : Timestamp()};
  const DscpPlan& dscp = context_.node().wire.dscp;
  context_.channel.Send({.qpn = context_.peer_qpn}, probe, context_.channel.paths().PathOf(ev),
                        as_control ? dscp.control : dscp.trimmable);
  context_.Count(Counter::kTxProbes);
}

std::optional<Nanos> Prober::OnAnswer(const Sack& sack, std::optional<Ev> ev) {
  if (ev && sack.mark != PathMark::kAlwaysSkip &&
      rounds_.OnAnswer(evs_, *ev, context_.node().tests, sack.mark == PathMark::kSkipOnce)) {
    context_.Count(Counter::kEvsRestored);
  }
  return recovery_.AskTime(sack.ack_offset);
}

}  // namespace spraynic::mrc
