// Runs a workload on real NICs and switches in virtual time. The same inputs give the same outcome.
#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "lib/sim/outcome.h"
#include "lib/sim/scenario.h"
#include "lib/workload/workload.h"

namespace spraynic::sim {

struct Progress {
  Nanos now;
  uint64_t delivered_bytes;
  uint64_t total_bytes;
};

// Called every few milliseconds of real work. Returning false cuts the run short.
using ProgressWatcher = std::function<bool(const Progress&)>;

// Refuses a run that names a host or part that the fabric lacks, or that would not fit in memory.
absl::Status Check(const Scenario& scenario, const workload::Workload& workload);

// Begins with Check.
absl::StatusOr<Outcome> Simulate(const Scenario& scenario, const workload::Workload& workload,
                                 const ProgressWatcher& watcher = nullptr);

}  // namespace spraynic::sim
