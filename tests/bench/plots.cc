// The plots, which gnuplot draws.
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/bench/launch.h"
#include "tests/bench/results.h"

namespace spraynic::bench {
namespace {

struct Chart {
  Plot plot;
  const char* file;
  const char* settings;
};

constexpr std::array kCharts = {
    Chart{Plot::kSize, "bandwidth-by-size.svg", R"(
set title 'Writes on the local fabric'
set xlabel 'Message size'; set ylabel 'Gb/s'
set logscale x 2; set xrange [4:2.**31]
set xtics ('8 B' 8, '64 B' 64, '512 B' 512, '4 KiB' 2**12, '64 KiB' 2**16, '1 MiB' 2**20, \
           '32 MiB' 2**25, '1 GiB' 2**30))"},
    Chart{Plot::kLoss, "goodput-by-loss.svg", R"(
set title '1 MiB writes on a lossy local fabric'
set xlabel 'Packets lost (%)'; set ylabel 'Goodput (Gb/s)'
set xrange [-0.2:10.2]; set xtics 1)"},
    Chart{Plot::kQps, "rate-by-qps.svg", R"(
set title '8-byte writes on the local fabric'
set xlabel 'Busy QPs'; set ylabel 'Million messages per second'
set logscale x 10; set xrange [0.8:12500])"},
};

// The background is opaque so that a dark page does not hide the text. The colours are Okabe and
// Ito's, which stay distinct with colour blindness.
constexpr const char* kChartStyle = R"(
set terminal svg size 720,420 dynamic noenhanced font 'sans-serif,13' background 'white'
set border 3 linecolor '#666666'; set tics nomirror out; unset mxtics
set grid ytics linetype 1 linecolor '#e4e4e4'
set key outside right top Left reverse samplen 2 spacing 1.4; set yrange [0:*]
set linetype 1 linecolor '#0072b2' linewidth 2 pointtype 7 pointsize 0.6
set linetype 2 linecolor '#d55e00' linewidth 2 pointtype 5 pointsize 0.6
set linetype 3 linecolor '#009e73' linewidth 2 pointtype 9 pointsize 0.7
)";

// A line through the medians of each group. Empty if the chart has no results.
std::string LinesOf(const std::vector<Result>& results, Plot plot) {
  Words lines;
  std::string points;
  const Group* group = nullptr;
  for (const Result& result : results) {
    if (result.failed || result.group->plot != plot) continue;
    if (result.group != group) {
      if (group != nullptr) points += "e\n";
      group = result.group;
      lines.push_back(absl::StrCat("'-' with linespoints title '", group->legend, "'"));
    }
    absl::StrAppend(&points, result.row->position, " ", Median(result.ours), "\n");
  }
  return lines.empty() ? ""
                       : absl::StrCat("\nplot ", absl::StrJoin(lines, ", "), "\n", points, "e\n");
}

}  // namespace

void WritePlots(const std::vector<Result>& results, const std::filesystem::path& directory) {
  for (const Chart& chart : kCharts) {
    const std::string lines = LinesOf(results, chart.plot);
    if (lines.empty()) continue;
    Run({.argv = {"env", "-C", directory, "gnuplot", "--default-settings"},
         .input =
             absl::StrCat(kChartStyle, "set output '", chart.file, "'", chart.settings, lines)});
  }
}

}  // namespace spraynic::bench
