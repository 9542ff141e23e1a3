#include "lib/uet/ccc.h"

#include "lib/transport/psn.h"

namespace spraynic::uet {
namespace {

constexpr Nscc::Tuning kNoWindow{.enabled = false};
// Credits already keep an incast in bounds, and the window is left to watch the core.
constexpr Nscc::Tuning kBesideCredits{.quick_adapt = false};

const Nscc::Tuning* TuningFor(const Config& config, Delivery delivery) {
  if (!UsesPdc(delivery) || !config.uses_nscc()) return &kNoWindow;
  return config.uses_rccc() ? &kBesideCredits : nullptr;
}

// Without a PDC there are no probes to bring a rested EV back. A walk over source routes loads
// every path alike, which recycling would upset; where switches hash, it finds the paths that do
// not clash.
std::optional<Spraying> SprayingFor(const Node& node, const Config& config, Delivery delivery) {
  if (delivery == Delivery::kRod) return std::nullopt;
  if (delivery != Delivery::kRud) return Spraying::kOblivious;
  const bool source_routed = UsesSrv6(node.EvModeFor(config.ev_mode));
  return config.spraying.value_or(source_routed ? Spraying::kBitmap : Spraying::kMixed);
}

}  // namespace

Ccc::Ccc(Node& node, const Config& config, const Channel& channel, Delivery delivery, uint8_t id,
         uint64_t seed)
    : scheduler_(node.scheduler),
      uses_credit_(UsesPdc(delivery) && config.uses_rccc()),
      id_(id),
      mtu_(channel.nominal_mtu()),
      nscc_({.gbps = node.link.gbps,
             .base_rtt = channel.base_rtt(),
             .host_delay = node.link.host_delay,
             .mtu = mtu_,
             .trimming = node.link.trims && !channel.encrypts(),
             .first_window = config.first_window,
             .tuning = TuningFor(config, delivery)}),
      paths_(SprayingFor(node, config, delivery), config.ev_count, node.link.port_count,
             channel.base_rtt() + node.link.host_delay, seed),
      speculative_(config.first_window != 0 ? int64_t{config.first_window} * mtu_
                                            : nscc_.max_window()) {}

void Ccc::Pay(int64_t size) {
  const int64_t speculated = std::min(speculative_, size);
  speculative_ -= speculated;
  // A packet that goes without credit, to open a PDC, runs up no lasting debt.
  balance_ = std::max<int64_t>(balance_ - (size - speculated), -int64_t{mtu_});
}

uint32_t Ccc::CreditTarget(int64_t backlog) {
  const int64_t useful = std::min({backlog, nscc_.max_window(), nscc_.window() + mtu_});
  const int64_t wanted = std::max<int64_t>(useful - balance_, mtu_);
  target_units_ =
      Later(target_units_, granted_units_ + (wanted + kByteCountUnit - 1) / kByteCountUnit);
  return uint32_t{id_} << 24 | (target_units_ & 0xffffff);
}

void Ccc::OnCredit(uint32_t units) {
  const int64_t gain = Advance24(granted_units_, units);
  balance_ = std::min(balance_ + gain * kByteCountUnit, nscc_.max_window());
}

// Each in turn is the first, since the first may take all the room.
void Ccc::WakeEach() {
  ++first_woken_;
  for (size_t i = 0; i < members_.size(); ++i) {
    scheduler_.Update(*members_[(first_woken_ + i) % members_.size()]);
  }
}

}  // namespace spraynic::uet
