// Each flow's outcome, as CSV.
#pragma once

#include <ostream>
#include <span>

#include "lib/sim/outcome.h"
#include "lib/workload/workload.h"

namespace spraynic::sim {

// Runs are counted from 0, and the first writes the titles.
void WriteFlows(size_t run, const workload::Workload& workload, const Outcome& outcome,
                std::ostream& out);

}  // namespace spraynic::sim
