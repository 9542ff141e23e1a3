#include "apps/spraynic/stat.h"

#include <algorithm>
#include <iostream>
#include <string>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "lib/base/status.h"
#include "lib/runtime/counter_json.h"
#include "lib/runtime/counter_page.h"

namespace spraynic {
namespace {

std::string ToText(const CounterSnapshot& device, bool all) {
  std::string text = absl::StrFormat(
      "%s (process %d%s): %s, %s\n", absl::Utf8SafeCEscape(device.program), device.pid,
      device.queue != 0 ? absl::StrCat(", queue ", device.queue) : "",
      absl::Utf8SafeCEscape(device.description), absl::StrJoin(device.addresses, ", "));
  absl::StrAppendFormat(&text, "  %-5s %14s %18s %14s %18s\n", "plane", "tx_frames", "tx_bytes",
                        "rx_frames", "rx_bytes");
  for (size_t index = 0; index < device.planes.size(); ++index) {
    const PlaneTraffic& plane = device.planes[index];
    absl::StrAppendFormat(&text, "  %-5d %14d %18d %14d %18d\n", index, plane.tx_frames,
                          plane.tx_bytes, plane.rx_frames, plane.rx_bytes);
  }
  for (size_t index = 0; index < kCounterCount; ++index) {
    if (!all && device.counters[index] == 0) continue;
    const auto counter = static_cast<Counter>(index);
    absl::StrAppendFormat(&text, "  %-22s %16d  %s\n", CounterName(counter), device.counters[index],
                          CounterHelp(counter));
  }
  return text;
}

// One bad byte would make Prometheus refuse the whole page.
std::string LabelValue(const std::string& text) {
  return absl::StrReplaceAll(ToValidUtf8(text), {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}});
}

std::string LabelsOf(const CounterSnapshot& device) {
  return absl::StrFormat(R"(pid="%d",program="%s",queue="%d",address="%s")", device.pid,
                         LabelValue(device.program), device.queue,
                         device.addresses.empty() ? "" : device.addresses.front());
}

// Returns the metric's name.
std::string StartMetric(std::string& text, absl::string_view stem, absl::string_view help) {
  std::string name = absl::StrCat("spraynic_", stem, "_total");
  absl::StrAppend(&text, "# HELP ", name, " ", help, "\n# TYPE ", name, " counter\n");
  return name;
}

// Exposition format 0.0.4, in which all the samples of a metric stand together.
std::string ToPrometheus(const std::vector<CounterSnapshot>& devices) {
  struct PlaneMetric {
    const char* stem;
    const char* help;
    uint64_t PlaneTraffic::* field;
  };
  constexpr auto kPlaneMetrics = std::to_array<PlaneMetric>({
      {"plane_tx_frames", "Frames sent on a plane", &PlaneTraffic::tx_frames},
      {"plane_tx_bytes", "Bytes sent on a plane, with headers", &PlaneTraffic::tx_bytes},
      {"plane_rx_frames", "Frames received on a plane", &PlaneTraffic::rx_frames},
      {"plane_rx_bytes", "Bytes received on a plane, with headers", &PlaneTraffic::rx_bytes},
  });
  std::vector<std::string> labels(devices.size());
  std::ranges::transform(devices, labels.begin(), LabelsOf);
  std::string text;
  for (size_t index = 0; index < kCounterCount; ++index) {
    const auto counter = static_cast<Counter>(index);
    const std::string name = StartMetric(text, CounterName(counter), CounterHelp(counter));
    for (size_t at = 0; at < devices.size(); ++at) {
      absl::StrAppend(&text, name, "{", labels[at], "} ", devices[at].counters[index], "\n");
    }
  }
  for (const auto& [stem, help, field] : kPlaneMetrics) {
    const std::string name = StartMetric(text, stem, help);
    for (size_t at = 0; at < devices.size(); ++at) {
      for (size_t plane = 0; plane < devices[at].planes.size(); ++plane) {
        absl::StrAppend(&text, name, "{", labels[at], ",plane=\"", plane, "\"} ",
                        devices[at].planes[plane].*field, "\n");
      }
    }
  }
  return text;
}

}  // namespace

absl::StatusOr<std::vector<CounterSnapshot>> ReadDevices(std::optional<pid_t> pid) {
  ASSIGN_OR_RETURN(std::vector<CounterSnapshot> devices, CounterPage::ReadAll());
  if (!pid) return devices;
  std::erase_if(devices, [&](const CounterSnapshot& each) { return each.pid != *pid; });
  if (!devices.empty()) return devices;
  return absl::NotFoundError(
      absl::StrCat("process ", *pid, " has no device open; `spraynic stat` lists those that do"));
}

absl::Status Stat(const StatOptions& options) {
  ASSIGN_OR_RETURN(const std::vector<CounterSnapshot> devices, ReadDevices(options.pid));
  if (options.prometheus) {
    std::cout << ToPrometheus(devices);
    return absl::OkStatus();
  }
  std::vector<std::string> reports(devices.size());
  std::ranges::transform(devices, reports.begin(), [&](const CounterSnapshot& device) {
    return options.json ? ToJson(device) : ToText(device, options.all);
  });
  if (options.json) {
    std::cout << '[' << absl::StrJoin(reports, ",\n") << "]\n";
  } else {
    std::cout << (reports.empty() ? "No program has a device open.\n"
                                  : absl::StrJoin(reports, "\n"));
  }
  return absl::OkStatus();
}

}  // namespace spraynic
