#include "apps/sim/settings.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "apps/sim/duration.h"
#include "lib/base/spec.h"
#include "lib/base/status.h"
#include "lib/fabric/settings.h"
#include "lib/fabric/settings_file.h"
#include "lib/runtime/option_values.h"
#include "lib/runtime/options.h"

namespace spraynic::sim {
namespace {

using Text = absl::string_view;

constexpr uint32_t kMinPathMtu = 256;
constexpr uint8_t kMaxAckTimeout = 31;

// The options of a device from the first of these on are its transports'. Those named here would
// change nothing in a simulation, or need a controller or keys.
constexpr Text kFirstTransportFlag = "--uet-cc";
constexpr auto kUnsimulated =
    std::to_array<Text>({"--uet-port", "--uet-job", "--uet-keys", "--ev-profile", "--cc-profile",
                         "--udp-port", "--control-pkey", "--dscp"});

absl::Status IsNot(Text text, Text expected) {
  return absl::InvalidArgumentError(absl::StrCat("'", text, "' is not ", expected));
}

absl::Status SetMtu(Text text, Scenario& out) {
  out.mtu = NumberBetween(text, kMinPathMtu, kMaxPathMtu).value_or(0);
  return std::has_single_bit(out.mtu) ? absl::OkStatus()
                                      : IsNot(text, "256, 512, 1024, 2048 or 4096");
}

absl::Status SetServerRate(Text text, Scenario& out) {
  const bool valid =
      absl::SimpleAtod(text, &out.server_gbps) && out.server_gbps >= 1 && out.server_gbps <= 1e6;
  return valid ? absl::OkStatus() : IsNot(text, "from 1 to 1000000 Gb/s");
}

absl::Status SetTimeLimit(Text text, Scenario& out) {
  out.time_limit = ParseDuration(text).value_or(0);
  return out.time_limit > 0
             ? absl::OkStatus()
             : IsNot(text, absl::StrCat(kDurationExpected, ", above 0 and up to an hour"));
}

absl::Status SetMemoryLimit(Text text, Scenario& out) {
  out.memory_limit = workload::ParseSize(absl::StripAsciiWhitespace(text)).value_or(0);
  return out.memory_limit > 0 ? absl::OkStatus() : IsNot(text, "a size, such as 512MiB or 12GB");
}

void AddOwnSettings(std::vector<RunSetting>& settings) {
  const auto add = [&](const char* name, const char* placeholder, const char* help, auto parse) {
    settings.push_back({name, placeholder, help, "Run", [name, parse](Text text, Scenario& out) {
                          return Located(name, parse(text, out));
                        }});
  };
  add("qps", "N", "QPs that share each flow; 1 by default",
      [](Text text, Scenario& out) { return ParseNumber(text, 1, Scenario::kMaxQps, out.qps); });
  add("mtu", "BYTES", "The most payload in a packet; 4096 by default", SetMtu);
  add("pfc", "on|off", "Pause senders rather than trim or drop; by default only for roce",
      [](Text text, Scenario& out) { return ParseSwitch(text, out.pfc.emplace()); });
  add("ack-timeout", "N", "Each try of a QP lasts 4.096 µs × 2^N; 14 by default",
      [](Text text, Scenario& out) { return ParseNumber(text, 1, kMaxAckTimeout, out.timeout); });
  add("server-gbps", "G", "From a host to the others in its server; 3600 by default",
      SetServerRate);
  add("seed", "N", "Decides all that is random; 1 by default",
      [](Text text, Scenario& out) { return ParseNumber(text, 0, UINT64_MAX, out.seed); });
  add("time-limit", "TIME", "Of virtual time; 60s by default", SetTimeLimit);
  add("memory-limit", "SIZE", "Refuse a run that needs more; by default what is available",
      SetMemoryLimit);
}

void AddFabricSettings(std::vector<RunSetting>& settings) {
  for (const FabricSetting& setting : FabricSettings()) {
    settings.push_back({setting.name, setting.placeholder, setting.help, "Fabric",
                        [&setting](Text text, Scenario& out) {
                          return ApplySetting(setting.name, text, out.fabric);
                        }});
  }
}

void AddTransportSettings(std::vector<RunSetting>& settings) {
  bool reached = false;
  for (const DeviceOption& option : AllDeviceOptions()) {
    reached |= option.flag == kFirstTransportFlag;
    if (!reached || std::ranges::count(kUnsimulated, option.flag) != 0) continue;
    const std::string name(absl::StripPrefix(option.flag, "--"));
    settings.push_back({name, option.value_name, option.help, std::string(kTransportGroup),
                        [name, &option](Text text, Scenario& out) {
                          DeviceOptions device{.nic = out.nic};
                          const absl::Status status = option.Apply(text, device);
                          out.nic = device.nic;
                          return Located(name, status);
                        }});
  }
}

// From each key that `transport` takes, to the setting. A key needs no `uet-` after `uet:`.
std::map<std::string, std::string> KeysOf(const std::string& transport) {
  std::map<std::string, std::string> keys;
  for (const RunSetting& setting : RunSettings()) {
    const Text key = absl::StripPrefix(setting.name, transport + "-");
    if (absl::StartsWith(key, "uet-") || absl::StartsWith(key, "mrc-")) continue;
    keys[std::string(key)] = keys[setting.name] = setting.name;
    if (key == "cc") keys["congestion"] = setting.name;
  }
  return keys;
}

}  // namespace

std::span<const RunSetting> RunSettings() {
  static const std::vector<RunSetting> settings = [] {
    std::vector<RunSetting> all;
    AddOwnSettings(all);
    AddFabricSettings(all);
    AddTransportSettings(all);
    return all;
  }();
  return settings;
}

absl::StatusOr<TransportSpec> ParseTransportSpec(absl::string_view text) {
  ASSIGN_OR_RETURN(const Spec spec, Spec::Parse(text));
  Transport known{};
  RETURN_IF_ERROR(ParseTransport(spec.kind(), known));
  TransportSpec transport{.name = spec.kind()};
  const std::map<std::string, std::string> keys = KeysOf(spec.kind());
  std::vector<Text> names;
  for (const auto& [key, name] : keys) {
    names.emplace_back(key);
    const std::optional<Text> value = spec.Find(key);
    if (value && !transport.settings.emplace(name, *value).second) {
      return absl::InvalidArgumentError(absl::StrCat(name, " is given twice"));
    }
  }
  RETURN_IF_ERROR(spec.CheckKeys(names));
  return transport;
}

absl::StatusOr<Scenario> MakeScenario(const FabricConfig& fabric, const TransportSpec& transport) {
  Scenario scenario{.fabric = fabric};
  RETURN_IF_ERROR(ParseTransport(transport.name, scenario.nic.transport));
  for (const RunSetting& setting : RunSettings()) {
    const auto given = transport.settings.find(setting.name);
    if (given != transport.settings.end()) RETURN_IF_ERROR(setting.apply(given->second, scenario));
  }
  ShareTransportSettings(scenario.nic);
  if (!transport.settings.contains("ecn-last-hop")) {
    scenario.fabric.ecn_last_hop |= scenario.ExpectsLastHopMarks();
  }
  RETURN_IF_ERROR(CheckConfig(scenario.fabric));
  return scenario;
}

}  // namespace spraynic::sim
