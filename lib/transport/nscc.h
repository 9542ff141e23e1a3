// Network-signal congestion control: one window over all paths (MRC §8; UET 1.0 §3.6.13).
#pragma once

#include <cstdint>
#include <optional>

#include "lib/base/nanos.h"

namespace spraynic {

// All sizes are nominal bytes.
class Nscc {
 public:
  // What a controller may set. A value of 0 stands for the default, most of which follow the link.
  struct Tuning {
    bool enabled = true;  // Otherwise there is no window.
    bool quick_adapt = true;
    uint8_t quick_adapt_gate = 0;  // A shift of the largest window.
    Nanos quick_adapt_delay = 0;
    Nanos base_rtt = 0;
    Nanos target_delay = 0;
    Nanos growth_period = 0;
    uint32_t growth_bytes = 0;
    uint32_t max_window = 0;
    float eta = 0;            // Bytes.
    float fair_increase = 0;  // Bytes.
    float fast_increase = 0;
    float gamma = 0;
    float max_decrease = 0;
  };

  struct Config {
    double gbps = 0;
    Nanos base_rtt = 0;
    // Software at the ends lengthens the loop that the window must fill, and makes delay alone too
    // noisy a reason for quick adapt. See DriverInfo::host_delay.
    Nanos host_delay = 0;
    uint32_t mtu = 0;
    bool trimming = false;
    uint32_t sharers = 1;            // The first window is this part of the largest.
    uint32_t first_window = 0;       // In packets. If not 0, it takes the place of that.
    const Tuning* tuning = nullptr;  // Null for the defaults. Outlives the Nscc.
  };

  static constexpr uint8_t kMaxPenalty = 127;

  struct Ack {
    uint32_t received_bytes = 0;  // Newly reported.
    std::optional<Nanos> rtt;     // Less the responder's service time.
    bool congested = false;
    uint8_t penalty = 0;
    bool restore = false;
  };

  explicit Nscc(const Config& config);
  // Call when the tuning may have changed.
  void Retune();

  int64_t window() const { return static_cast<int64_t>(window_); }
  int64_t max_window() const { return static_cast<int64_t>(max_window_); }
  int64_t inflight() const { return inflight_; }
  bool CanSend() const { return window() > inflight_; }

  void OnSend(uint32_t size) { inflight_ += size; }
  void OnAck(const Ack& ack, Nanos now);
  // Bytes that will never be acknowledged, through no fault of the network.
  void Forget(uint32_t size) { inflight_ -= size; }
  void OnNack(uint32_t size, bool trimmed, Nanos now);
  void OnInferredLoss(uint32_t size);
  // A packet given up for lost arrived before it was sent again. An ACK will count it.
  void OnLossUndone(uint32_t size) { inflight_ += size; }

 private:
  double LoopTime() const { return static_cast<double>(base_rtt_ + config_.host_delay); }
  const Tuning& tuning() const { return *config_.tuning; }
  void SetWindow(double bytes);
  void LowerBaseRtt(Nanos rtt);
  void AverageIn(double delay);
  void ApplyPenalty(const Ack& ack);
  bool QuickAdapt(bool lost, bool congested, double delay, Nanos now);
  void Increase(double bytes, double delay);
  void Decrease(Nanos now);
  void ApplyGrowth(Nanos now);

  Config config_;
  Nanos base_rtt_ = 0;
  Nanos growth_period_ = 0;
  double target_delay_ = 0;
  double scale_ = 0;  // The specification's scaling_a.
  double max_window_ = 0;
  double window_ = 0;
  int64_t inflight_ = 0;  // The receiver rounds its count up, so this can dip below 0.
  double average_delay_ = 0;
  std::optional<double> window_before_penalty_;

  double growth_ = 0;  // In bytes squared: it is divided by the window when applied.
  double bytes_since_growth_ = 0;
  Nanos growth_period_start_ = 0;
  double bytes_without_delay_ = 0;
  bool increasing_fast_ = false;
  Nanos last_decrease_ = 0;

  std::optional<Nanos> adapt_at_;
  double bytes_this_interval_ = 0;
  double bytes_to_ignore_ = 0;
  bool trim_seen_ = false;
};

}  // namespace spraynic
