// Runs each of our figures and its yardstick in turn, many short times, and prints the median of
// the ratios. The speed of a virtual machine changes from second to second; the ratios change less.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <exception>
#include <functional>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "tests/bench/measures.h"
#include "tests/bench/simulators.h"

namespace spraynic::bench {
namespace {

using Measure = std::function<double()>;

struct Yardstick {
  std::string name;
  Measure measure;
};

// One row is printed for each yardstick, or just one if there is none.
struct Comparison {
  std::string name;
  std::string what;
  std::string unit;
  Measure ours;
  std::vector<Yardstick> yardsticks;
};

Measure Gbps(const Perftest& run) {
  return [run] { return PerftestGbps(run); };
}

Measure Latency(const char* program, const char* transport) {
  return [=] { return PerftestMicroseconds({program, transport, 8, 20'000}); };
}

Comparison OnKernelWire(const char* name, const std::string& wire, const Perftest& run) {
  return {name,
          "MRC, 1 MiB, on " + wire,
          "Gb/s",
          Gbps(run),
          {{"testpmd, the same frames", [run] { return TestpmdGbps(run); }},
           {"kernel TCP (cubic) on veth", [run] { return KernelTcpGbps("cubic", run.wire); }}}};
}

// In millions of transfers a second or Gb/s, so that a greater ratio is better.
Comparison FabricPingPong(const char* name, const std::string& what, uint32_t size) {
  const bool small = size < 1024;
  const auto on = [=](const char* provider, uint32_t iterations) -> Measure {
    return [=] {
      return (small ? 1 : size * 8e-3) / FabricPingPongMicroseconds(provider, size, iterations);
    };
  };
  return {name,
          "fi_pingpong, " + what,
          small ? "M/s" : "Gb/s",
          on("spraynic", small ? 100'000 : 2000),
          {{"`tcp;ofi_rxm`", on("tcp;ofi_rxm", small ? 20'000 : 500)},
           {"`udp;ofi_rxd`", on("udp;ofi_rxd", small ? 20'000 : 50)}}};
}

// A run's time and memory, as two rows. The second takes the runs that the first has made.
std::pair<Measure, Measure> TimeAndMemory(const std::function<SimulationCost()>& run) {
  const auto peaks = std::make_shared<std::vector<double>>();
  const Measure time = [=] {
    const SimulationCost cost = run();
    peaks->push_back(cost.megabytes);
    return cost.seconds;
  };
  return {time, [=] {
            if (peaks->empty()) time();
            const double peak = peaks->back();
            peaks->pop_back();
            return peak;
          }};
}

std::vector<Comparison> SimulatorComparisons() {
  std::vector<Comparison> rows;
  for (const uint32_t k : {16, 32}) {
    const std::string name = absl::StrFormat("sim-%d", k * k * k / 4);
    const std::string what = absl::StrFormat("sim, a permutation on fat-tree:k=%d", k);
    const auto ours = TimeAndMemory([k] { return OurPermutation(k); });
    const auto theirs = TimeAndMemory([k] { return HtsimPermutation(k); });
    rows.push_back({name, what, "s", ours.first, {{"htsim", theirs.first}}});
    rows.push_back({name, what, "MB", ours.second, {{"htsim", theirs.second}}});
  }
  const auto full = TimeAndMemory(
      [] { return OurSimulation("multiplane:planes=8,radix=512", "permutation:size=64KiB"); });
  rows.push_back({"sim-full", "sim, 64 KiB from each of 131,072 NICs", "s", full.first, {}});
  rows.push_back({"sim-full", "sim, 64 KiB from each of 131,072 NICs", "MB", full.second, {}});

  const auto per_frame = [](const char* topology, const char* traffic) -> Measure {
    return [=] {
      const SimulationCost cost = OurSimulation(topology, traffic);
      return 1e6 * cost.seconds / cost.frames;
    };
  };
  rows.push_back({"sim-growth",
                  "sim, time for each frame with 9,826 hosts",
                  "µs",
                  per_frame("fat-tree:k=34", "permutation:size=2MB"),
                  {{"1,024 hosts", per_frame("fat-tree:k=16", "permutation:size=2MB")}}});
  rows.push_back(
      {"sim-growth",
       "sim, time for each frame with 131,072 NICs",
       "µs",
       per_frame("multiplane:planes=8,radix=512", "permutation:size=64KiB"),
       {{"13,122 NICs", per_frame("multiplane:planes=8,radix=162", "permutation:size=64KiB")}}});
  return rows;
}

std::vector<Comparison> Comparisons() {
  const Yardstick cubic{"kernel TCP (cubic) on veth", [] { return KernelTcpGbps("cubic"); }};
  const Yardstick reno{"kernel TCP (reno) on veth", [] { return KernelTcpGbps("reno"); }};
  const Yardstick no_loss{"the same with no loss", Gbps({})};
  const Yardstick tag_bw{"UCX tag_bw over TCP", [] { return UcxMillionsPerSecond("tag_bw"); }};
  const Yardstick tag_lat{"UCX tag_lat over TCP", [] { return UcxMicroseconds("tag_lat"); }};
  const Yardstick put_lat{"UCX ucp_put_lat over TCP",
                          [] { return UcxMicroseconds("ucp_put_lat"); }};
  const Yardstick mrc{"MRC ib_write_bw", Gbps({})};
  const Yardstick uet_no_loss{"the same with no loss", Gbps({.transport = "uet"})};
  const auto uet_send = [](double loss) {
    return Gbps({.program = "ib_send_bw", .transport = "uet", .loss = loss});
  };
  const Measure uet_rate = [] {
    return PerftestMillionsPerSecond({.transport = "uet", .size = 8, .iterations = 2'000'000});
  };
  const Measure rate = [] {
    return PerftestMillionsPerSecond({.size = 8, .iterations = 2'000'000});
  };
  return {
      {"uet-write", "UET ib_write_bw, 1 MiB", "Gb/s", Gbps({.transport = "uet"}), {mrc, cubic}},
      {"uet-send", "UET ib_send_bw, 1 MiB", "Gb/s", uet_send(0), {mrc}},
      {"uet-read", "UET ib_read_bw, 1 MiB", "Gb/s", Gbps({"ib_read_bw", "uet"}), {mrc}},
      {"uet-loss1",
       "UET ib_write_bw with 1% loss",
       "Gb/s",
       Gbps({.transport = "uet", .loss = 0.01}),
       {uet_no_loss}},
      {"uet-loss5",
       "UET ib_write_bw with 5% loss",
       "Gb/s",
       Gbps({.transport = "uet", .loss = 0.05}),
       {uet_no_loss}},
      {"uet-send-loss1",
       "UET ib_send_bw with 1% loss",
       "Gb/s",
       uet_send(0.01),
       {{"the same with no loss", uet_send(0)}}},
      {"uet-send-loss5",
       "UET ib_send_bw with 5% loss",
       "Gb/s",
       uet_send(0.05),
       {{"the same with no loss", uet_send(0)}}},
      {"uet-tss",
       "UET ib_write_bw, 1 MiB, encrypted",
       "Gb/s",
       Gbps({.transport = "uet", .iterations = 1000, .encrypted = true}),
       {{"openssl speed, one core", [] { return OpenSslGbps(false); }}}},
      {"uet-tss-slower",
       "UET ib_write_bw, 1 MiB, encrypted",
       "Gb/s",
       Gbps({.transport = "uet", .iterations = 1000, .encrypted = true}),
       {{"openssl speed, the slower core", [] { return OpenSslGbps(true); }}}},
      {"uet-rate", "UET ib_write_bw, 8 bytes", "M/s", uet_rate, {tag_bw}},
      {"uet-send-lat", "UET ib_send_lat, 8 bytes", "µs", Latency("ib_send_lat", "uet"), {tag_lat}},
      {"uet-write-lat",
       "UET ib_write_lat, 8 bytes",
       "µs",
       Latency("ib_write_lat", "uet"),
       {put_lat}},
      {"write",
       "MRC ib_write_bw, 1 MiB",
       "Gb/s",
       Gbps({}),
       {cubic, {"ring ceiling", RingCeilingGbps}, reno}},
      {"memif",
       "MRC, 1 MiB, on memif",
       "Gb/s",
       Gbps({.wire = Wire::kMemif}),
       {{"bare memif", BareMemifGbps}}},
      OnKernelWire("veth", "af_packet, veth", {.iterations = 500, .wire = Wire::kAfPacket}),
      OnKernelWire("xdp", "af_xdp, veth", {.iterations = 300, .wire = Wire::kAfXdp}),
      OnKernelWire("tap", "tap, bridged", {.iterations = 150, .wire = Wire::kTap}),
      {"loss1", "MRC, 1 MiB, with 1% loss", "Gb/s", Gbps({.loss = 0.01}), {no_loss}},
      {"loss5", "MRC, 1 MiB, with 5% loss", "Gb/s", Gbps({.loss = 0.05}), {no_loss}},
      {"rate", "MRC ib_write_bw, 8 bytes", "M/s", rate, {tag_bw}},
      {"send", "RoCEv2 ib_send_bw, 1 MiB", "Gb/s", Gbps({"ib_send_bw", "roce"}), {cubic, reno}},
      {"read", "RoCEv2 ib_read_bw, 1 MiB", "Gb/s", Gbps({"ib_read_bw", "roce"}), {cubic, reno}},
      {"send-lat", "RoCEv2 ib_send_lat, 8 bytes", "µs", Latency("ib_send_lat", "roce"), {tag_lat}},
      {"write-lat",
       "RoCEv2 ib_write_lat, 8 bytes",
       "µs",
       Latency("ib_write_lat", "roce"),
       {put_lat}},
      FabricPingPong("fi-small", "8 bytes", 8),
      FabricPingPong("fi-large", "1 MiB", 1 << 20),
      {"fi-peers", "100,000 known peers, 10 of them active", "MB", KnownPeersMegabytes, {}},
      {"switch",
       "spraynic switch, uSID frames on memif",
       "Mpps",
       SwitchMpps,
       {{"testpmd io", TestpmdIoMpps}}},
      {"forward", "The forwarding function, one core", "Mpps", ForwardingMpps, {}},
      {"devinfo", "ibv_devinfo", "ms", DevinfoMilliseconds, {}},
      {"idle", "An idle process with 64 QPs", "% of a core", IdlePercentOfCore, {}},
  };
}

double Quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[std::lround(share * static_cast<double>(values.size() - 1))];
}

void Compare(const Comparison& comparison, int rounds, bool verbose) {
  const std::vector<Yardstick>& yardsticks = comparison.yardsticks;
  std::vector<double> ours;
  std::vector<std::vector<double>> theirs(yardsticks.size()), ratios(yardsticks.size());
  for (int round = 0; round < rounds; ++round) {
    if (yardsticks.empty()) ours.push_back(comparison.ours());
    for (size_t i = 0; i < yardsticks.size(); ++i) {
      ours.push_back(comparison.ours());
      theirs[i].push_back(yardsticks[i].measure());
      ratios[i].push_back(ours.back() / theirs[i].back());
      if (verbose)
        std::cerr << ours.back() << " against " << theirs[i].back() << ", " << yardsticks[i].name
                  << '\n';
    }
  }
  const std::string start =
      absl::StrFormat("| %s | %.3g %s |", comparison.what, Quantile(ours, 0.5), comparison.unit);
  if (yardsticks.empty()) std::cout << start << " | | | |\n";
  for (size_t i = 0; i < yardsticks.size(); ++i) {
    std::cout << absl::StrFormat("%s %s | %.3g %s | %.2f | %.2f to %.2f |\n", start,
                                 yardsticks[i].name, Quantile(theirs[i], 0.5), comparison.unit,
                                 Quantile(ratios[i], 0.5), Quantile(ratios[i], 0.25),
                                 Quantile(ratios[i], 0.75));
  }
  std::cout.flush();
}

int Main(int argc, char** argv) {
  std::vector<Comparison> comparisons = Comparisons();
  std::ranges::move(SimulatorComparisons(), std::back_inserter(comparisons));
  std::vector<std::string> names;
  names.reserve(comparisons.size());
  for (const Comparison& comparison : comparisons) names.push_back(comparison.name);
  names.erase(std::ranges::unique(names).begin(), names.end());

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
