#include "apps/spraynic/fabric_report.h"

#include <algorithm>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "apps/common/json_text.h"
#include "lib/fabric/drawing/drawing.h"
#include "lib/fabric/settings.h"
#include "lib/fabric/summary.h"

namespace spraynic {
namespace {

using Json = nlohmann::ordered_json;

// Adds up one count over every seat.
template <typename Read>
uint64_t Total(const LocalFabric& fabric, Read read) {
  uint64_t total = 0;
  for (uint32_t seat = 0; seat < fabric.seats_used(); ++seat)
    total += read(fabric.CountersOf(seat));
  return total;
}

template <typename Select>
Json TrafficOf(const LocalFabric& fabric, Part part, Select select) {
  return {
      {"name", fabric.topology().PartName(part)},
      {"frames", Total(fabric, [&](SeatCounters seat) { return select(seat)->frames.value(); })},
      {"bytes", Total(fabric, [&](SeatCounters seat) { return select(seat)->bytes.value(); })}};
}

Json Planes(const LocalFabric& fabric) {
  Json planes = Json::array();
  for (uint32_t plane = 0; plane < fabric.topology().plane_count(); ++plane) {
    planes.push_back(
        TrafficOf(fabric, plane, [=](SeatCounters seat) { return &seat.fabric.planes[plane]; }));
  }
  return planes;
}

bool HasSpines(const Topology& topology) {
  return std::ranges::any_of(topology.switches(),
                             [](const Switch& each) { return each.tier != 0; });
}

// Where there is only one tier, every switch.
Json Spines(const LocalFabric& fabric) {
  const Topology& topology = fabric.topology();
  const int least_tier = HasSpines(topology) ? 1 : 0;
  Json spines = Json::array();
  for (uint32_t index = 0; index < topology.switches().size(); ++index) {
    if (topology.switches()[index].tier < least_tier) continue;
    spines.push_back(TrafficOf(fabric, topology.SwitchPart(index),
                               [=](SeatCounters seat) { return &seat.switches[index]; }));
  }
  return spines;
}

// As a whole number while a double holds every one.
Json PathCount(double count) {
  return count < 0x1p53 ? Json(static_cast<uint64_t>(count)) : Json(count);
}

// A fraction that was kept as a float, without the digits that it gained.
double Tidy(double fraction) { return std::stod(absl::StrFormat("%.6g", fraction)); }

Json Describe(const TopologySpec& spec, const Topology& topology) {
  const TopologySummary summary = TopologySummary::Of(topology);
  Json paths = Json::array();
  for (const TopologySummary::Distance& each : summary.distances) {
    paths.push_back({{"links", each.links},
                     {"hosts", each.hosts},
                     {"first_host", each.first_host},
                     {"shortest_paths", PathCount(each.shortest_paths)},
                     {"source_routes", each.source_routes}});
  }
  return {{"topology", ToString(spec)},
          {"hosts", topology.host_count()},
          {"switches", topology.switches().size()},
          {"links", summary.links},
          {"optics", summary.optics},
          {"radix", summary.radix},
          {"host_ports", topology.port_count()},
          {"hosts_per_server", topology.hosts_per_server()},
          {"diameter", summary.diameter},
          {"diameter_unit", topology.hosts().in_switches ? "links" : "switches"},
          {"mean_path", summary.mean_path},
          {"connected", summary.connected},
          {"sampled", summary.sampled},
          {"paths", paths}};
}

Json Describe(const LocalFabric& fabric) {
  const FabricConfig config = fabric.config();
  const Topology& topology = fabric.topology();
  Json report = {{"name", fabric.name()}};
  report.update(Describe(config.topology, topology));
  report.update(Json{{"settings", Json::object()},
                     {"attached", Json::array()},
                     {"down", Json::array()},
                     {"degraded", Json::array()},
                     {"planes", Planes(fabric)},
                     {"spines", Spines(fabric)}});
  for (const FabricSetting& setting : FabricSettings()) {
    report["settings"][absl::StrReplaceAll(setting.name, {{"-", "_"}})] =
        std::visit([](const auto& value) { return Json(value); }, setting.get(config));
  }
  for (const Member& member : fabric.Members()) {
    if (member.host == kSwitchHost) {
      report["switch_pid"] = member.pid;
      continue;
    }
    Json attached = {{"host", member.host}, {"pid", member.pid}, {"ipv4", ""}, {"ipv6", ""}};
    for (const IpAddress& address : fabric.AddressesOf(member.host)) {
      attached[address.is_v4() ? "ipv4" : "ipv6"] = address.ToString();
    }
    report["attached"].push_back(attached);
  }
  for (const Part part : fabric.state().PartsDown())
    report["down"].push_back(topology.PartName(part));
  for (const Part part : fabric.state().PartsDegraded()) {
    const auto [rate, loss] = fabric.state().DegradationOf(part);
    report["degraded"].push_back(
        {{"name", topology.PartName(part)}, {"rate", Tidy(rate)}, {"loss", Tidy(loss)}});
  }
  for (size_t i = 0; i < kFabricCounterNames.size(); ++i) {
    report["counters"][kFabricCounterNames[i]] =
        Total(fabric, [=](SeatCounters seat) { return seat.fabric.all[i].value(); });
  }
  return report;
}

std::string Text(const Json& value) {
  if (value.is_string()) return value;
  if (value.is_boolean()) return value.get<bool>() ? "on" : "off";
  return value.is_number_float() ? absl::StrFormat("%.10g", value.get<double>()) : value.dump();
}

void AppendSection(std::string& out, const char* title, const std::string& rows) {
  absl::StrAppend(&out, "\n", title, "\n", rows.empty() ? "  none\n" : rows);
}

std::string TrafficRows(const Json& parts, bool idle_too) {
  std::string rows;
  for (const Json& part : parts) {
    if (!idle_too && part["frames"] == 0) continue;
    absl::StrAppendFormat(&rows, "  %-12s %14s frames %18s bytes\n", Text(part["name"]),
                          Text(part["frames"]), Text(part["bytes"]));
  }
  return rows;
}

std::string Heading(const Json& report) {
  return absl::StrFormat("%s, %s hosts, %s switches, %s links\n", Text(report["topology"]),
                         Text(report["hosts"]), Text(report["switches"]), Text(report["links"]));
}

void AppendShape(std::string& out, const Json& report, const Topology& topology) {
  absl::StrAppend(&out, "\n", DrawAsText(topology));
  std::string figures, paths;
  const auto add = [&](const char* name, const std::string& value) {
    absl::StrAppendFormat(&figures, "  %-12s %s\n", name, value);
  };
  add("host ports", Text(report["host_ports"]));
  if (topology.hosts_per_server() > 1) add("server", Text(report["hosts_per_server"]) + " hosts");
  add("radix", Text(report["radix"]));
  add("optics", Text(report["optics"]));
  add("diameter", Text(report["diameter"]) + " " + Text(report["diameter_unit"]));
  add("mean path", absl::StrFormat("%.5f links%s%s", report["mean_path"].get<double>(),
                                   report["connected"] == true ? "" : ", where there is a path",
                                   report["sampled"] == true ? ", from a sample of hosts" : ""));
  AppendSection(out, "Shape", figures);

  static constexpr char kRow[] = "  %5s %8s %11s %15s %14s\n";
  for (const Json& row : report["paths"]) {
    if (paths.empty()) {
      paths = absl::StrFormat(kRow, "links", "hosts", "such as", "shortest paths", "source routes");
    }
    absl::StrAppendFormat(&paths, kRow, Text(row["links"]), Text(row["hosts"]),
                          "host " + Text(row["first_host"]), Text(row["shortest_paths"]),
                          Text(row["source_routes"]));
  }
  AppendSection(out, "Paths from host 0", paths);
  AppendSection(out, "Parts have names like",
                "  " + absl::StrJoin(topology.ExampleNames(), "\n  ") + "\n");
}

}  // namespace

std::string TopologyReport(const TopologySpec& spec, const Topology& topology, bool as_json) {
  const Json report = Describe(spec, topology);
  if (as_json) return JsonText(report, 2) + '\n';
  std::string out = Heading(report);
  AppendShape(out, report, topology);
  return out;
}

std::string FabricReport(const LocalFabric& fabric, bool as_json) {
  const Json report = Describe(fabric);
  if (as_json) return JsonText(report, 2) + '\n';
  std::string settings, attached, down, degraded, counters;
  for (const auto& [name, value] : report["settings"].items()) {
    absl::StrAppendFormat(&settings, "  %-12s %s\n", absl::StrReplaceAll(name, {{"_", "-"}}),
                          Text(value));
  }
  for (const Json& member : report["attached"]) {
    absl::StrAppendFormat(&attached, "  host %-7s pid %-8s %-15s %s\n", Text(member["host"]),
                          Text(member["pid"]), Text(member["ipv4"]), Text(member["ipv6"]));
  }
  for (const Json& part : report["down"]) absl::StrAppend(&down, "  ", Text(part), "\n");
  for (const Json& part : report["degraded"]) {
    absl::StrAppendFormat(&degraded, "  %s  rate %s, loss %s\n", Text(part["name"]),
                          Text(part["rate"]), Text(part["loss"]));
  }
  for (const auto& [name, count] : report["counters"].items()) {
    if (count != 0) absl::StrAppendFormat(&counters, "  %-18s %s\n", name, Text(count));
  }

  std::string out = fabric.name() + ": " + Heading(report);
  if (fabric.wiring()) {
    const Json pid = report.value("switch_pid", Json("not running"));
    absl::StrAppend(&out, "Behind spraynic switch (", Text(pid), "), which does the forwarding\n");
  }
  AppendShape(out, report, fabric.topology());
  AppendSection(out, "Settings", settings);
  AppendSection(out, "Attached", attached);
  AppendSection(out, "Down", down);
  if (!degraded.empty()) AppendSection(out, "Degraded", degraded);
  AppendSection(out, "Planes", TrafficRows(report["planes"], /*idle_too=*/true));
  AppendSection(out, HasSpines(fabric.topology()) ? "Spines with traffic" : "Switches with traffic",
                TrafficRows(report["spines"], /*idle_too=*/false));
  AppendSection(out, "Drops, marks and impairments", counters);
  return out;
}

}  // namespace spraynic
