// How much memory a run will take, and how much there is.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "lib/fabric/topology.h"
#include "lib/sim/scenario.h"
#include "lib/workload/workload.h"

namespace spraynic::sim {

// In bytes, and on the high side.
uint64_t EstimateMemory(const Scenario& scenario, const Topology& topology,
                        const workload::Workload& workload);

// ResourceExhausted if the estimate is above the scenario's limit.
absl::Status CheckMemory(const Scenario& scenario, const Topology& topology,
                         const workload::Workload& workload);

}  // namespace spraynic::sim
