// The figures of a run, simulated or real.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/base/nanos.h"
#include "lib/workload/workload.h"

namespace spraynic::workload {

// Each time counts from the start of the run, and is kNever if it did not come.
struct FlowOutcome {
  bool completed() const { return finished != kNever; }

  Nanos started = kNever;
  Nanos finished = kNever;  // When the source had the last acknowledgement.
  bool failed = false;      // A QP gave up, or there is no way to the destination.
};

// An unfinished flow counts as slower than any other, so a time that falls on one is kNever.
struct GroupSummary {
  uint64_t unfinished() const { return flows - completed; }

  std::string name;
  uint64_t flows = 0;
  uint64_t completed = 0;
  uint64_t failed = 0;  // Among the unfinished.
  uint64_t bytes = 0;

  // Of the time from each flow's own start to its finish, by nearest rank.
  Nanos min = kNever;
  Nanos median = kNever;
  Nanos p99 = kNever;
  Nanos max = kNever;
  Nanos tail = kNever;  // When the last flow finished, from the start of the run.

  // The mean of each flow's bytes over its own time, where an unfinished flow counts as 0.
  double flow_gbps = 0;
  // These are over the time from the first start to the tail, and so need every flow to finish.
  std::optional<double> goodput_gbps;    // Of all flows together.
  std::optional<double> algorithm_gbps;  // Only of a collective.
  std::optional<double> bus_gbps;
};

struct RunSummary {
  GroupSummary all;  // Has the bandwidths of a collective if that is the only group.
  std::vector<GroupSummary> groups;
};

// `outcomes` are in the order of the workload's flows.
RunSummary Summarize(const Workload& workload, std::span<const FlowOutcome> outcomes);

}  // namespace spraynic::workload
