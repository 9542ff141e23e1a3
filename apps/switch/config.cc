// The settings of a switch. Its [[port]], [[route]] and [[sid]] are in config_sections.cc.
#include "apps/switch/config.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "apps/switch/values.h"
#include "lib/base/invalid.h"
#include "lib/base/status.h"
#include "lib/fabric/pfc.h"
#include "lib/fabric/settings.h"

namespace spraynic::standalone {
namespace {

using Text = absl::string_view;
using Mode = SwitchConfig::Mode;
// Where each setting was last given.
using Given = std::map<std::string, std::string>;

template <typename Target, typename Value>
absl::Status Assign(Target& target, absl::StatusOr<Value> value) {
  if (!value.ok()) return value.status();
  target = *std::move(value);
  return absl::OkStatus();
}

absl::Status ParseTopology(Text text, SwitchConfig& config) {
  config.has_topology = true;
  return Assign(config.fabric, ParseFabricSpec(text, config.fabric));
}

absl::Status ParseSubnets(Text text, SwitchConfig& config) {
  RETURN_IF_ERROR(Assign(config.subnets, ParsePrefixes(text)));
  for (IpPrefix& subnet : config.subnets) subnet = subnet.Network();
  return CheckOneOfEachFamily(config.subnets);
}

absl::Status ParseBufferSize(Text text, SwitchConfig& config) {
  ASSIGN_OR_RETURN(const uint64_t kib, ParseWhole(text, 16, 4 << 20));
  config.buffer.bytes = kib * 1024;
  return absl::OkStatus();
}

constexpr std::array<SwitchSetting, 13> kSettings = {{
    {"topology", "SPEC", "Be this whole topology; with --share, that of the network",
     ParseTopology},
    {"subnet", "PREFIX", "The addresses of a topology's hosts, in each family", ParseSubnets},
    {"share", "NAME", "Let the programs on this local fabric share the ports",
     [](Text text, SwitchConfig& config) {
       config.share = std::string(text);
       return absl::OkStatus();
     }},
    {"address", "IP/LEN", "The address that they share, in each family",
     [](Text text, SwitchConfig& config) {
       RETURN_IF_ERROR(Assign(config.shared_addresses, ParseAddresses(text)));
       return CheckOneOfEachFamily(config.shared_addresses);
     }},
    {"gateway", "HOP[@PLANE]", "Their next hop beyond that subnet",
     [](Text text, SwitchConfig& config) {
       config.gateways = std::string(text);
       return absl::OkStatus();
     }},
    {"profile", "CHIP", "Port speed and buffer, such as 102.4T:128x800G or 51.2T",
     [](Text text, SwitchConfig& config) { return Assign(config.profile, Profile::Parse(text)); }},
    {"scale", "N", "Divide the profile's rates and buffer by this; 100 by default",
     [](Text text, SwitchConfig& config) { return Assign(config.scale, ParseReal(text, 1, 1e4)); }},
    {"buffer-kib", "N", "The buffer that each switch's queues share", ParseBufferSize},
    {"alpha", "A", "A queue may be this many times the free buffer",
     [](Text text, SwitchConfig& config) {
       return Assign(config.buffer.alpha, ParseReal(text, 1.0 / 128, 128));
     }},
    {"pfc", "on|off", "Pause senders instead of trimming or dropping data",
     [](Text text, SwitchConfig& config) { return Assign(config.buffer.pfc, ParseFlag(text)); }},
    {"pfc-priority", "N", "The priority in PFC frames",
     [](Text text, SwitchConfig& config) {
       return Assign(config.buffer.pfc_priority, ParseWhole(text, 0, pfc::kPriorities - 1));
     }},
    {"busy-poll", "on|off", "Never sleep, for the least delay",
     [](Text text, SwitchConfig& config) { return Assign(config.busy_poll, ParseFlag(text)); }},
    {"eal", "ARGUMENTS", "Arguments for DPDK, with spaces between them",
     [](Text text, SwitchConfig& config) {
       config.eal = absl::StrSplit(text, ' ', absl::SkipWhitespace());
       return absl::OkStatus();
     }},
}};

absl::Status Apply(const SettingsEntry& entry, SwitchConfig& config) {
  // Arguments may hold commas, so those of an array could not be told apart.
  if (entry.is_array && entry.key == "eal") {
    return Invalid("eal must be one string, such as \"--no-huge -m 512\"");
  }
  const auto own = std::ranges::find(kSettings, entry.key, &SwitchSetting::name);
  if (own != kSettings.end()) {
    const absl::Status status = own->parse(absl::StripAsciiWhitespace(entry.value), config);
    return status.ok() ? status : Invalid(entry.key, ": ", status.message());
  }
  const std::span<const FabricSetting> common = FabricSettings();
  if (std::ranges::find(common, entry.key, &FabricSetting::name) != common.end()) {
    return ApplySetting(entry.key, entry.value, config.fabric);
  }
  const auto add_name = [](std::string* out, const auto& known) { *out += known.name; };
  return Invalid("there is no setting '", entry.key,
                 "'; there are: ", absl::StrJoin(kSettings, ", ", add_name), ", ",
                 absl::StrJoin(common, ", ", add_name));
}

// A topology's file has settings too, which all others override.
absl::Status ApplyAll(const std::vector<SettingsEntry>& entries, SwitchConfig& config,
                      Given& given) {
  for (const bool topologies : {true, false}) {
    for (const SettingsEntry& entry : entries) {
      if ((entry.key == "topology") != topologies) continue;
      RETURN_IF_ERROR(Located(entry.where, Apply(entry, config)));
      given[entry.key] = entry.where;
    }
  }
  return absl::OkStatus();
}

// Ports alone make one leaf, with a host on each.
Mode ChooseMode(const SwitchConfig& config) {
  if (!config.share.empty()) return Mode::kShare;
  const bool routed = !config.routes.empty() || std::ranges::any_of(config.ports, [](auto& port) {
    return !port.addresses.empty();
  });
  return routed && !config.has_topology ? Mode::kOneSwitch : Mode::kTopology;
}

absl::Status CheckCombination(const SwitchConfig& config, const Given& given) {
  const auto needs = [&](const char* setting, bool met, const char* what) {
    const auto found = given.find(setting);
    return found == given.end() || met ? absl::OkStatus()
                                       : Located(found->second, Invalid(setting, " needs ", what));
  };
  const bool shares = config.mode == Mode::kShare;
  RETURN_IF_ERROR(needs("address", shares, "share; a port's own address goes in its [[port]]"));
  RETURN_IF_ERROR(needs("gateway", shares, "share; otherwise write a [[route]]"));
  RETURN_IF_ERROR(needs("share", shares, "the name of a fabric"));
  RETURN_IF_ERROR(needs("share", given.contains("address"), "an address, such as 10.0.0.1/24"));
  RETURN_IF_ERROR(needs("subnet", config.mode == Mode::kTopology, "a topology, and no share"));
  RETURN_IF_ERROR(needs("scale", config.profile.has_value(), "a profile, such as 102.4T"));
  if (config.mode != Mode::kOneSwitch && !config.routes.empty()) {
    return Located(config.routes[0].where,
                   Invalid("routes and SIDs are for one switch; leave out topology and share"));
  }
  const auto marking = given.find(given.contains("ecn-min") ? "ecn-min" : "ecn-max");
  return Located(marking == given.end() ? "" : marking->second, CheckConfig(config.fabric));
}

// With rates and buffer divided alike, a queue takes as long to drain as it does in the chip.
absl::Status ApplyProfile(SwitchConfig& config, const Given& given) {
  const Profile& profile = *config.profile;
  if (!given.contains("link-gbps")) config.fabric.link_gbps = profile.port_gbps / config.scale;
  if (!given.contains("buffer-kib")) {
    config.buffer.bytes =
        profile.cell_bytes * static_cast<uint64_t>(profile.cell_count / config.scale);
  }
  config.buffer.cell_bytes = profile.cell_bytes;
  const uint32_t radix = config.has_topology ? Topology(config.fabric).Radix() : 0;
  if (radix <= profile.port_count) return absl::OkStatus();
  return Located(given.at("profile"),
                 Invalid("profile ", profile.name(), " has too few ports for radix ", radix,
                         "; choose one with more"));
}

}  // namespace

std::span<const SwitchSetting> SwitchSettings() { return kSettings; }

absl::StatusOr<SwitchConfig> SwitchConfig::Make(const SettingsFile& file,
                                                const std::vector<SettingsEntry>& options,
                                                const std::vector<std::string>& port_options) {
  SwitchConfig config;
  Given given;
  std::vector<SettingsEntry> entries = file.entries;
  entries.insert(entries.end(), options.begin(), options.end());
  RETURN_IF_ERROR(ApplyAll(entries, config, given));
  for (const SettingsTable& table : file.tables) RETURN_IF_ERROR(AddSection(table, config));
  for (const std::string& text : port_options) {
    ASSIGN_OR_RETURN(config.ports.emplace_back(), PortConfig::FromOption(text));
  }
  if (config.ports.empty()) {
    return Invalid("the switch has no ports; give --port DEVICE, or a file with [[port]]");
  }
  config.mode = ChooseMode(config);
  RETURN_IF_ERROR(CheckCombination(config, given));
  if (config.profile) RETURN_IF_ERROR(ApplyProfile(config, given));
  config.buffer.lossless = config.buffer.pfc;
  if (config.mode == Mode::kShare) {
    // A NIC does not drop what its own programs send, nor know that the network trims.
    config.buffer.lossless = true;
    if (!config.has_topology) config.fabric.trimming &= given.contains("trimming");
  }
  return config;
}

}  // namespace spraynic::standalone
