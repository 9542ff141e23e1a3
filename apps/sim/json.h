// The results as JSON: for --json, and inside the page of --report.
#pragma once

#include <span>
#include <string>

#include "apps/sim/chart_data.h"
#include "apps/sim/plan.h"

namespace spraynic::sim {

// The same for the same inputs: it holds no wall time.
std::string ResultsJson(std::span<const Result> results);

// `charts` has one for each result.
std::string ReportPage(const std::string& command, std::span<const Result> results,
                       std::span<const ChartData> charts);

}  // namespace spraynic::sim
