#include "lib/mrc/prober.h"

#include <algorithm>
#include <bit>

#include "lib/mrc/service_time.h"

namespace spraynic::mrc {
namespace {

// Rounds come further apart while no EV returns, so a dead plane costs next to nothing.
constexpr int kRoundTripsPerRound = 8;
constexpr int kLongestRound = 16;

// The echo may not tell a controller's EVs apart, so the id of a test is this bit and the EV.
constexpr uint16_t kNamesEv = 0x8000;

}  // namespace

Prober::Prober(Context& context, EvSet& evs)
    : context_(context),
      evs_(evs),
      shortest_round_(kRoundTripsPerRound *
                      (context.channel.base_rtt() + context.node().link.host_delay)),
      round_(shortest_round_) {}

void Prober::AskForSack(Nanos now) {
  const uint16_t id = NextId();
  Send(evs_.Next(evs_.UsablePlanes(context_.ReachablePlanes())), id, now);
  asks_[ask_count_++ % asks_.size()] = {now, id};
  last_asked_ = now;
}

void Prober::SendDueProbes(Nanos now) {
  if (now >= next_round_) {
    evs_.StartProbeRound();
    next_round_ = now + round_;
    round_ = std::min(2 * round_, kLongestRound * shortest_round_);
  }
  while (const std::optional<Ev> ev = evs_.TakeProbe()) {
    if (!HasPort(context_.ReachablePlanes(), ev->plane)) continue;
    const bool listed = context_.channel.paths().listed();
    Send(*ev, listed ? kNamesEv | std::bit_cast<uint16_t>(*ev) : NextId(), now);
  }
}

uint16_t Prober::NextId() { return next_id_++ % kNamesEv; }

std::optional<Ev> Prober::TestedEv(const Sack& sack) {
  const auto id = static_cast<uint16_t>(sack.ack_offset);
  if (id < kNamesEv) return std::nullopt;
  return std::bit_cast<Ev>(static_cast<uint16_t>(id - kNamesEv));
}

// In the data class, so that a probe queues behind the packets it asks about.
void Prober::Send(Ev ev, uint16_t id, Nanos now) {
  const Probe probe{.id = id,
                    .requester_qpn = static_cast<uint16_t>(context_.queues.qpn),
                    .responder_qpn = static_cast<uint16_t>(context_.peer_qpn),
                    .timestamp = context_.config.timestamps ? TimestampAt(now) : Timestamp()};
  context_.channel.Send({.qpn = context_.peer_qpn}, probe, context_.channel.paths().PathOf(ev),
                        context_.node().wire.dscp.trimmable);
  context_.Count(Counter::kTxProbes);
}

std::optional<Nanos> Prober::OnAnswer(const Sack& sack, std::optional<Ev> ev) {
  if (ev && sack.mark != PathMark::kAlwaysSkip &&
      evs_.OnProbeAnswered(*ev, sack.mark == PathMark::kSkipOnce)) {
    context_.Count(Counter::kEvsRestored);
    round_ = shortest_round_;
  }
  for (const std::optional<Ask>& ask : asks_) {
    if (ask && ask->id == static_cast<uint16_t>(sack.ack_offset)) return ask->sent_at;
  }
  return std::nullopt;
}

}  // namespace spraynic::mrc
