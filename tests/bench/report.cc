// The table and the summary.
#include <cstdlib>
#include <iostream>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tests/bench/results.h"

namespace spraynic::bench {
namespace {

// Lines of the summary, by a score for which less is worse.
using Ranking = std::multimap<double, std::string>;

constexpr double kCliff = 0.5;

std::string Rounded(double figure) {
  return figure >= 100 ? absl::StrFormat("%.0f", figure) : absl::StrFormat("%.3g", figure);
}

std::string WithUnit(double figure, Unit unit) {
  return Rounded(figure) + " " + std::string(unit.name);
}

std::string Bound(Unit unit, const std::string& target) {
  return (unit.is_cost ? "at most " : "at least ") + target;
}

std::string Verdict(Unit unit, const Figures& figures, double target) {
  return absl::StrFormat(": %s, with %d of %d rounds reaching it",
                         Advantage(unit, Median(figures), target) >= 1 ? "met" : "**missed**",
                         CountReaching(target, unit, figures), figures.size());
}

std::string ByPlacing(const Comparison& comparison) {
  std::string text;
  for (const auto& [placing, name] : {std::pair{Placing::kNear, "near"}, {Placing::kFar, "far"}}) {
    Figures ratios;
    for (size_t i = 0; i < comparison.ratios.size(); ++i) {
      if (comparison.placings[i] == placing) ratios.push_back(comparison.ratios[i]);
    }
    if (ratios.empty()) continue;
    absl::StrAppend(&text, "; ", Rounded(Median(ratios)), " in ", ratios.size(), " on ", name,
                    " cores");
  }
  return text;
}

void PrintRanking(const char* title, const Ranking& ranking, size_t most = SIZE_MAX) {
  if (ranking.empty()) return;
  std::cout << '\n' << title << "\n\n";
  for (const auto& [score, line] : ranking) {
    if (most-- == 0) break;
    std::cout << absl::StrFormat("- %s  %s\n", Rounded(score), line);
  }
}

void RankRatios(const Result& result, Ranking& missed, Ranking& ratios) {
  const Row& row = *result.row;
  const Unit unit = row.ours.unit;
  const double ours = Median(result.ours);
  const std::string start = absl::StrCat("`", result.name(), "`: ", WithUnit(ours, unit));
  if (row.target && Advantage(unit, ours, *row.target) < 1) {
    missed.emplace(Advantage(unit, ours, *row.target), start);
  }
  for (size_t i = 0; i < row.yardsticks.size(); ++i) {
    const auto& [measure, target] = row.yardsticks[i];
    const double ratio = Median(result.comparisons[i].ratios);
    const std::string line =
        absl::StrCat(start, " against ", WithUnit(Median(result.comparisons[i].theirs), unit), " (",
                     measure.what, ")");
    ratios.emplace(Advantage(unit, ratio, 1), line);
    if (target && Advantage(unit, ratio, *target) < 1) {
      missed.emplace(Advantage(unit, ratio, *target), line);
    }
  }
}

// The speed of `cell` over that of a neighbour, whose messages are `growth` times shorter. Small
// messages move few bytes, and large ones are few, so it is the better of the shares in each.
double ShareOf(const Result& cell, const Result& neighbour, double growth) {
  const Unit unit = cell.row->ours.unit;
  const double share = Advantage(unit, Median(cell.ours), Median(neighbour.ours));
  return std::max(share, unit.is_cost ? share * growth : share / growth);
}

void RankCliff(const Result& cell, const Result& neighbour, Ranking& cliffs) {
  const bool by_size = cell.group->axis == Axis::kSizes;
  const double share =
      ShareOf(cell, neighbour, by_size ? cell.row->position / neighbour.row->position : 1);
  if (share >= kCliff) return;
  const Unit unit = cell.row->ours.unit;
  cliffs.emplace(share, absl::StrCat("`", cell.name(), "`: ", WithUnit(Median(cell.ours), unit),
                                     " against ", WithUnit(Median(neighbour.ours), unit), " at `",
                                     neighbour.row->name, "`"));
}

// The cross product has too many neighbours to list.
void PrintSteps(const std::vector<Result>& results) {
  std::map<std::string, const Result*> measured;
  for (const Result& each : results) {
    if (!each.failed) measured[each.name()] = &each;
  }
  std::map<std::string, Ranking> steps;
  std::map<std::string, int> rises;  // Cliffs that face the other way.
  for (const auto& [name, cell] : measured) {
    for (const Step& step : cell->row->steps) {
      if (const auto from = measured.find(step.from); from != measured.end()) {
        steps[step.what].emplace(ShareOf(*cell, *from->second, step.growth), name);
        rises[step.what] += ShareOf(*from->second, *cell, 1 / step.growth) < kCliff ? 1 : 0;
      }
    }
  }
  if (steps.empty()) return;
  std::cout
      << "\n| Step | Pairs | Median share of the speed | Over double | Under half | Least | At "
         "|\n|---|---|---|---|---|---|---|\n";
  for (const auto& [what, shares] : steps) {
    std::cout << absl::StrFormat("| %s | %d | %s | %d | %d | %s | `%s` |\n", what, shares.size(),
                                 Rounded(std::next(shares.begin(), std::ssize(shares) / 2)->first),
                                 rises[what],
                                 std::distance(shares.begin(), shares.lower_bound(kCliff)),
                                 Rounded(shares.begin()->first), shares.begin()->second);
  }
}

}  // namespace

void PrintHeading() {
  std::cout
      << "| Row | What | Ours | Yardstick | Its figure | Median ratio | Middle half | Target |\n"
         "|---|---|---|---|---|---|---|---|\n";
}

void PrintResult(const Result& result) {
  const Row& row = *result.row;
  const Unit unit = row.ours.unit;
  const std::string start =
      absl::StrFormat("| `%s` | %s | %s |", result.name(), row.ours.what,
                      result.failed ? "**failed**" : WithUnit(Median(result.ours), unit));
  if (result.failed || row.yardsticks.empty()) {
    std::cout << start << " | | | | ";
    if (!result.failed && row.target) {
      std::cout << Bound(unit, WithUnit(*row.target, unit))
                << Verdict(unit, result.ours, *row.target) << ' ';
    }
    std::cout << "|\n" << std::flush;
    return;
  }
  for (size_t i = 0; i < row.yardsticks.size(); ++i) {
    const auto& [measure, target] = row.yardsticks[i];
    const auto& [theirs, ratios, placings] = result.comparisons[i];
    std::cout << absl::StrFormat("%s %s | %s | %s | %s to %s | ", start, measure.what,
                                 WithUnit(Median(theirs), unit), Rounded(Median(ratios)),
                                 Rounded(Quantile(ratios, 0.25)), Rounded(Quantile(ratios, 0.75)));
    if (target) {
      std::cout << Bound(unit, Rounded(*target)) << Verdict(unit, ratios, *target)
                << ByPlacing(result.comparisons[i]) << ' ';
    }
    std::cout << "|\n" << std::flush;
  }
}

void PrintSummary(const std::vector<Result>& results) {
  Ranking missed, ratios, cliffs;
  std::string failures;
  const Result* previous = nullptr;
  for (const Result& result : results) {
    if (result.failed) {
      absl::StrAppend(&failures, "- `", result.name(), "`\n");
      continue;
    }
    RankRatios(result, missed, ratios);
    if (previous != nullptr && previous->group == result.group &&
        result.group->axis != Axis::kNone && previous->row + 1 == result.row) {
      RankCliff(result, *previous, cliffs);
      RankCliff(*previous, result, cliffs);
    }
    previous = &result;
  }
  if (!failures.empty()) std::cout << "\nNot measured, because a run failed:\n\n" << failures;
  PrintRanking("Missed targets, with the share of each that was reached:", missed);
  PrintRanking("The worst ratios, as our speed over the yardstick's:", ratios, 25);
  PrintRanking("Cliffs, as a cell's speed over its neighbour's:", cliffs);
  PrintSteps(results);
}

}  // namespace spraynic::bench
