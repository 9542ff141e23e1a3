// What a switch does to a frame that meets a queue, however that queue is kept.
#pragma once

#include <cstdint>

#include "lib/base/random.h"
#include "lib/fabric/config.h"
#include "lib/fabric/counters.h"
#include "lib/fabric/frame_view.h"

namespace spraynic {

// In order of priority (UET 1.0 §4.1).
enum class QueueClass : uint8_t { kControl, kTrimmed, kData };

inline bool IsTrimmable(const DscpPlan& plan, const FrameView& frame) {
  const uint8_t dscp = DscpOf(TrafficClassOf(frame));
  return dscp == plan.trimmable || dscp == plan.retransmit;
}

class CongestionPolicy {
 public:
  CongestionPolicy(const FabricConfig& config, FabricCounters& counters, uint64_t seed)
      : config_(config), counters_(counters), random_(seed) {}

  QueueClass ClassOf(const FrameView& frame) const {
    const uint8_t dscp = DscpOf(TrafficClassOf(frame));
    if (dscp == config_.dscp.control) return QueueClass::kControl;
    return config_.dscp.IsTrimmed(dscp) ? QueueClass::kTrimmed : QueueClass::kData;
  }

  // For a data frame that joins a queue with this fraction in use. Returns whether it was marked.
  bool Mark(const FrameView& frame, double fill, bool last_hop);

  // For a data frame that found its queue full. False if it must be dropped instead.
  bool TryToTrim(FrameView& frame, bool last_hop);

 private:
  const FabricConfig config_;
  FabricCounters& counters_;
  Random random_;
};

}  // namespace spraynic
