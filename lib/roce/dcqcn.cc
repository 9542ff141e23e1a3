#include "lib/roce/dcqcn.h"

#include <algorithm>
#include <cmath>

namespace spraynic::roce {
namespace {

constexpr double kGain = 1.0 / 256;
constexpr Nanos kPeriod = 55 * kMicrosecond;
constexpr uint64_t kBytesPerStage = 10'000'000;
constexpr uint32_t kFastRecoveryStages = 5;
// As shares of the line rate.
constexpr double kAdditiveStep = 0.001, kHyperStep = 0.01, kLeastRate = 0.001, kCloseEnough = 0.999;
// A sender that was kept waiting may catch up by this much, so that it can still send in bursts.
constexpr Nanos kPacingCredit = 2 * kMicrosecond;

}  // namespace

void Dcqcn::OnNotification(Nanos now) {
  CatchUp(now);
  target_ = rate_;
  rate_ = std::max(rate_ * (1 - alpha_ / 2), kLeastRate * line_);
  alpha_ += kGain * (1 - alpha_);
  period_start_ = now;
  bytes_ = timer_stage_ = byte_stage_ = 0;
}

void Dcqcn::Pace(uint32_t bytes, Nanos now) {
  CatchUp(now);
  bytes_ += bytes;
  if (bytes_ >= kBytesPerStage) {
    bytes_ = 0;
    ++byte_stage_;
    Increase();
  }
  next_send_ = std::max(next_send_, now - kPacingCredit) + static_cast<Nanos>(8.0 * bytes / rate_);
}

void Dcqcn::CatchUp(Nanos now) {
  if (now - kPeriod < period_start_) return;
  const Nanos periods = (now - period_start_) / kPeriod;
  period_start_ += periods * kPeriod;
  alpha_ *= std::pow(1 - kGain, periods);
  for (Nanos left = periods; left > 0 && rate_ < line_; --left) {
    ++timer_stage_;
    Increase();
  }
}

void Dcqcn::Increase() {
  const auto [fewer, more] = std::minmax(timer_stage_, byte_stage_);
  if (fewer > kFastRecoveryStages) {
    target_ += kHyperStep * line_ * (fewer - kFastRecoveryStages);
  } else if (more > kFastRecoveryStages) {
    target_ += kAdditiveStep * line_;
  }
  target_ = std::min(target_, line_);
  rate_ = (rate_ + target_) / 2;
  if (rate_ >= kCloseEnough * line_) rate_ = line_;
}

}  // namespace spraynic::roce
