// One run: starts flows, takes the network and the NICs through each window, and notes the results.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "drivers/virtual_time/virtual_network.h"
#include "lib/sim/connections.h"
#include "lib/sim/recorder.h"
#include "lib/sim/simulation.h"

namespace spraynic::sim {

class Run {
 public:
  // Both have passed Check.
  Run(const Scenario& scenario, const workload::Workload& workload);

  absl::StatusOr<Outcome> Complete(const ProgressWatcher& watcher) &&;

 private:
  using FlowId = workload::FlowId;

  // The completions that a flow still awaits, at each end.
  struct Awaited {
    uint32_t sent = 0;
    uint32_t received = 0;
  };

  Station& StationAt(uint32_t host);
  Nanos NextMoment() const;
  bool StuckForGood(Nanos next);
  void ApplyChanges(Nanos now);
  void StartTimedFlows(Nanos until);
  void Plan(Station& station, Station::Errand errand);
  void SetAlarm(Station& station, Nanos at);

  absl::Status Work(Station& station);
  absl::Status Start(FlowId id, Station& station, Nanos now);
  void CopyLocally(FlowId id, Station& station, Nanos now);
  absl::Status OnCompletion(const ibv_wc& completion, Nanos now);
  void End(FlowId id, bool failed, Nanos now);
  void Activate(workload::TriggerId trigger, Nanos now);

  const Scenario& scenario_;
  const workload::Workload& workload_;
  const BlankMemory memory_;
  VirtualNetwork network_;
  Counters counters_;  // Every NIC adds to these.
  std::vector<std::unique_ptr<Station>> stations_;
  Connections connections_;
  std::optional<Recorder> recorder_;

  std::multimap<Nanos, const Change*> changes_;  // Those yet to come.
  std::vector<FlowId> timed_flows_;              // Latest first.
  workload::Launcher launcher_;
  std::vector<Nanos> activated_at_;  // Of each trigger, the latest.
  std::vector<Awaited> awaited_;
  size_t open_flows_ = 0;  // Those that have started or are due to.
  uint64_t copied_bytes_ = 0;
  Nanos lively_until_ = 0;  // The latest time at which a flow is known to have had a chance.
  Station* working_ = nullptr;
  Outcome outcome_;
};

}  // namespace spraynic::sim
