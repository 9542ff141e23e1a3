#include "lib/transport/nscc.h"

#include <algorithm>
#include <cmath>

namespace spraynic {
namespace {

// The constants are tuned for 100 Gb/s and 12 µs, and scaled from there.
constexpr double kReferenceBdp = 150'000;
constexpr double kReferenceRtt = 12 * kMicrosecond;
constexpr double kMaxWindowInBdp = 1.5;
constexpr double kAlpha = 4, kFairIncrease = 5, kEta = 0.15, kFastIncrease = 0.25;
constexpr double kGamma = 0.8, kMaxDecrease = 0.5;
constexpr int kQuickAdaptGate = 3;
constexpr double kQuickAdaptDelayInTargets = 4;
constexpr double kGrowthEveryMtus = 8;
constexpr double kNoDelay = kMicrosecond;
constexpr double kDelayWeight = 0.0125;
constexpr double kPenaltyScale = 128;
constexpr double kNoWindow = 0x1p50;
constexpr Nscc::Tuning kUntuned;

template <typename Tuned, typename Value>
Value Or(Tuned tuned, Value usual) {
  return tuned != 0 ? static_cast<Value>(tuned) : usual;
}

}  // namespace

Nscc::Nscc(const Config& config) : config_(config) {
  if (config_.tuning == nullptr) config_.tuning = &kUntuned;
  Retune();
  SetWindow(Or(config.first_window * config.mtu, max_window_ / config.sharers));
}

void Nscc::Retune() {
  base_rtt_ = Or(tuning().base_rtt, config_.base_rtt);
  growth_period_ = Or(tuning().growth_period, base_rtt_ + config_.host_delay);
  target_delay_ = Or(tuning().target_delay, (config_.trimming ? 0.75 : 1) * LoopTime());
  scale_ = config_.gbps / 8 * LoopTime() / kReferenceBdp;
  LowerBaseRtt(base_rtt_);
}

void Nscc::SetWindow(double bytes) {
  window_ = tuning().enabled ? std::clamp<double>(bytes, config_.mtu, max_window_) : kNoWindow;
}

void Nscc::LowerBaseRtt(Nanos rtt) {
  base_rtt_ = rtt;
  max_window_ = std::max<double>(
      Or(tuning().max_window, kMaxWindowInBdp * config_.gbps / 8 * LoopTime()), config_.mtu);
  SetWindow(window_);
}

void Nscc::AverageIn(double delay) { average_delay_ += kDelayWeight * (delay - average_delay_); }

void Nscc::OnAck(const Ack& ack, Nanos now) {
  const double bytes = ack.received_bytes;
  inflight_ -= ack.received_bytes;
  bytes_since_growth_ += bytes;
  bytes_this_interval_ += bytes;
  bytes_to_ignore_ -= bytes;
  ApplyPenalty(ack);
  if (!ack.rtt) return;

  if (*ack.rtt < base_rtt_) LowerBaseRtt(*ack.rtt);
  const auto delay = static_cast<double>(*ack.rtt - base_rtt_);
  // A long delay with no mark is one slow path or a queue that has drained, not the average.
  AverageIn(!ack.congested && delay > target_delay_ ? LoopTime() / 4 : delay);
  if (QuickAdapt(false, ack.congested, delay, now)) return;

  // Table 8-1. A mark with a short delay is left to path selection.
  if (!ack.congested && ack.penalty == 0) Increase(bytes, delay);
  if (ack.congested && delay >= target_delay_) Decrease(now);
  if (ack.penalty == 0) ApplyGrowth(now);
}

void Nscc::OnNack(uint32_t size, bool trimmed, Nanos now) {
  inflight_ -= size;
  if (!trimmed) return;
  bytes_to_ignore_ -= size;
  trim_seen_ = true;
  AverageIn(static_cast<double>(growth_period_));
  if (!QuickAdapt(true, true, 0, now)) SetWindow(window_ - size);
}

void Nscc::OnInferredLoss(uint32_t size) {
  inflight_ -= size;
  bytes_to_ignore_ -= size;
  SetWindow(window_ - size);
}

void Nscc::ApplyPenalty(const Ack& ack) {
  if (ack.penalty != 0) {
    if (!window_before_penalty_) window_before_penalty_ = window_;
    SetWindow(std::min(window_, static_cast<double>(inflight_)) -
              ack.penalty / kPenaltyScale * ack.received_bytes);
  } else if (window_before_penalty_) {
    if (ack.restore) SetWindow(*window_before_penalty_);
    window_before_penalty_.reset();
  }
}

// True if it acts, or is still waiting out the packets that were in flight when it last did.
bool Nscc::QuickAdapt(bool lost, bool congested, double delay, Nanos now) {
  if (!tuning().quick_adapt) return false;
  bool acted = congested && bytes_to_ignore_ > 0;
  if (!acted && (!adapt_at_ || now > *adapt_at_)) {
    const bool queue_too_long =
        (tuning().quick_adapt_delay != 0 || (!config_.trimming && config_.host_delay == 0)) &&
        delay > Or(tuning().quick_adapt_delay, kQuickAdaptDelayInTargets * target_delay_);
    acted = adapt_at_ && (trim_seen_ || lost || queue_too_long) &&
            bytes_this_interval_ <
                std::ldexp(max_window_, -Or(tuning().quick_adapt_gate, kQuickAdaptGate));
    if (acted) {
      SetWindow(bytes_this_interval_);
      bytes_to_ignore_ = static_cast<double>(inflight_);
      trim_seen_ = false;
    }
    bytes_this_interval_ = 0;
    adapt_at_ = now + static_cast<Nanos>(LoopTime() + target_delay_);
  }
  if (acted) growth_ = bytes_since_growth_ = 0;
  return acted;
}

void Nscc::Increase(double bytes, double delay) {
  if (delay >= target_delay_) {
    growth_ += Or(tuning().fair_increase, kFairIncrease * scale_ * config_.mtu) * bytes;
    return;
  }
  bytes_without_delay_ = delay < kNoDelay ? bytes_without_delay_ + bytes : 0;
  increasing_fast_ = delay < kNoDelay && (increasing_fast_ || bytes_without_delay_ > window_);
  if (increasing_fast_) {
    SetWindow(window_ + Or(tuning().fast_increase, kFastIncrease * scale_) * bytes);
  } else {
    growth_ += kAlpha * scale_ * config_.mtu / kReferenceRtt * bytes * (target_delay_ - delay);
  }
}

void Nscc::Decrease(Nanos now) {
  increasing_fast_ = false;
  bytes_without_delay_ = 0;
  if (average_delay_ <= target_delay_ || static_cast<double>(now - last_decrease_) <= LoopTime()) {
    return;
  }
  const double excess = (average_delay_ - target_delay_) / average_delay_;
  SetWindow(window_ * std::max(1 - Or(tuning().gamma, kGamma) * excess,
                               Or(tuning().max_decrease, kMaxDecrease)));
  last_decrease_ = now;
}

void Nscc::ApplyGrowth(Nanos now) {
  const bool period_over = now - growth_period_start_ >= growth_period_;
  if (!period_over &&
      bytes_since_growth_ <= Or(tuning().growth_bytes, kGrowthEveryMtus * config_.mtu))
    return;
  SetWindow(window_ + growth_ / window_ +
            (period_over ? Or(tuning().eta, kEta * scale_ * config_.mtu) : 0));
  if (period_over) growth_period_start_ = now;
  growth_ = bytes_since_growth_ = 0;
}

}  // namespace spraynic
