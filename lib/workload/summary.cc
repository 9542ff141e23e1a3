#include "lib/workload/summary.h"

#include <algorithm>

namespace spraynic::workload {
namespace {

double Gbps(uint64_t bytes, Nanos time) {
  return 8 * static_cast<double>(bytes) / static_cast<double>(std::max<Nanos>(time, 1));
}

class GroupTally {
 public:
  void Add(const Flow& flow, const FlowOutcome& outcome) {
    ++summary_.flows;
    summary_.bytes += flow.bytes;
    first_start_ = std::min(first_start_, outcome.started);
    if (!outcome.completed()) {
      summary_.failed += outcome.failed;
      return;
    }
    ++summary_.completed;
    last_finish_ = std::max(last_finish_, outcome.finished);
    times_.push_back(outcome.finished - outcome.started);
    gbps_sum_ += Gbps(flow.bytes, times_.back());
  }

  GroupSummary Finish(const Group& group) {
    summary_.name = group.name;
    if (summary_.completed == 0) return summary_;
    summary_.min = std::ranges::min(times_);
    summary_.median = Percentile(50);
    summary_.p99 = Percentile(99);
    summary_.max = Percentile(100);
    summary_.flow_gbps = gbps_sum_ / static_cast<double>(summary_.flows);
    if (summary_.unfinished() > 0) return summary_;
    summary_.tail = last_finish_;
    summary_.goodput_gbps = Gbps(summary_.bytes, last_finish_ - first_start_);
    if (group.collective_bytes > 0) {
      summary_.algorithm_gbps = Gbps(group.collective_bytes, last_finish_ - first_start_);
      summary_.bus_gbps = *summary_.algorithm_gbps * group.bus_factor;
    }
    return summary_;
  }

 private:
  Nanos Percentile(uint64_t percent) {
    const uint64_t rank = (summary_.flows * percent + 99) / 100;
    if (rank > times_.size()) return kNever;
    const auto place = times_.begin() + static_cast<ptrdiff_t>(rank - 1);
    std::ranges::nth_element(times_, place);
    return *place;
  }

  GroupSummary summary_;
  std::vector<Nanos> times_;  // Of the completed flows.
  Nanos first_start_ = kNever;
  Nanos last_finish_ = 0;
  double gbps_sum_ = 0;
};

}  // namespace

RunSummary Summarize(const Workload& workload, std::span<const FlowOutcome> outcomes) {
  const bool several = workload.groups.size() > 1;
  GroupTally all;
  std::vector<GroupTally> tallies(workload.groups.size());
  for (size_t id = 0; id < workload.flows.size(); ++id) {
    const Flow& flow = workload.flows[id];
    tallies[flow.group].Add(flow, outcomes[id]);
    if (several) all.Add(flow, outcomes[id]);
  }
  RunSummary summary;
  for (size_t i = 0; i < tallies.size(); ++i) {
    summary.groups.push_back(tallies[i].Finish(workload.groups[i]));
  }
  summary.all = several ? all.Finish({}) : summary.groups.front();
  summary.all.name = "all";
  return summary;
}

}  // namespace spraynic::workload
