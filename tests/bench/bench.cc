// Runs each of our figures and its yardstick in turn, many short times, and prints the median of
// the ratios. The speed of a virtual machine changes from second to second; the ratios change less.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <exception>
#include <functional>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "tests/bench/measures.h"

namespace spraynic::bench {
namespace {

using Measure = std::function<double()>;

struct Comparison {
  std::string name;
  std::string what;
  std::string yardstick;
  std::string unit;
  Measure ours;
  Measure theirs;
};

Measure Gbps(const Perftest& run) {
  return [run] { return PerftestGbps(run); };
}

std::vector<Comparison> Comparisons() {
  const Measure local = Gbps({});
  return {
      {"tcp", "ib_write_bw, 1 MiB, local fabric", "kernel TCP on veth", "Gb/s", local,
       KernelTcpGbps},
      {"ceiling", "ib_write_bw, 1 MiB, local fabric", "ring ceiling", "Gb/s", local,
       RingCeilingGbps},
      {"memif", "ib_write_bw, 1 MiB, memif", "bare memif", "Gb/s", Gbps({.wire = Wire::kMemif}),
       BareMemifGbps},
      {"loss1", "ib_write_bw, 1 MiB, 1% loss", "no loss", "Gb/s", Gbps({.loss = 0.01}), local},
      {"loss5", "ib_write_bw, 1 MiB, 5% loss", "no loss", "Gb/s", Gbps({.loss = 0.05}), local},
      {"rate", "ib_write_bw, 8 bytes", "UCX tag_bw over TCP", "M/s",
       [] { return PerftestMillionsPerSecond({.size = 8, .iterations = 2'000'000}); },
       [] { return UcxMillionsPerSecond("tag_bw"); }},
      {"write-lat", "ib_write_lat, 8 bytes", "UCX ucp_put_lat over TCP", "µs",
       [] {
         return PerftestMicroseconds({.program = "ib_write_lat", .size = 8, .iterations = 20'000});
       },
       [] { return UcxMicroseconds("ucp_put_lat"); }},
      {"veth", "ib_write_bw, 1 MiB, af_packet on veth", "kernel TCP on veth", "Gb/s",
       Gbps({.iterations = 500, .wire = Wire::kVeth}), KernelTcpGbps},
  };
}

double Quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(share * static_cast<double>(values.size() - 1) + 0.5)];
}

void Compare(const Comparison& comparison, int rounds, bool verbose) {
  std::vector<double> ours, theirs, ratios;
  for (int round = 0; round < rounds; ++round) {
    ours.push_back(comparison.ours());
    theirs.push_back(comparison.theirs());
    ratios.push_back(ours.back() / theirs.back());
    if (verbose) std::cerr << comparison.name << ' ' << ours.back() << ' ' << theirs.back() << '\n';
  }
  std::cout << absl::StrFormat("| %s | %.3g %s | %s | %.3g %s | %.2f | %.2f to %.2f |",
                               comparison.what, Quantile(ours, 0.5), comparison.unit,
                               comparison.yardstick, Quantile(theirs, 0.5), comparison.unit,
                               Quantile(ratios, 0.5), Quantile(ratios, 0.25),
                               Quantile(ratios, 0.75))
            << std::endl;  // NOLINT(performance-avoid-endl): a row takes many seconds.
}

int Main(int argc, char** argv) {
  const std::vector<Comparison> comparisons = Comparisons();
  std::vector<std::string> names;
  names.reserve(comparisons.size());
  for (const Comparison& comparison : comparisons) names.push_back(comparison.name);

  CLI::App app("Measures spraynic beside its yardsticks. Needs two idle cores.", "scripts/bench");
  std::vector<std::string> chosen = names;
  int rounds = 15;
  bool verbose = false;
  app.add_option("rows", chosen, "Which rows to measure; all by default")
      ->check(CLI::IsMember(names));
  app.add_option("--rounds", rounds, "Runs of each side of each row")->check(CLI::Range(1, 1000));
  app.add_flag("--verbose", verbose, "Print every run");
  CLI11_PARSE(app, argc, argv);

  std::cout << "| What | Ours | Yardstick | Its figure | Median ratio | Middle half |\n"
               "|---|---|---|---|---|---|\n";
  int status = 0;
  for (const Comparison& comparison : comparisons) {
    if (std::ranges::find(chosen, comparison.name) == chosen.end()) continue;
    try {
      Compare(comparison, rounds, verbose);
    } catch (const std::exception& error) {
      std::cerr << comparison.name << " was not measured: " << error.what() << '\n';
      status = 1;
    }
  }
  return status;
}

}  // namespace
}  // namespace spraynic::bench

// NOLINTNEXTLINE(bugprone-exception-escape): only a fault in this program throws that far.
int main(int argc, char** argv) { return spraynic::bench::Main(argc, argv); }
