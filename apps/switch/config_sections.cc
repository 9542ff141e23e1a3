// The [[port]], [[route]] and [[sid]] sections of a switch's file.
#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "apps/switch/config.h"
#include "apps/switch/values.h"
#include "lib/base/invalid.h"
#include "lib/base/ports.h"
#include "lib/base/status.h"

namespace spraynic::standalone {
namespace {

using Text = absl::string_view;

constexpr size_t kMaxRoutes = 8192;
constexpr size_t kMaxNameSize = 32;

// The keys of one section. The first error is kept, with the line of its key.
class Section {
 public:
  Section(const SettingsTable& table, std::initializer_list<Text> keys) : table_(table) {
    for (const SettingsEntry& entry : table.entries) {
      if (std::ranges::count(keys, entry.key) != 0) continue;
      status_.Update(Located(entry.where, Invalid("a [[", table.name, "]] has no key '", entry.key,
                                                  "'; it has ", absl::StrJoin(keys, ", "),
                                                  ", and settings go before the first section")));
    }
  }

  const SettingsEntry* Find(Text key) const {
    const auto found = std::ranges::find(table_.entries, key, &SettingsEntry::key);
    return found == table_.entries.end() ? nullptr : &*found;
  }

  template <typename Target, typename Parse>
  void Read(Text key, Target& target, Parse parse) {
    const SettingsEntry* entry = Find(key);
    if (entry == nullptr) return;
    auto value = parse(absl::StripAsciiWhitespace(entry->value));
    if (!value.ok()) return Fail(key, key, ": ", value.status().message());
    target = *std::move(value);
  }

  void Require(Text key, Text example) {
    if (Find(key) != nullptr) return;
    Fail(key, "a [[", table_.name, "]] needs a key such as ", key, " = \"", example, "\"");
  }

  template <typename... Pieces>
  void Fail(Text key, const Pieces&... pieces) {
    const SettingsEntry* entry = Find(key);
    status_.Update(Located(entry != nullptr ? entry->where : table_.where, Invalid(pieces...)));
  }

  const absl::Status& status() const { return status_; }

 private:
  const SettingsTable& table_;
  absl::Status status_;
};

absl::StatusOr<std::string> AsIs(Text text) { return std::string(text); }

absl::StatusOr<uint32_t> ParseHost(Text text) {
  return ParseWhole(text, 0, host_address::kMaxHosts);
}

// A name must be one word at the prompt, and must not be taken for a port's number.
absl::StatusOr<std::string> ParseName(Text text) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("._-", c); };
  if (!text.empty() && text.size() <= kMaxNameSize && absl::ascii_isalpha(text[0]) &&
      std::ranges::all_of(text, allowed) && !absl::EqualsIgnoreCase(text, "all")) {
    return absl::AsciiStrToLower(text);
  }
  return Invalid("'", text, "' cannot name a port; use up to ", kMaxNameSize,
                 " letters, digits, '.', '_' and '-', starting with a letter, and not 'all'");
}

absl::StatusOr<MacAddress> ParseMac(Text text) {
  if (const std::optional<MacAddress> mac = neighbor::ParseMac(text)) return *mac;
  return Invalid("'", text, "' is not a MAC address such as 02:00:00:00:00:01");
}

absl::StatusOr<std::vector<neighbor::Hop>> ParseVias(Text text) {
  std::vector<neighbor::Hop> vias;
  for (const std::string& item : SplitList(text)) {
    ASSIGN_OR_RETURN(vias.emplace_back(), neighbor::ParseHop(item));
  }
  return vias;
}

absl::StatusOr<IpPrefix> ParseNetwork(Text text) {
  if (absl::EqualsIgnoreCase(text, "default")) return Invalid("write 0.0.0.0/0 or ::/0");
  ASSIGN_OR_RETURN(const IpPrefix prefix, IpPrefix::Parse(text));
  if (prefix == prefix.Network()) return prefix;
  return Invalid("'", text, "' has bits set past its length; write ", prefix.Network().ToString());
}

absl::Status AddPort(const SettingsTable& table, SwitchConfig& config) {
  Section section(table,
                  {"device", "name", "address", "peer-mac", "last-hop", "host", "plane", "link"});
  PortConfig& port = config.ports.emplace_back();
  section.Require("device", "af_packet:eth1");
  if (const SettingsEntry* device = section.Find("device"); device != nullptr && device->is_array) {
    section.Fail("device", "a [[port]] has one device; write a [[port]] for each");
  }
  section.Read("device", port, PortConfig::FromOption);
  port.where = table.where;
  if (port.host && section.Find("host") != nullptr) {
    section.Fail("host", "the device already names host ", *port.host, "; give it once");
  }
  section.Read("name", port.name, ParseName);
  section.Read("address", port.addresses, ParseAddresses);
  section.Read("peer-mac", port.peer_mac, ParseMac);
  section.Read("last-hop", port.last_hop, ParseFlag);
  section.Read("host", port.host, ParseHost);
  section.Read("plane", port.plane, [](Text text) { return ParseWhole(text, 0, kMaxPorts - 1); });
  section.Read("link", port.link, AsIs);
  return section.status();
}

RouteConfig& StartRoute(Section& section, const SettingsTable& table, SwitchConfig& config) {
  RouteConfig& route = config.routes.emplace_back(RouteConfig{.where = table.where});
  if (config.routes.size() > kMaxRoutes) {
    section.Fail("", "a switch has at most ", kMaxRoutes, " routes and SIDs");
  }
  section.Require("prefix", "fcbb:bb00:100::/48");
  section.Read("prefix", route.entry.prefix, ParseNetwork);
  section.Read("port", route.ports, [](Text text) -> absl::StatusOr<std::vector<std::string>> {
    return SplitList(absl::AsciiStrToLower(text));
  });
  section.Read("via", route.vias, ParseVias);
  if (route.ports.size() > 1 && !route.vias.empty() && route.vias.size() != route.ports.size()) {
    section.Fail("via", "give one via for each port");
  }
  return route;
}

bool HasNextHop(const RouteConfig& route) { return !route.ports.empty() || !route.vias.empty(); }

absl::Status AddRoute(const SettingsTable& table, SwitchConfig& config) {
  Section section(table, {"prefix", "port", "via", "blackhole"});
  RouteConfig& route = StartRoute(section, table, config);
  bool blackhole = false;
  section.Read("blackhole", blackhole, ParseFlag);
  if (blackhole) route.entry.action = RouteEntry::kBlackhole;
  if (blackhole == HasNextHop(route)) {
    section.Fail("", "a [[route]] needs a port or a via, or else blackhole = true");
  }
  return section.status();
}

struct Behavior {
  const char* name;
  RouteEntry::Action action;
  bool has_next_hop;
};

constexpr std::array<Behavior, 8> kBehaviors = {{{"uN", RouteEntry::kNextCsid, false},
                                                 {"uA", RouteEntry::kNextCsid, true},
                                                 {"uDT", RouteEntry::kDecapsulate, false},
                                                 {"uDX", RouteEntry::kDecapsulate, true},
                                                 {"End", RouteEntry::kEnd, false},
                                                 {"End.X", RouteEntry::kEnd, true},
                                                 {"End.DT46", RouteEntry::kDecapsulate, false},
                                                 {"End.DX", RouteEntry::kDecapsulate, true}}};

absl::StatusOr<Behavior> ParseBehavior(Text text) {
  for (const Behavior& behavior : kBehaviors) {
    if (absl::EqualsIgnoreCase(text, behavior.name)) return behavior;
  }
  const auto add_name = [](std::string* out, const Behavior& each) { *out += each.name; };
  return Invalid("'", text, "' is none of ", absl::StrJoin(kBehaviors, ", ", add_name));
}

absl::StatusOr<RouteEntry::Action> ParseFlavor(Text text) {
  if (absl::EqualsIgnoreCase(text, "next-csid")) return RouteEntry::kNextCsid;
  if (absl::EqualsIgnoreCase(text, "replace-csid")) return RouteEntry::kReplaceCsid;
  return Invalid("'", text, "' is neither next-csid nor replace-csid");
}

// The CSID is what the prefix has after the block.
void ReadFormat(Section& section, RouteEntry& entry) {
  const bool replaces = entry.action == RouteEntry::kReplaceCsid;
  int block = replaces ? 48 : 32;
  section.Read("block-bits", block, [](Text text) { return ParseWhole(text, 8, 120); });
  const int csid = entry.prefix.length - block;
  const bool fits = replaces ? (csid == 16 || csid == 32) && entry.prefix.length < kAddressBits
                             : csid > 0 && csid % 8 == 0;
  if (block % 8 != 0) return section.Fail("block-bits", "block-bits must be a multiple of 8");
  if (!fits) {
    return section.Fail("prefix", "the prefix must be the ", block,
                        " bits of block-bits and then a CSID of ",
                        replaces ? "16 or 32 bits" : "whole bytes", ", such as /", block + 16);
  }
  entry.format = CsidFormat(block, csid);
}

absl::Status AddSid(const SettingsTable& table, SwitchConfig& config) {
  Section section(table, {"prefix", "behavior", "flavor", "block-bits", "port", "via"});
  RouteConfig& route = StartRoute(section, table, config);
  RouteEntry& entry = route.entry;
  Behavior behavior = kBehaviors[0];
  section.Require("behavior", behavior.name);
  section.Read("behavior", behavior, ParseBehavior);
  entry.action = behavior.action;
  if (section.Find("flavor") != nullptr && entry.action != RouteEntry::kEnd) {
    section.Fail("flavor", "only End and End.X take a flavor");
  }
  section.Read("flavor", entry.action, ParseFlavor);
  if (entry.prefix.address.is_v4()) section.Fail("prefix", "a SID is an IPv6 prefix");
  if (behavior.has_next_hop != HasNextHop(route)) {
    section.Fail("behavior", behavior.name, behavior.has_next_hop ? " needs a" : " takes no",
                 " port or via");
  }
  if (entry.action == RouteEntry::kNextCsid || entry.action == RouteEntry::kReplaceCsid) {
    ReadFormat(section, entry);
  }
  return section.status();
}

}  // namespace

absl::Status AddSection(const SettingsTable& table, SwitchConfig& config) {
  if (table.name == "port") return AddPort(table, config);
  if (table.name == "route") return AddRoute(table, config);
  if (table.name == "sid") return AddSid(table, config);
  return Located(table.where, Invalid("there is no [[", table.name,
                                      "]]; there are [[port]], [[route]] and [[sid]]"));
}

// A socket's path may have an @ too, so only digits after the last one are a host.
absl::StatusOr<PortConfig> PortConfig::FromOption(Text text) {
  text = absl::StripAsciiWhitespace(text);
  const size_t at = text.rfind('@');
  const Text host = at == Text::npos ? "" : text.substr(at + 1);
  if (host.empty() || !std::ranges::all_of(host, absl::ascii_isdigit)) {
    return PortConfig{.device = std::string(text)};
  }
  ASSIGN_OR_RETURN(const uint32_t number, ParseHost(host));
  return PortConfig{.device = std::string(text.substr(0, at)), .host = number};
}

std::optional<std::string> PortConfig::fabric() const {
  constexpr Text kPrefix = "fabric:";
  if (!absl::StartsWithIgnoreCase(device, kPrefix)) return std::nullopt;
  return device.substr(kPrefix.size());
}

}  // namespace spraynic::standalone
