// spraynic stat: the counters of this user's running devices.
#include <algorithm>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "apps/spraynic/commands.h"
#include "lib/base/status.h"
#include "lib/runtime/counter_json.h"
#include "lib/runtime/counter_page.h"

namespace spraynic {
namespace {

struct StatOptions {
  std::optional<pid_t> pid;
  bool json = false;
  bool all = false;
};

std::string ToText(const CounterSnapshot& device, bool all) {
  std::string text = absl::StrFormat(
      "%s (process %d): %s, %s\n", absl::Utf8SafeCEscape(device.program), device.pid,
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

absl::Status Stat(const StatOptions& options) {
  ASSIGN_OR_RETURN(std::vector<CounterSnapshot> devices, CounterPage::ReadAll());
  if (options.pid) {
    std::erase_if(devices, [&](const CounterSnapshot& each) { return each.pid != *options.pid; });
    if (devices.empty()) {
      return absl::NotFoundError(absl::StrCat(
          "process ", *options.pid, " has no device open; `spraynic stat` lists those that do"));
    }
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

}  // namespace

void AddStatCommand(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("stat", "Show the counters of your running devices");
  const auto options = std::make_shared<StatOptions>();
  command.add_option("PID", options->pid, "Only this process");
  command.add_flag("--json", options->json, "Print a JSON array, with every counter");
  command.add_flag("--all", options->all, "Also show counters that are zero");
  OnCommand(command, [options] { return Stat(*options); });
}

}  // namespace spraynic
