#include "apps/spraynic/fabric_report.h"

#include <cstdint>
#include <nlohmann/json.hpp>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "lib/fabric/settings.h"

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

Json Spines(const LocalFabric& fabric) {
  const Topology& topology = fabric.topology();
  Json spines = Json::array();
  for (uint32_t index = 0; index < topology.switches().size(); ++index) {
    if (topology.switches()[index].tier == 0) continue;
    spines.push_back(TrafficOf(fabric, topology.SwitchPart(index),
                               [=](SeatCounters seat) { return &seat.switches[index]; }));
  }
  return spines;
}

Json Describe(const LocalFabric& fabric) {
  const FabricConfig config = fabric.config();
  const Topology& topology = fabric.topology();
  Json report = {{"name", fabric.name()},          {"topology", ToString(config.topology)},
                 {"hosts", topology.host_count()}, {"switches", topology.switches().size()},
                 {"links", topology.link_count()}, {"settings", Json::object()},
                 {"attached", Json::array()},      {"down", Json::array()},
                 {"planes", Planes(fabric)},       {"spines", Spines(fabric)}};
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

}  // namespace

std::string FabricAsJson(const LocalFabric& fabric) { return Describe(fabric).dump(2) + "\n"; }

std::string FabricAsText(const LocalFabric& fabric) {
  const Json report = Describe(fabric);
  std::string settings, attached, down, counters;
  for (const auto& [name, value] : report["settings"].items()) {
    absl::StrAppendFormat(&settings, "  %-12s %s\n", absl::StrReplaceAll(name, {{"_", "-"}}),
                          Text(value));
  }
  for (const Json& member : report["attached"]) {
    absl::StrAppendFormat(&attached, "  host %-7s pid %-8s %-15s %s\n", Text(member["host"]),
                          Text(member["pid"]), Text(member["ipv4"]), Text(member["ipv6"]));
  }
  for (const Json& part : report["down"]) absl::StrAppend(&down, "  ", Text(part), "\n");
  for (const auto& [name, count] : report["counters"].items()) {
    if (count != 0) absl::StrAppendFormat(&counters, "  %-18s %s\n", name, Text(count));
  }

  std::string out = absl::StrFormat("%s: %s, %s hosts, %s switches, %s links\n", fabric.name(),
                                    Text(report["topology"]), Text(report["hosts"]),
                                    Text(report["switches"]), Text(report["links"]));
  if (fabric.wiring()) {
    const Json pid = report.value("switch_pid", Json("not running"));
    absl::StrAppend(&out, "Behind spraynic switch (", Text(pid), "), which does the forwarding\n");
  }
  AppendSection(out, "Settings", settings);
  AppendSection(out, "Attached", attached);
  AppendSection(out, "Down", down);
  AppendSection(out, "Planes", TrafficRows(report["planes"], /*idle_too=*/true));
  AppendSection(out, "Spines with traffic", TrafficRows(report["spines"], /*idle_too=*/false));
  AppendSection(out, "Drops, marks and impairments", counters);
  return out;
}

}  // namespace spraynic
