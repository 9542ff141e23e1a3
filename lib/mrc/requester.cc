// Set-up and timers.
#include "lib/mrc/requester.h"

namespace spraynic::mrc {
namespace {

Nscc::Config CongestionConfig(const Context& context) {
  const DriverInfo& link = context.node().link;
  const uint32_t headers =
      udp::kSize + Bth::kSize + WriteHeader::SizeFor(Opcode::kWriteMiddle, false) + kIcrcSize;
  return {.gbps = link.gbps,
          .base_rtt = context.channel.base_rtt(),
          .host_delay = link.host_delay,
          .mtu = NominalSize(headers + context.mtu),
          .trimming = link.trims && context.config.peer.trim_nacks,
          .sharers = context.config.sharers,
          .first_window = context.config.first_window,
          .tuning = context.config.congestion.get()};
}

}  // namespace

Requester::Requester(Context& context, Psn first_psn, const RetryPolicy& retry, uint64_t seed)
    : context_(context),
      segmenter_(context),
      recovery_(context.node(), context.channel.base_rtt(), first_psn,
                context.config.peer.mpr * kPacketsPerMpr, retry),
      evs_(std::max<uint32_t>(context.config.ev_count, context.node().link.port_count),
           context.node().link.port_count, seed),
      prober_(context, evs_, recovery_),
      nscc_(CongestionConfig(context)),
      sacked_through_(first_psn - 1),
      sack_threshold_(context.SackThreshold()),
      data_dscp_(context.config.peer.trim_nacks ? context.node().wire.dscp.trimmable
                                                : context.node().wire.dscp.no_trim) {
  if (const auto& profile = context.config.ev_profile) {
    follower_ = std::make_unique<EvFollower>(*profile, evs_, seed);
  }
}

void Requester::FollowProfiles() {
  if (follower_ != nullptr) follower_->Follow();
  if (context_.config.congestion != nullptr) nscc_.Retune();
}

size_t Requester::state_bytes() const {
  return evs_.state_bytes() + sizeof prober_ + recovery_.state_bytes();
}

void Requester::OnProgress(Nanos now) {
  recovery_.OnProgress(!window().empty() || segmenter_.AwaitsAck(), now);
}

void Requester::OnTimer(Nanos now) {
  const Recovery::Expiry expiry = recovery_.OnTimer(DataReady(), now);
  if (expiry == Recovery::Expiry::kNone) return;
  if (expiry == Recovery::Expiry::kGivenUp) return Fail(IBV_WC_RETRY_EXC_ERR);
  stuck_ = false;
  // The update that lifted a port mask may have been lost, leaving only dead planes allowed.
  *context_.peer = {};
  if (recovery_.ResendOldest())
    nscc_.OnInferredLoss(segmenter_.Find(window().oldest()).nominal_size());
}

}  // namespace spraynic::mrc
