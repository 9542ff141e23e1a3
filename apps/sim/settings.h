// The settings of one run. Each is an option for all runs, and a key of a transport's SPEC.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "apps/sim/options.h"
#include "lib/sim/scenario.h"

namespace spraynic::sim {

inline constexpr absl::string_view kTransportGroup = "Transport";

struct RunSetting {
  std::string name;
  std::string placeholder;
  std::string help;
  std::string group;
  std::function<absl::Status(absl::string_view text, Scenario& scenario)> apply;
};

std::span<const RunSetting> RunSettings();

struct TransportSpec {
  std::string name;
  SettingValues settings;
};

// `uet`, or with settings, `uet:cc=rccc,qps=2`. The values are not checked.
absl::StatusOr<TransportSpec> ParseTransportSpec(absl::string_view text);

// Also checks that the settings agree with each other.
absl::StatusOr<Scenario> MakeScenario(const FabricConfig& fabric, const TransportSpec& transport);

}  // namespace spraynic::sim
