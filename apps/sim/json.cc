#include "apps/sim/json.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <variant>

#include "absl/strings/str_replace.h"
#include "apps/common/figures_json.h"
#include "apps/common/json_text.h"
#include "apps/sim/page/page.h"
#include "apps/sim/table.h"
#include "lib/fabric/settings.h"

namespace spraynic::sim {
namespace {

using Json = nlohmann::ordered_json;

// Rises when a key goes or changes its meaning.
constexpr int kFormatVersion = 1;

std::string KeyOf(absl::string_view setting) { return absl::StrReplaceAll(setting, {{"-", "_"}}); }

template <typename Items, typename Convert>
Json ArrayOf(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json FiguresJson(const workload::GroupSummary& group, const workload::GroupSummary* baseline) {
  Json object = spraynic::FiguresJson(group);
  if (baseline != nullptr) object["slowdown"] = Rounded(Slowdown(group, *baseline));
  return object;
}

Json SettingsJson(const PlannedRun& run) {
  const Scenario& scenario = run.scenario;
  Json object = {{"qps", scenario.qps},
                 {"mtu", scenario.mtu},
                 {"pfc", scenario.lossless()},
                 {"ack_timeout", scenario.timeout},
                 {"server_gbps", scenario.server_gbps},
                 {"time_limit_us", TimeJson(scenario.time_limit)}};
  for (const FabricSetting& setting : FabricSettings()) {
    std::visit([&](const auto& value) { object[KeyOf(setting.name)] = value; },
               setting.get(scenario.fabric));
  }
  for (const RunSetting& setting : RunSettings()) {
    const auto given = run.transport.settings.find(setting.name);
    if (setting.group == kTransportGroup && given != run.transport.settings.end()) {
      object[KeyOf(setting.name)] = SettingName(given->second);
    }
  }
  return object;
}

Json FaultJson(const Fault& fault) {
  Json object = {{"kind", std::string(fault.KindName())},
                 {"part", fault.part},
                 {"at_us", TimeJson(fault.start)},
                 {"for_us", TimeJson(fault.end == kNever ? kNever : fault.end - fault.start)}};
  if (fault.kind == Fault::kSlow) object["rate"] = fault.rate;
  if (fault.kind == Fault::kLossy) object["loss"] = fault.loss;
  if (fault.kind == Fault::kFlap) {
    object["period_us"] = TimeJson(fault.period);
    object["down_us"] = TimeJson(fault.down);
  }
  return object;
}

Json ResultJson(const Result& result) {
  const auto& [run, outcome, summary, interrupted, baseline] = result;
  Json object = {{"version", kFormatVersion},          {"topology", run.topology},
                 {"hosts", run.cabling->host_count()}, {"traffic", run.traffic},
                 {"transport", run.transport.name},    {"seed", run.scenario.seed}};
  object.update(FiguresJson(summary.all, baseline ? &baseline->all : nullptr));
  object.update({{"retransmits", outcome[Counter::kTxRetransmits]},
                 {"frames", outcome.frames},
                 {"pauses", outcome.pauses},
                 {"end_us", TimeJson(outcome.end)},
                 {"cut_short", outcome.cut_short},
                 {"deadlocked", outcome.deadlocked}});
  for (size_t i = 0; i < summary.groups.size(); ++i) {
    Json group = {{"name", summary.groups[i].name}};
    group.update(FiguresJson(summary.groups[i], baseline ? &baseline->groups[i] : nullptr));
    object["groups"].push_back(group);
  }
  object["settings"] = SettingsJson(run);
  object["faults"] = ArrayOf(run.faults, FaultJson);
  for (size_t i = 0; i < kCounterCount; ++i) {
    object["counters"][CounterName(static_cast<Counter>(i))] = outcome.counters[i];
  }
  for (size_t i = 0; i < kFabricCounterNames.size(); ++i) {
    object["fabric_counters"][kFabricCounterNames[i]] = outcome.fabric_counters[i];
  }
  return object;
}

Json CurveJson(const CompletionCurve& curve) {
  const auto point = [](const std::pair<Nanos, double>& each) {
    return Json{TimeJson(each.first), Rounded(100 * each.second)};
  };
  return {{"name", curve.group}, {"points", ArrayOf(curve.points, point)}};
}

Json HeatJson(const Heat& heat, const Cabling& cabling) {
  return {{"links", heat.links},
          {"idle", heat.idle},
          {"mean", Rounded(100 * heat.load_sum / heat.links)},
          {"load", Rounded(100 * heat.greatest_load)},
          {"busiest", cabling.ChannelName(heat.busiest)},
          {"peak_queue_bytes", heat.peak_queue_bytes}};
}

Json HeatMapJson(const HeatMap& map, const Cabling& cabling) {
  Json object = HeatJson(map.whole, cabling);
  object["name"] = map.name;
  object["columns"] =
      ArrayOf(map.columns, [&](uint32_t index) { return cabling.EndName({index}); });
  object["rows"] = map.rows;
  object["cells"] = ArrayOf(map.cells, [&](const Heat& cell) {
    return cell.links > 0 ? HeatJson(cell, cabling) : Json();
  });
  return object;
}

Json ChartsJson(const Result& result, const ChartData& charts) {
  const Cabling& cabling = *result.run.cabling;
  const auto states = [](const PathStates& each) {
    return Json{{"good", each.good},
                {"congested", each.congested},
                {"bad", each.bad},
                {"bad_by_plane", each.bad > 0 ? Json(each.bad_by_plane) : Json::array()}};
  };
  const auto queue = [&](const QueueSteps& steps) {
    return Json{{"name", cabling.ChannelName(steps.queue)},
                {"peak_us", steps.peak_microsecond},
                {"gaps", steps.gaps},
                {"lengths", steps.lengths},
                {"bytes", steps.bytes}};
  };
  const auto heat_map = [&](const HeatMap& map) { return HeatMapJson(map, cabling); };
  return {{"name", result.run.Name()},
          {"result", ResultJson(result)},
          {"completion", ArrayOf(charts.completion, CurveJson)},
          {"interval_us", TimeJson(charts.interval)},
          {"goodput_gbps", ArrayOf(charts.goodput_gbps, Rounded)},
          {"paths", ArrayOf(charts.paths, states)},
          {"queues", ArrayOf(charts.queues, queue)},
          {"links", ArrayOf(charts.links, heat_map)}};
}

}  // namespace

std::string ResultsJson(std::span<const Result> results) {
  if (results.size() == 1) return JsonText(ResultJson(results[0]), 2) + '\n';
  return JsonText(Json{{"version", kFormatVersion}, {"runs", ArrayOf(results, ResultJson)}}, 2) +
         '\n';
}

std::string ReportPage(const std::string& command, std::span<const Result> results,
                       std::span<const ChartData> charts) {
  const ResultTable table(results);
  Json data = {{"command", command},
               {"table",
                {{"heading", table.heading},
                 {"titles", table.titles},
                 {"rows", table.rows},
                 {"text_columns", table.text_columns},
                 {"notes", table.notes}}}};
  for (size_t i = 0; i < results.size(); ++i) {
    data["runs"].push_back(ChartsJson(results[i], charts[i]));
  }
  // With no `<`, no text of the user's can end the script element that holds the data.
  const std::string inert = absl::StrReplaceAll(JsonText(data), {{"<", "\\u003c"}});
  return absl::StrReplaceAll(kPage, {{"@data", inert}});
}

}  // namespace spraynic::sim
