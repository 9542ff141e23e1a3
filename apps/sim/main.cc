// The simulator. `spraynic sim` runs this with its arguments untouched.
#include <cerrno>
#include <exception>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <new>
#include <utility>

#include "apps/common/interrupt.h"
#include "apps/sim/chart_data.h"
#include "apps/sim/flow_file.h"
#include "apps/sim/json.h"
#include "apps/sim/options.h"
#include "apps/sim/plan.h"
#include "apps/sim/progress_bar.h"
#include "apps/sim/table.h"
#include "lib/base/status.h"
#include "lib/sim/simulation.h"

namespace spraynic::sim {
namespace {

namespace fs = std::filesystem;

enum ExitStatus : uint8_t { kSuccess, kError, kUnfinished };

void Complain(absl::string_view message) {
  std::cerr << "spraynic sim: " << Printable(std::string(message)) << '\n';
}

absl::Status Written(std::ostream& stream, const std::string& name) {
  return stream.flush() ? absl::OkStatus() : absl::ErrnoToStatus(errno, "cannot write to " + name);
}

// Leaves the file as it was.
absl::Status CheckWritable(const std::string& path) {
  std::error_code ignored;
  const fs::file_status before = fs::symlink_status(path, ignored);
  if (fs::is_fifo(before)) return absl::OkStatus();  // Its reader would take a close for the end.
  std::ofstream file(path, std::ios::app);
  RETURN_IF_ERROR(Written(file, path));
  if (!fs::exists(before)) fs::remove(path, ignored);
  return absl::OkStatus();
}

absl::Status CheckOutputs(const Options& options) {
  if (options.report_file) RETURN_IF_ERROR(CheckWritable(*options.report_file));
  if (options.flow_file) RETURN_IF_ERROR(CheckWritable(*options.flow_file));
  if (options.report_file && options.flow_file &&
      fs::absolute(*options.report_file).lexically_normal() ==
          fs::absolute(*options.flow_file).lexically_normal()) {
    return absl::InvalidArgumentError("--report and --flows name the same file");
  }
  return absl::OkStatus();
}

// After Ctrl-C, a run does not start, and all its flows are unfinished.
absl::StatusOr<Outcome> Perform(std::span<const PlannedRun> runs, size_t index) {
  const PlannedRun& run = runs[index];
  if (interrupted != 0) {
    Outcome outcome{.cut_short = true};
    outcome.flows.resize(run.workload->flows.size());
    return outcome;
  }
  ProgressBar bar(index, runs.size());
  return Simulate(run.scenario, *run.workload, [&bar](const Progress& progress) {
    bar.Show(progress);
    return interrupted == 0;
  });
}

// Keeps of each run only what is printed at the end.
struct Findings {
  void Add(const PlannedRun& run, Outcome outcome) {
    if (run.scenario.detailed) charts.emplace_back(run, outcome);
    const auto flows = std::exchange(outcome.flows, {});
    outcome.details.reset();
    results.push_back(
        {.run = run,
         .outcome = std::move(outcome),
         .summary = workload::Summarize(*run.workload, flows),
         .interrupted = interrupted != 0,
         .baseline = run.follows_baseline ? std::optional(results.back().summary) : std::nullopt});
  }

  std::vector<Result> results;
  std::vector<ChartData> charts;
};

absl::StatusOr<ExitStatus> Main(const std::vector<std::string>& arguments) {
  ASSIGN_OR_RETURN(const std::optional<Options> options, ParseCommandLine(arguments));
  if (!options) return kSuccess;
  RETURN_IF_ERROR(CheckOutputs(*options));
  ASSIGN_OR_RETURN(const std::vector<PlannedRun> runs, PlanRuns(*options));

  CatchInterrupts();
  Findings findings;
  std::ofstream flow_file;
  if (options->flow_file) flow_file.open(*options->flow_file);
  absl::Status output;  // One that fails does not cost the others.
  for (size_t index = 0; index < runs.size(); ++index) {
    ASSIGN_OR_RETURN(Outcome outcome, Perform(runs, index));
    if (options->flow_file) {
      WriteFlows(index, *runs[index].workload, outcome, flow_file);
      output.Update(Written(flow_file, *options->flow_file));
    }
    findings.Add(runs[index], std::move(outcome));
  }

  if (options->report_file) {
    std::ofstream page(*options->report_file);
    page << ReportPage(CommandText(arguments), findings.results, findings.charts);
    output.Update(Written(page, *options->report_file));
  }
  const ResultTable table(findings.results);
  std::cout << (options->json ? ResultsJson(findings.results) : table.Text());
  output.Update(Written(std::cout, "standard output"));
  for (const std::string& note : table.notes) Complain(note);
  RETURN_IF_ERROR(output);
  return table.notes.empty() ? kSuccess : kUnfinished;
}

}  // namespace
}  // namespace spraynic::sim

int main(int argc, char** argv) {
  namespace sim = spraynic::sim;
  try {
    const absl::StatusOr<sim::ExitStatus> status = sim::Main({argv + 1, argv + argc});
    if (status.ok()) return *status;
    sim::Complain(status.status().message());
  } catch (const std::bad_alloc&) {
    sim::Complain("out of memory; use fewer hosts, flows or QPs");
  } catch (const std::exception& error) {
    sim::Complain(error.what());
  }
  return sim::kError;
}
