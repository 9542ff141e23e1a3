// A group of flows in JSON, under the same keys for the simulator and the generator.
#pragma once

#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>

#include "lib/workload/summary.h"

namespace spraynic {

// In microseconds, and null for a time that never came.
inline nlohmann::ordered_json TimeJson(Nanos time) {
  if (time == kNever) return nullptr;
  return static_cast<double>(time) / kMicrosecond;
}

inline nlohmann::ordered_json Rounded(std::optional<double> value) {
  if (!value) return nullptr;
  return std::round(*value * 1e4) / 1e4;
}

inline nlohmann::ordered_json FiguresJson(const workload::GroupSummary& group) {
  return {{"flows", group.flows},
          {"completed", group.completed},
          {"unfinished", group.unfinished()},
          {"failed", group.failed},
          {"bytes", group.bytes},
          {"tail_us", TimeJson(group.tail)},
          {"min_us", TimeJson(group.min)},
          {"median_us", TimeJson(group.median)},
          {"p99_us", TimeJson(group.p99)},
          {"max_us", TimeJson(group.max)},
          {"flow_gbps", Rounded(group.flow_gbps)},
          {"goodput_gbps", Rounded(group.goodput_gbps)},
          {"algorithm_gbps", Rounded(group.algorithm_gbps)},
          {"bus_gbps", Rounded(group.bus_gbps)}};
}

}  // namespace spraynic
