#include "apps/sim/plan.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "apps/common/workload_hosts.h"
#include "lib/base/status.h"
#include "lib/fabric/settings.h"
#include "lib/fabric/settings_file.h"
#include "lib/fabric/topology.h"
#include "lib/sim/simulation.h"
#include "lib/workload/traffic_spec.h"

namespace spraynic::sim {
namespace {

constexpr size_t kMaxRuns = 64;

std::string Trimmed(const std::string& text) {
  return std::string(absl::StripAsciiWhitespace(text));
}

// Says which option was at fault.
template <typename T>
absl::StatusOr<T> InOption(const char* flag, const std::string& value, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return Located(absl::StrCat(flag, " ", value), result.status());
}

// Plans the runs on one topology.
class TopologyPlanner {
 public:
  TopologyPlanner(const Options& options, std::string text, const FabricConfig& fabric)
      : options_(options),
        text_(std::move(text)),
        fabric_(fabric),
        topology_(std::make_shared<const Topology>(fabric)) {}

  absl::Status AddRuns(const std::vector<Fault>& faults, std::vector<PlannedRun>& runs) {
    const absl::StatusOr<std::vector<Change>> changes = ScheduleFaults(faults, *topology_);
    RETURN_IF_ERROR(OnThisTopology(changes.status()));
    for (const std::string& traffic : options_.traffics) {
      for (const std::string& transport : options_.transports) {
        ASSIGN_OR_RETURN(PlannedRun run, FaultlessRun(traffic, transport));
        if (options_.baseline) {
          runs.emplace_back(run).labels.push_back({"Faults", "no faults"});
          run.labels.push_back({"Faults", faults.empty() ? "no faults" : "with faults"});
          run.follows_baseline = true;
        }
        run.faults = faults;
        run.scenario.changes = *changes;
        RETURN_IF_ERROR(OnThisTopology(Check(run.scenario, *run.workload)));
        runs.push_back(std::move(run));
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status OnThisTopology(const absl::Status& status) const {
    return Located(options_.topologies.size() > 1 ? "on " + text_ : "", status);
  }

  absl::StatusOr<PlannedRun> FaultlessRun(const std::string& traffic,
                                          const std::string& transport) {
    PlannedRun run{.topology = ToString(fabric_.topology),
                   .traffic = Trimmed(traffic),
                   .labels = {{"Topology", text_},
                              {"Traffic", Trimmed(traffic)},
                              {"Transport", Trimmed(transport)}},
                   .cabling = topology_};
    ASSIGN_OR_RETURN(run.transport,
                     InOption("--transport", transport, ParseTransportSpec(transport)));
    run.transport.settings.insert(options_.settings.begin(), options_.settings.end());
    ASSIGN_OR_RETURN(run.scenario, MakeScenario(fabric_, run.transport));
    run.scenario.detailed = options_.report_file.has_value();
    ASSIGN_OR_RETURN(run.workload, WorkloadOf(traffic, run.scenario.seed));
    return run;
  }

  absl::StatusOr<std::shared_ptr<const workload::Workload>> WorkloadOf(const std::string& traffic,
                                                                       uint64_t seed) {
    std::shared_ptr<const workload::Workload>& shared = workloads_[{traffic, seed}];
    if (shared != nullptr) return shared;
    absl::StatusOr<workload::Workload> parsed = InOption(
        "--traffic", traffic, workload::ParseTraffic(traffic, WorkloadHosts(*topology_), seed));
    RETURN_IF_ERROR(OnThisTopology(parsed.status()));
    return shared = std::make_shared<const workload::Workload>(*std::move(parsed));
  }

  const Options& options_;
  const std::string text_;
  const FabricConfig fabric_;
  const std::shared_ptr<const Topology> topology_;
  std::map<std::pair<std::string, uint64_t>, std::shared_ptr<const workload::Workload>> workloads_;
};

void MarkDifferences(std::vector<PlannedRun>& runs) {
  for (size_t i = 0; i < runs[0].labels.size(); ++i) {
    const bool differs = std::ranges::any_of(
        runs, [&](const PlannedRun& run) { return run.labels[i].text != runs[0].labels[i].text; });
    for (PlannedRun& run : runs) run.labels[i].differs = differs;
  }
}

}  // namespace

std::string PlannedRun::Name() const {
  std::vector<std::string> texts;
  for (const Label& label : labels) {
    if (label.differs) texts.push_back(label.text);
  }
  return texts.empty() ? transport.name : absl::StrJoin(texts, " · ");
}

absl::StatusOr<std::vector<PlannedRun>> PlanRuns(const Options& options) {
  const size_t count = options.topologies.size() * options.traffics.size() *
                       options.transports.size() * (options.baseline ? 2 : 1);
  if (count > kMaxRuns) {
    return absl::InvalidArgumentError(
        absl::StrCat("that makes ", count, " runs, and one command has at most ", kMaxRuns));
  }
  ASSIGN_OR_RETURN(const std::vector<Fault> faults,
                   ReadFaults(options.faults, options.fault_files, options.topologies.size()));
  if (options.baseline && faults.empty()) {
    return absl::InvalidArgumentError("--baseline compares with faults; add --fault");
  }
  std::vector<PlannedRun> runs;
  for (size_t place = 0; place < options.topologies.size(); ++place) {
    const std::string text = Trimmed(options.topologies[place]);
    ASSIGN_OR_RETURN(const FabricConfig fabric,
                     InOption("--topology", text, ParseFabricSpec(text)));
    std::vector<Fault> own;
    std::ranges::copy_if(faults, std::back_inserter(own), [place](const Fault& fault) {
      return fault.topology.value_or(place) == place;
    });
    RETURN_IF_ERROR(TopologyPlanner(options, text, fabric).AddRuns(own, runs));
  }
  MarkDifferences(runs);
  return runs;
}

std::optional<double> Slowdown(const workload::GroupSummary& group,
                               const workload::GroupSummary& baseline) {
  if (group.tail == kNever || baseline.tail == kNever) return std::nullopt;
  return static_cast<double>(group.tail) / static_cast<double>(baseline.tail);
}

}  // namespace spraynic::sim
