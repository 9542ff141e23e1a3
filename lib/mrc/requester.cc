// Set-up and timers.
#include "lib/mrc/requester.h"

namespace spraynic::mrc {
namespace {

// A probe needs a working path each way. With many paths dead, a few tries would not be enough.
constexpr int kProbesPerTimeout = 16;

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
          .tuning = context.config.congestion.get()};
}

}  // namespace

Requester::Requester(Context& context, Psn first_psn, const RetryPolicy& retry, uint64_t seed)
    : context_(context),
      segmenter_(context),
      window_(first_psn, context.config.peer.mpr * kPacketsPerMpr),
      // Paths are expected to differ by up to one round trip (§7.4.5).
      retransmitter_(window_, std::max(context.channel.base_rtt(), kMicrosecond)),
      retry_timer_(retry),
      tail_timer_(context.channel.base_rtt() + context.node().link.host_delay),
      evs_(std::max<uint32_t>(context.config.ev_count, context.node().link.port_count),
           context.node().link.port_count, seed),
      prober_(context, evs_),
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
  return evs_.state_bytes() + sizeof prober_ + window_.state_bytes() +
         retransmitter_.state_bytes() + sizeof retry_timer_ + sizeof tail_timer_;
}

// The oldest packet or request has been acknowledged.
void Requester::OnProgress(Nanos now) {
  probe_due_ = false;
  if (window_.empty() && !segmenter_.AwaitsAck()) {
    retry_timer_.Stop();
    tail_timer_.Stop();
    idle_at_ = now + kIdleAfter;
  } else {
    retry_timer_.Restart(now);
    tail_timer_.Restart(now, retransmitter_.reorder_window());
  }
}

void Requester::OnTimer(Nanos now) {
  if (now >= idle_at_) {
    retransmitter_.Shrink();
    idle_at_ = kNever;
  }
  if (now >= tail_timer_.deadline()) {
    tail_timer_.BackOff(now, retry_timer_.policy().base() / kProbesPerTimeout);
    probe_due_ = true;
  }
  if (now >= retry_timer_.deadline() && !(Ready() && retry_timer_.Excuse(now))) OnTimeout(now);
}

// Silence may only mean that the peer is not running. So a timeout blames no path and resends one
// packet, and the answer to that or to a probe shows what else is missing.
void Requester::OnTimeout(Nanos now) {
  context_.Count(Counter::kTimeouts);
  if (!retry_timer_.OnTimeout(now)) return Fail(IBV_WC_RETRY_EXC_ERR);
  stuck_ = false;
  // The update that lifted a port mask may have been lost, leaving only dead planes allowed.
  *context_.peer = {};
  const Psn oldest = window_.oldest();
  if (window_.empty()) {
    probe_due_ = true;
  } else if (window_.IsOutstanding(oldest) && retransmitter_.Queue(oldest)) {
    nscc_.OnInferredLoss(segmenter_.Find(oldest).nominal_size());
  }
}

}  // namespace spraynic::mrc
