#include "apps/sim/table.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace spraynic::sim {
namespace {

using workload::GroupSummary;

// A run has a row for all its flows, and then one for each group if there are several.
struct ResultRow {
  const Result& result;
  const GroupSummary& group;
  const GroupSummary* baseline;
  bool whole_run;
};

std::vector<ResultRow> RowsOf(std::span<const Result> results) {
  std::vector<ResultRow> rows;
  for (const Result& result : results) {
    const auto& [all, groups] = result.summary;
    rows.push_back({result, all, result.baseline ? &result.baseline->all : nullptr, true});
    for (size_t i = 0; groups.size() > 1 && i < groups.size(); ++i) {
      rows.push_back(
          {result, groups[i], result.baseline ? &result.baseline->groups[i] : nullptr, false});
    }
  }
  return rows;
}

std::string TimeCell(Nanos time) {
  return time == kNever ? "never" : absl::StrFormat("%.1f", Microseconds(time));
}

std::string RateCell(std::optional<double> gbps) {
  return gbps ? absl::StrFormat("%.*f", *gbps < 10 ? 2 : 1, *gbps) : "";
}

std::string RunCountCell(const ResultRow& row, uint64_t count) {
  return row.whole_run ? absl::StrCat(count) : "";
}

uint64_t FabricTotal(const Outcome& outcome, bool (*counts)(absl::string_view name)) {
  uint64_t total = 0;
  for (size_t i = 0; i < kFabricCounterNames.size(); ++i) {
    if (counts(kFabricCounterNames[i])) total += outcome.fabric_counters[i];
  }
  return total;
}

std::string SlowdownCell(const ResultRow& row) {
  const std::optional<double> slowdown =
      row.baseline != nullptr ? Slowdown(row.group, *row.baseline) : std::nullopt;
  if (!slowdown) return "";
  // Rounded as a whole number, which has no negative zero.
  return absl::StrFormat("%+.1f%%", std::lround(1000 * (*slowdown - 1)) / 10.0);
}

struct FigureColumn {
  const char* title;
  std::string (*cell)(const ResultRow& row);
  bool always = true;  // Otherwise only if it has something other than 0.
};

constexpr auto kFigureColumns = std::to_array<FigureColumn>({
    {"Flows", [](const ResultRow& row) { return absl::StrCat(row.group.flows); }},
    {"Unfinished", [](const ResultRow& row) { return absl::StrCat(row.group.unfinished()); },
     false},
    {"Median µs", [](const ResultRow& row) { return TimeCell(row.group.median); }},
    {"p99 µs", [](const ResultRow& row) { return TimeCell(row.group.p99); }},
    {"Tail µs", [](const ResultRow& row) { return TimeCell(row.group.tail); }},
    {"Slowdown", SlowdownCell, false},
    {"Flow Gb/s", [](const ResultRow& row) { return RateCell(row.group.flow_gbps); }},
    {"Total Gb/s", [](const ResultRow& row) { return RateCell(row.group.goodput_gbps); }, false},
    {"Bus Gb/s", [](const ResultRow& row) { return RateCell(row.group.bus_gbps); }, false},
    {"Retransmits",
     [](const ResultRow& row) {
       return RunCountCell(row, row.result.outcome[Counter::kTxRetransmits]);
     }},
    {"Trims",
     [](const ResultRow& row) {
       return RunCountCell(row, FabricTotal(row.result.outcome, CountsTrims));
     },
     false},
    {"Drops",
     [](const ResultRow& row) {
       return RunCountCell(row, FabricTotal(row.result.outcome, CountsDrops));
     },
     false},
    {"Pauses", [](const ResultRow& row) { return RunCountCell(row, row.result.outcome.pauses); },
     false},
});

std::string UnfinishedNote(const Result& result) {
  const GroupSummary& all = result.summary.all;
  std::vector<std::string> causes;
  if (all.failed > 0) {
    causes.push_back(absl::StrCat(all.failed, " had no path or ran out of retries"));
  }
  if (const uint64_t others = all.unfinished() - all.failed; others > 0) {
    const char* cause = result.interrupted          ? " were interrupted"
                        : result.outcome.cut_short  ? " were cut short by --time-limit"
                        : result.outcome.deadlocked ? " were stuck"
                                                    : " waited for something that never came";
    causes.push_back(absl::StrCat(others, cause));
  }
  return absl::StrCat(
      result.run.Name(), ": ", all.unfinished(), " of ", all.flows,
      " flows are unfinished: ", absl::StrJoin(causes, ", and "),
      result.outcome.deadlocked ? ". PFC has deadlocked the fabric; try --pfc off" : "");
}

// In characters of UTF-8.
size_t Width(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

ResultTable::ResultTable(std::span<const Result> results) {
  const std::vector<ResultRow> sources = RowsOf(results);
  rows.resize(sources.size());
  const auto add = [&](const char* title, const auto& cell, bool always) {
    const auto telling = [&](const ResultRow& row) {
      return !cell(row).empty() && cell(row) != "0";
    };
    if (!always && std::ranges::none_of(sources, telling)) return;
    titles.emplace_back(title);
    for (size_t i = 0; i < rows.size(); ++i) rows[i].push_back(Printable(cell(sources[i])));
  };

  std::vector<std::string> common;
  for (size_t i = 0; i < results[0].run.labels.size(); ++i) {
    const Label& label = results[0].run.labels[i];
    const auto text = [i](const ResultRow& row) {
      return row.whole_run ? row.result.run.labels[i].text : "";
    };
    if (label.differs) {
      add(label.title, text, true);
    } else {
      common.push_back(absl::StrCat(label.title, " ", Printable(label.text)));
    }
  }
  heading = absl::StrJoin(common, "   ");
  if (sources.size() > results.size()) {
    add("Group", [](const ResultRow& row) { return row.group.name; }, true);
  }
  text_columns = titles.size();
  for (const FigureColumn& column : kFigureColumns) add(column.title, column.cell, column.always);

  for (const Result& result : results) {
    if (result.summary.all.unfinished() > 0) notes.push_back(Printable(UnfinishedNote(result)));
  }
}

std::string ResultTable::Text() const {
  std::vector<std::vector<std::string>> lines = rows;
  lines.insert(lines.begin(), titles);
  std::vector<size_t> widths(titles.size());
  for (const std::vector<std::string>& cells : lines) {
    for (size_t i = 0; i < cells.size(); ++i) widths[i] = std::max(widths[i], Width(cells[i]));
  }
  std::string text = heading.empty() ? "" : heading + "\n\n";
  for (std::vector<std::string>& cells : lines) {
    for (size_t i = 0; i < cells.size(); ++i) {
      cells[i].insert(i < text_columns ? cells[i].size() : 0, widths[i] - Width(cells[i]), ' ');
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(absl::StrJoin(cells, "  ")), "\n");
  }
  return text;
}

std::string Printable(std::string text) {
  std::ranges::replace_if(text, absl::ascii_iscntrl, '?');
  return text;
}

}  // namespace spraynic::sim
