// What the runs gave, and how it is shown.
#pragma once

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include "tests/bench/placing.h"
#include "tests/bench/row.h"

namespace spraynic::bench {

using Figures = std::vector<double>;

inline double Quantile(Figures figures, double share) {
  std::ranges::sort(figures);
  // Halves round to even, so that the quartiles of three are the outer two.
  return figures[std::lrint(share * static_cast<double>(figures.size() - 1))];
}

inline double Median(const Figures& figures) { return Quantile(figures, 0.5); }

struct Comparison {
  Figures theirs;
  Figures ratios;  // Each of our runs, divided by the run of theirs in the same round.
  std::vector<Placing> placings;  // Of each of those pairs, if there is a target.
};

// How many times better `figure` is than `other`.
inline double Advantage(Unit unit, double figure, double other) {
  return unit.is_cost ? other / figure : figure / other;
}

inline int CountReaching(double target, Unit unit, const Figures& figures) {
  return std::ranges::count_if(figures,
                               [&](double each) { return Advantage(unit, each, target) >= 1; });
}

struct Result {
  const Group* group;
  const Row* row;
  Figures ours;
  std::vector<Comparison> comparisons;  // One for each yardstick.
  bool failed = false;

  std::string name() const { return group->name + "/" + row->name; }
  bool tried() const { return failed || !ours.empty(); }
};

// Markdown, on standard output.
void PrintHeading();
void PrintResult(const Result& result);
// Failures, missed targets, ratios and cliffs, each with the worst first.
void PrintSummary(const std::vector<Result>& results);

// An SVG file for each plot that has results. Throws std::runtime_error if gnuplot fails.
void WritePlots(const std::vector<Result>& results, const std::filesystem::path& directory);

}  // namespace spraynic::bench
