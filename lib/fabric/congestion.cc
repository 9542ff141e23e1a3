#include "lib/fabric/congestion.h"

namespace spraynic {

bool CongestionPolicy::Mark(const FrameView& frame, double fill, bool last_hop) {
  if (fill <= config_.ecn_min || (last_hop && !config_.ecn_last_hop)) return false;
  const uint8_t traffic_class = TrafficClassOf(frame);
  const uint8_t ecn_bits = traffic_class & ecn::kMask;
  if (ecn_bits == ecn::kNotCapable || ecn_bits == ecn::kCongested) return false;
  if (fill < config_.ecn_max &&
      !random_.Chance((fill - config_.ecn_min) / (config_.ecn_max - config_.ecn_min))) {
    return false;
  }
  SetTrafficClass(frame, traffic_class | ecn::kCongested);
  counters_.Add(FabricCounter::kEcnMarked);
  return true;
}

bool CongestionPolicy::TryToTrim(FrameView& frame, bool last_hop) {
  const DscpPlan& dscp = config_.dscp;
  if (!config_.trimming || !IsTrimmable(dscp, frame) ||
      !Trim(frame, last_hop ? dscp.trimmed_last_hop : dscp.trimmed)) {
    return false;
  }
  counters_.Add(last_hop ? FabricCounter::kTrimmedLastHop : FabricCounter::kTrimmed);
  return true;
}

}  // namespace spraynic
