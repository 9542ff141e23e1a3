// Runs each of our figures and its yardstick in turn, many short times, and prints the median of
// the ratios. The speed of a virtual machine changes from second to second; the ratios change less.
#include <fnmatch.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <csignal>
#include <exception>
#include <iostream>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "tests/bench/launch.h"
#include "tests/bench/results.h"

namespace spraynic::bench {
namespace {

constexpr const char* kHelpOnRows = R"(
A row is chosen by its name, by the start of its name up to a `/`, or by a shell pattern:

  target               the figures that spraynic must reach
  grid                 each axis in turn, from one base cell
  target/write/uet     one row
  'grid/*/mrc'         all of the grid that is on MRC
  cross                the axes together; a round takes half an hour, so they run only when chosen
  cross/uet/send/8B    a part of that
  'sim-*'              the simulator; these take minutes, and run only when chosen)";

// A row that is close to its target has more rounds, until it is clear on which side it
// lies.
struct Rounds {
  int least = 5;
  int most = 45;
};

// Ctrl-C lets the run in progress end, so that its namespaces and fabric are removed.
volatile std::sig_atomic_t interrupted = 0;

bool Matches(const std::string& pattern, const Result& result) {
  return fnmatch(pattern.c_str(), result.name().c_str(), FNM_LEADING_DIR) == 0;
}

// With no figures yet. Throws if a pattern matches nothing.
std::vector<Result> Choose(const std::vector<Group>& groups, const Words& patterns) {
  std::vector<Result> chosen;
  for (const Group& group : groups) {
    for (const Row& row : group.rows) {
      const Result result{&group, &row, {}, std::vector<Comparison>(row.yardsticks.size())};
      const auto matches = [&](const std::string& pattern) { return Matches(pattern, result); };
      if (patterns.empty() ? !matches("sim-*") && !matches("cross")
                           : std::ranges::any_of(patterns, matches)) {
        chosen.push_back(result);
      }
    }
  }
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(chosen, [&](const Result& each) { return Matches(pattern, each); })) {
      throw std::runtime_error("no row matches " + pattern + "; --list shows them");
    }
  }
  return chosen;
}

void RunOnce(Result& result, bool verbose) {
  const auto run = [&](const Measure& measure) {
    const double figure = measure.run();
    if (verbose) std::cerr << measure.what << ": " << figure << ' ' << measure.unit.name << '\n';
    return figure;
  };
  const Row& row = *result.row;
  std::set<Placing> seen;
  const auto look = [&] {
    if (!row.yardsticks.empty() && row.yardsticks.front().target) seen.insert(PlacingNow());
  };
  look();
  result.ours.push_back(run(row.ours));
  look();
  for (size_t i = 0; i < row.yardsticks.size(); ++i) {
    auto& [theirs, ratios, placings] = result.comparisons[i];
    theirs.push_back(run(row.yardsticks[i].measure));
    ratios.push_back(result.ours.back() / theirs.back());
    look();
    placings.push_back(seen.size() == 1 ? *seen.begin() : Placing::kMixed);
  }
}

// The sign test, at two standard deviations: whether so many rounds could have fallen on each side
// of a target by chance.
bool IsInDoubt(const Result& result) {
  const Row& row = *result.row;
  const auto is_close = [&](const Figures& figures, std::optional<double> target) {
    const int count = figures.size();
    return target && std::abs(2 * CountReaching(*target, row.ours.unit, figures) - count) <
                         2 * std::sqrt(count);
  };
  for (size_t i = 0; i < row.yardsticks.size(); ++i) {
    if (is_close(result.comparisons[i].ratios, row.yardsticks[i].target)) return true;
  }
  return is_close(result.ours, row.target);
}

// The rows take turns, so that neighbours see the machine in the same states.
void RunGroup(std::span<Result> results, Rounds rounds, bool verbose) {
  for (int round = 0; round < rounds.most; ++round) {
    for (Result& result : results) {
      if (round >= rounds.least && !IsInDoubt(result)) continue;
      try {
        if (!result.failed && !interrupted) RunOnce(result, verbose);
      } catch (const std::exception& error) {
        std::cerr << result.name() << " was not measured: " << error.what() << '\n';
        result.failed = true;
      }
    }
  }
  for (const Result& result : results) {
    if (result.tried()) PrintResult(result);
  }
}

int Main(int argc, char** argv) {
  CLI::App app("Measures spraynic beside its yardsticks. Needs two idle cores.", "scripts/bench");
  Words patterns;
  Rounds rounds;
  std::string plots;
  bool list = false, verbose = false;
  app.add_option("rows", patterns,
                 "Which rows to measure; by default all but cross and the simulator's");
  app.add_option_function<int>(
         "--rounds", [&](int count) { rounds = {count, count}; },
         "Runs of each side of each row; by default 5, and up to 45 close to a target")
      ->check(CLI::Range(1, 1000));
  app.add_option("--plots", plots, "Draw grid/size, grid/loss and grid/qps into this directory");
  app.add_flag("--list", list, "Name the rows, and measure nothing");
  app.add_flag("--verbose", verbose, "Print every command and every run's figure");
  app.footer(kHelpOnRows);
  CLI11_PARSE(app, argc, argv);

  std::vector<Group> groups;
  for (const auto& part :
       {TargetGroups(), GridGroups(), CrossGroups(), OtherGroups(), SimulatorGroups()}) {
    groups.insert(groups.end(), part.begin(), part.end());
  }
  std::vector<Result> results = Choose(groups, list && patterns.empty() ? Words{"*"} : patterns);
  if (list) {
    for (const Result& each : results)
      std::cout << each.name() << '\t' << each.row->ours.what << '\n';
    return 0;
  }
  if (verbose) ShowCommands();
  if (!plots.empty()) std::filesystem::create_directories(plots);

  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { interrupted = 1; });
  PrintHeading();
  for (auto first = results.begin(); first != results.end();) {
    const auto end = std::find_if(first, results.end(),
                                  [&](const Result& each) { return each.group != first->group; });
    RunGroup({first, end}, rounds, verbose);
    first = end;
  }
  std::erase_if(results, [](const Result& each) { return !each.tried(); });
  PrintSummary(results);
  if (!plots.empty()) WritePlots(results, plots);
  return interrupted || std::ranges::any_of(results, &Result::failed) ? 1 : 0;
}

}  // namespace
}  // namespace spraynic::bench

int main(int argc, char** argv) {
  try {
    return spraynic::bench::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "scripts/bench: " << error.what() << '\n';
    return 2;
  }
}
