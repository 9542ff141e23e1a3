// A fabric's configuration as text: the SPEC, and the settings that options and files share.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "lib/fabric/config.h"

namespace spraynic {

struct Degradation;

struct FabricSetting {
  using Value = std::variant<double, bool, std::string>;

  const char* name;  // As an option spells it, without the dashes.
  const char* placeholder;
  const char* help;
  bool live;  // Whether it can change while the fabric runs.
  absl::Status (*parse)(absl::string_view text, FabricConfig& config);
  Value (*get)(const FabricConfig& config);
};

std::span<const FabricSetting> FabricSettings();

// In lower case, with no surrounding spaces, and with `-` for `_`.
std::string SettingName(absl::string_view typed);
// Nothing unless it is on, off, true, false or the like.
std::optional<bool> ParseOnOrOff(absl::string_view text);

// Letter case, surrounding spaces, and `_` for `-` in the name make no difference.
absl::Status ApplySetting(absl::string_view name, absl::string_view value, FabricConfig& config);

// `spec` is like `multiplane:planes=8,radix=16`, with every key optional, or the path of a TOML
// file. What it does not set comes from `defaults`.
absl::StatusOr<FabricConfig> ParseFabricSpec(absl::string_view spec,
                                             const FabricConfig& defaults = {});

// The same, but never a TOML file. The path of a graph starts from `directory`.
absl::StatusOr<TopologySpec> ParseTopologySpec(absl::string_view spec,
                                               const std::string& directory = "");
// Whether it starts with a kind of topology, or is a path that ends in .graph.
bool NamesATopology(absl::string_view spec);
std::string ToString(const TopologySpec& spec);
// Fails if the topology is impossible. It builds nothing.
absl::StatusOr<int64_t> CountHosts(const TopologySpec& spec);

// Each is a fraction, as users write it. Only links that have a rate can be slowed.
absl::StatusOr<Degradation> ParseDegradation(absl::string_view rate, absl::string_view loss,
                                             const FabricConfig& config);

// Checks every limit, and that the settings agree with each other.
absl::Status CheckConfig(const FabricConfig& config);

}  // namespace spraynic
