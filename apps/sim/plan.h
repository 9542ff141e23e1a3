// The runs that a command asks for, and what came of each.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "apps/sim/faults.h"
#include "apps/sim/options.h"
#include "apps/sim/settings.h"
#include "lib/fabric/cabling.h"
#include "lib/sim/outcome.h"
#include "lib/sim/scenario.h"
#include "lib/workload/summary.h"
#include "lib/workload/workload.h"

namespace spraynic::sim {

// One of the things in which runs can differ.
struct Label {
  const char* title;
  std::string text;
  bool differs = false;
};

struct PlannedRun {
  // The labels in which it differs from other runs, or else its transport.
  std::string Name() const;

  std::string topology;  // With every key.
  std::string traffic;
  TransportSpec transport;    // With the settings of all runs too.
  std::vector<Label> labels;  // Every run has the same titles.
  std::vector<Fault> faults;
  bool follows_baseline = false;  // The run before is the same without the faults.

  Scenario scenario;
  std::shared_ptr<const Cabling> cabling;
  std::shared_ptr<const workload::Workload> workload;
};

// Refuses all that Simulate would, so that no mistake comes to light after a long run.
absl::StatusOr<std::vector<PlannedRun>> PlanRuns(const Options& options);

struct Result {
  const PlannedRun& run;
  Outcome outcome;  // Without its flows and details, which are large.
  workload::RunSummary summary;
  bool interrupted = false;
  std::optional<workload::RunSummary> baseline;
};

// How many times later the last flow finished. Nothing unless both finished.
std::optional<double> Slowdown(const workload::GroupSummary& group,
                               const workload::GroupSummary& baseline);

inline double Microseconds(Nanos time) { return static_cast<double>(time) / kMicrosecond; }

}  // namespace spraynic::sim
