#include "lib/fabric/settings.h"

#include <array>
#include <cmath>
#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "lib/base/plain_text.h"
#include "lib/base/status.h"
#include "lib/fabric/addresses.h"
#include "lib/fabric/fabric_state.h"
#include "lib/fabric/settings_file.h"

namespace spraynic {
namespace {

using Value = FabricSetting::Value;

absl::Status Expected(absl::string_view what) { return absl::InvalidArgumentError(what); }

// The member of a FabricConfig, or of its Impairments.
template <typename Config, typename T>
auto& Field(Config& config, T FabricConfig::* member) {
  return config.*member;
}
template <typename Config, typename T>
auto& Field(Config& config, T Impairments::* member) {
  return config.impairments.*member;
}

// A kind of number: its limits as users write it, and how many stored units make one of theirs.
struct Quantity {
  double least;
  double most;
  bool or_zero;
  double unit;
  const char* expected;
};

constexpr Quantity kFraction{0, 1, false, 1, "a fraction from 0 to 1, such as 0.01 or 1%"};
constexpr Quantity kShare{0.001, 1, false, 1, "a fraction from 0.001 to 1, such as 0.25 or 25%"};
constexpr Quantity kRate{0.001, 3200, true, 1, "from 0.001 to 3200 Gb/s, or 0 for no limit"};
constexpr Quantity kDelay{0, 1e6, false, kMicrosecond, "from 0 to 1000000 microseconds"};
constexpr Quantity kLateness{0.001, 1e6, false, kMicrosecond, "from 0.001 to 1000000 microseconds"};
constexpr Quantity kQueueSize{1, 1 << 20, true, 1024, "from 1 to 1048576 KiB, or 0 for automatic"};

absl::StatusOr<double> ParseQuantity(absl::string_view text, const Quantity& kind) {
  const bool percent = kind.most == 1 && absl::ConsumeSuffix(&text, "%");
  double value = 0;
  if (!absl::SimpleAtod(text, &value)) return Expected(kind.expected);
  if (percent) value /= 100;
  const bool allowed = (value >= kind.least && value <= kind.most) || (kind.or_zero && value == 0);
  if (!allowed) return Expected(kind.expected);
  return kind.unit == 1 ? value : std::round(value * kind.unit);
}

template <auto kMember, const Quantity& kKind>
absl::Status ParseNumber(absl::string_view text, FabricConfig& config) {
  ASSIGN_OR_RETURN(Field(config, kMember), ParseQuantity(text, kKind));
  return absl::OkStatus();
}

template <auto kMember, const Quantity& kKind>
constexpr FabricSetting Number(const char* name, const char* placeholder, const char* help,
                               bool live = false) {
  return {name,
          placeholder,
          help,
          live,
          ParseNumber<kMember, kKind>,
          [](const FabricConfig& config) -> Value { return Field(config, kMember) / kKind.unit; }};
}

template <auto kMember>
constexpr FabricSetting Impairment(const char* name, const char* help) {
  return Number<kMember, kFraction>(name, "P", help, true);
}

template <auto kMember>
absl::Status ParseOnOff(absl::string_view text, FabricConfig& config) {
  const std::optional<bool> on = ParseOnOrOff(text);
  if (!on) return Expected("on or off");
  config.*kMember = *on;
  return absl::OkStatus();
}

template <auto kMember>
constexpr FabricSetting OnOff(const char* name, const char* help) {
  return {
      name, "on|off", help, false, ParseOnOff<kMember>, [](const FabricConfig& config) -> Value {
        return config.*kMember;
      }};
}

absl::Status ParseForwarding(absl::string_view text, FabricConfig& config) {
  if (text != "ecmp" && text != "structured") return Expected("ecmp or structured");
  config.forwarding = text == "ecmp" ? Forwarding::kEcmp : Forwarding::kStructured;
  return absl::OkStatus();
}

Value GetForwarding(const FabricConfig& config) {
  return std::string(config.forwarding == Forwarding::kEcmp ? "ecmp" : "structured");
}

constexpr std::array kSettings = {
    Impairment<&Impairments::loss>("loss", "Fraction of frames lost"),
    Impairment<&Impairments::reorder>("reorder", "Fraction of frames delayed so that others pass"),
    Impairment<&Impairments::duplicate>("duplicate", "Fraction of frames delivered twice"),
    Impairment<&Impairments::corrupt>("corrupt", "Fraction of frames with one bit flipped"),
    Impairment<&Impairments::trim>("trim", "Fraction of trimmable frames trimmed"),
    Number<&Impairments::reorder_delay, kLateness>("reorder-us", "D",
                                                   "Longest delay of a reordered frame", true),
    Number<&FabricConfig::link_gbps, kRate>("link-gbps", "G", "Rate of each link; 0 for no limit"),
    Number<&FabricConfig::hop_delay, kDelay>("hop-us", "D", "Delay of each link"),
    Number<&FabricConfig::queue_bytes, kQueueSize>(
        "queue-kib", "N", "Size of each queue; 0 for one bandwidth-delay product"),
    Number<&FabricConfig::ecn_min, kFraction>("ecn-min", "F", "Queue fill at which marking starts"),
    Number<&FabricConfig::ecn_max, kFraction>("ecn-max", "F",
                                              "Queue fill from which all is marked"),
    OnOff<&FabricConfig::ecn_last_hop>("ecn-last-hop", "Mark on links to hosts too"),
    OnOff<&FabricConfig::trimming>("trimming", "Trim, rather than drop, at a full queue"),
    OnOff<&FabricConfig::decapsulate>("decapsulate", "Remove the SRv6 header at the last switch"),
    FabricSetting{"forwarding", "ecmp|structured", "How packets without uSIDs choose an uplink",
                  false, ParseForwarding, GetForwarding},
};

absl::Status MustBe(const char* name, const absl::Status& expected, absl::string_view value) {
  return absl::InvalidArgumentError(
      absl::StrCat(name, " must be ", expected.message(), ", not '", value, "'"));
}

absl::Status Apply(const FabricSetting& setting, absl::string_view value, FabricConfig& config) {
  const absl::Status status = setting.parse(PlainWord(value), config);
  return status.ok() ? status : MustBe(setting.name, status, value);
}

absl::Status ApplyEntry(const SettingsEntry& entry, const std::string& directory,
                        FabricConfig& config) {
  if (entry.is_array) return Expected(absl::StrCat(entry.key, " must be one value, not an array"));
  if (entry.key != "topology") return ApplySetting(entry.key, entry.value, config);
  ASSIGN_OR_RETURN(config.topology, ParseTopologySpec(entry.value, directory));
  return absl::OkStatus();
}

absl::Status ApplyFile(const std::string& path, FabricConfig& config) {
  ASSIGN_OR_RETURN(const SettingsFile file, SettingsFile::Read(path));
  const std::string directory = std::filesystem::path(path).parent_path();
  for (const SettingsEntry& entry : file.entries) {
    RETURN_IF_ERROR(Located(entry.where, ApplyEntry(entry, directory, config)));
  }
  if (file.tables.empty()) return absl::OkStatus();
  return Located(file.tables[0].where,
                 absl::InvalidArgumentError(absl::StrCat("a fabric has no [[", file.tables[0].name,
                                                         "]]; that is for spraynic switch")));
}

}  // namespace

std::span<const FabricSetting> FabricSettings() { return kSettings; }

std::string SettingName(absl::string_view typed) {
  return absl::StrReplaceAll(PlainWord(typed), {{"_", "-"}});
}

std::optional<bool> ParseOnOrOff(absl::string_view text) {
  const std::string word = PlainWord(text);
  bool on = word == "on";
  return on || word == "off" || absl::SimpleAtob(word, &on) ? std::optional(on) : std::nullopt;
}

absl::Status ApplySetting(absl::string_view name, absl::string_view value, FabricConfig& config) {
  const std::string wanted = SettingName(name);
  for (const FabricSetting& setting : kSettings) {
    if (wanted == setting.name) return Apply(setting, value, config);
  }
  const auto add_name = [](std::string* out, const FabricSetting& known) { *out += known.name; };
  return absl::InvalidArgumentError(absl::StrCat(
      "there is no setting '", name, "'; there are: ", absl::StrJoin(kSettings, ", ", add_name)));
}

absl::StatusOr<FabricConfig> ParseFabricSpec(absl::string_view spec, const FabricConfig& defaults) {
  spec = absl::StripAsciiWhitespace(spec);
  FabricConfig config = defaults;
  const bool like_a_path = absl::EndsWithIgnoreCase(spec, ".toml") || absl::StrContains(spec, '/');
  if (like_a_path && !NamesATopology(spec)) {
    RETURN_IF_ERROR(ApplyFile(std::string(spec), config));
  } else {
    ASSIGN_OR_RETURN(config.topology, ParseTopologySpec(spec));
  }
  RETURN_IF_ERROR(CheckConfig(config));
  return config;
}

absl::StatusOr<Degradation> ParseDegradation(absl::string_view rate, absl::string_view loss,
                                             const FabricConfig& config) {
  const auto parse = [](const char* name, absl::string_view text, const Quantity& kind) {
    const absl::StatusOr<double> value = ParseQuantity(PlainWord(text), kind);
    return value.ok() ? value : MustBe(name, value.status(), text);
  };
  Degradation degradation;
  ASSIGN_OR_RETURN(degradation.rate, parse("rate", rate, kShare));
  ASSIGN_OR_RETURN(degradation.loss, parse("loss", loss, kFraction));
  if (degradation.rate == 1 || config.link_gbps > 0) return degradation;
  return absl::FailedPreconditionError(
      "these links have no rate to lower; start again with one, such as --link-gbps 10");
}

absl::Status CheckConfig(const FabricConfig& config) {
  ASSIGN_OR_RETURN(const int64_t hosts, CountHosts(config.topology));
  if (hosts > host_address::kMaxHosts) {
    return absl::InvalidArgumentError(absl::StrCat(ToString(config.topology), " has ", hosts,
                                                   " hosts, and there are addresses for only ",
                                                   host_address::kMaxHosts));
  }
  // A number is within its limits if it would be accepted as text.
  FabricConfig scratch;
  for (const FabricSetting& setting : kSettings) {
    const Value value = setting.get(config);
    if (const double* number = std::get_if<double>(&value)) {
      RETURN_IF_ERROR(Apply(setting, absl::StrFormat("%.10g", *number), scratch));
    }
  }
  if (config.ecn_min > config.ecn_max) {
    return absl::InvalidArgumentError(absl::StrCat(
        "ecn-min (", config.ecn_min, ") must not be above ecn-max (", config.ecn_max, ")"));
  }
  return absl::OkStatus();
}

}  // namespace spraynic
