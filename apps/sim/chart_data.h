// What the report draws of one run, cut down to a size that does not grow with the run.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "apps/sim/link_heat.h"
#include "apps/sim/plan.h"

namespace spraynic::sim {

struct CompletionCurve {
  std::string group;
  // A completion time, and the fraction of all the group's flows that took no longer.
  std::vector<std::pair<Nanos, double>> points;
};

// Step i starts gaps[i] microseconds after the one before it ends, and lasts for lengths[i].
struct QueueSteps {
  uint32_t queue;
  uint32_t peak_microsecond = 0;
  std::vector<uint32_t> gaps;
  std::vector<uint32_t> lengths;
  std::vector<uint32_t> bytes;
};

struct ChartData {
  ChartData(const PlannedRun& run, const Outcome& outcome);

  std::vector<CompletionCurve> completion;
  Nanos interval = kMicrosecond;
  std::vector<double> goodput_gbps;  // In each interval.
  std::vector<PathStates> paths;
  std::vector<QueueSteps> queues;
  std::vector<HeatMap> links;
};

}  // namespace spraynic::sim
