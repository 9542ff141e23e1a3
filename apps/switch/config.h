// A switch as its file and options describe it. Each `where` is FILE:LINE, or empty for an option.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "apps/switch/profile.h"
#include "lib/fabric/route_table.h"
#include "lib/fabric/settings_file.h"
#include "lib/fabric/traffic_manager.h"
#include "lib/neighbor/next_hops.h"

namespace spraynic::standalone {

struct PortConfig {
  // DEVICE or DEVICE@HOST.
  static absl::StatusOr<PortConfig> FromOption(absl::string_view text);

  // The name after `fabric:`, if the device is a local fabric.
  std::optional<std::string> fabric() const;

  std::string where;
  std::string name;  // In lower case.
  std::string device;
  std::vector<IpPrefix> addresses;
  std::optional<MacAddress> peer_mac;
  std::optional<bool> last_hop;
  // Its place in a topology.
  std::optional<uint32_t> host;
  std::optional<uint32_t> plane;
  std::string link;
};

// A [[route]] or a [[sid]].
struct RouteConfig {
  std::string where;
  RouteEntry entry;  // With no adjacencies yet.
  std::vector<std::string> ports;
  std::vector<neighbor::Hop> vias;
};

struct SwitchConfig {
  enum class Mode : uint8_t { kOneSwitch, kTopology, kShare };

  // Options come after the file, and so override its settings and add to its ports.
  static absl::StatusOr<SwitchConfig> Make(const SettingsFile& file,
                                           const std::vector<SettingsEntry>& options,
                                           const std::vector<std::string>& port_options);

  Mode mode = Mode::kOneSwitch;
  FabricConfig fabric{.link_gbps = 0, .hop_delay = 0, .ecn_last_hop = true};
  bool has_topology = false;      // With kShare, that of the network outside.
  std::vector<IpPrefix> subnets;  // Of a topology's hosts.
  BufferConfig buffer;
  std::optional<Profile> profile;
  double scale = 100;
  bool busy_poll = false;
  std::vector<std::string> eal;

  std::string share;
  std::vector<IpPrefix> shared_addresses;
  std::string gateways;

  std::vector<PortConfig> ports;
  std::vector<RouteConfig> routes;
};

// Those beyond the FabricSettings.
struct SwitchSetting {
  const char* name;
  const char* placeholder;
  const char* help;
  absl::Status (*parse)(absl::string_view text, SwitchConfig& config);
};
std::span<const SwitchSetting> SwitchSettings();

// Reads one [[port]], [[route]] or [[sid]].
absl::Status AddSection(const SettingsTable& table, SwitchConfig& config);

}  // namespace spraynic::standalone
