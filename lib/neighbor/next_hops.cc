#include "lib/neighbor/next_hops.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lib/base/status.h"

namespace spraynic::neighbor {
namespace {

using Text = absl::string_view;

// What comes before `separator`, and what comes after if it is there.
std::pair<Text, std::optional<Text>> Cut(Text text, char separator) {
  const size_t at = text.find(separator);
  const Text before = absl::StripAsciiWhitespace(text.substr(0, at));
  if (at == Text::npos) return {before, std::nullopt};
  return {before, absl::StripAsciiWhitespace(text.substr(at + 1))};
}

}  // namespace

std::optional<MacAddress> ParseMac(Text text) {
  const std::vector<Text> pairs = absl::StrSplit(text, absl::ByAnyChar(":-"));
  MacAddress mac{};
  if (pairs.size() != mac.size()) return std::nullopt;
  for (size_t i = 0; i < mac.size(); ++i) {
    if (pairs[i].size() != 2 || !std::ranges::all_of(pairs[i], absl::ascii_isxdigit)) {
      return std::nullopt;
    }
    mac[i] = absl::HexStringToBytes(pairs[i])[0];
  }
  return mac;
}

std::string MacText(const MacAddress& mac) {
  return absl::StrJoin(
      mac, ":", [](std::string* out, uint8_t byte) { absl::StrAppendFormat(out, "%02x", byte); });
}

bool IsUnicast(const IpAddress& address) {
  constexpr uint32_t kFirstIpv4Multicast = 0xe0000000;
  if (address.is_v4()) return address.low32() != 0 && address.low32() < kFirstIpv4Multicast;
  return address != IpAddress{} && !address.is_multicast();
}

absl::StatusOr<Hop> ParseHop(Text text) {
  if (const std::optional<MacAddress> mac = ParseMac(text)) return *mac;
  const absl::StatusOr<IpAddress> address = IpAddress::Parse(text);
  if (address.ok() && IsUnicast(*address)) return *address;
  return absl::InvalidArgumentError(
      absl::StrCat("'", text, "' is not the IP or MAC address of a neighbour"));
}

absl::StatusOr<NextHops::StaticRoute> NextHops::ParseGateway(Text text, int plane_count) {
  const auto [hop_text, plane_text] = Cut(text, '@');
  StaticRoute route;
  ASSIGN_OR_RETURN(route.hop, ParseHop(hop_text));
  if (!plane_text) return route;
  int& plane = route.plane.emplace();
  if (absl::SimpleAtoi(*plane_text, &plane) && plane >= 0 && plane < plane_count) return route;
  return absl::InvalidArgumentError(absl::StrCat("the planes are 0 to ", plane_count - 1));
}

absl::StatusOr<NextHops::StaticRoute> NextHops::ParseRoute(Text text, int plane_count) {
  const auto [prefix_text, hop_text] = Cut(text, '=');
  if (!hop_text) return absl::InvalidArgumentError("it names no next hop");
  ASSIGN_OR_RETURN(StaticRoute route, ParseGateway(*hop_text, plane_count));
  ASSIGN_OR_RETURN(route.prefix, IpPrefix::Parse(prefix_text));
  return route;
}

absl::StatusOr<NextHops> NextHops::Parse(const std::vector<std::string>& gateways,
                                         const std::vector<std::string>& routes, int plane_count) {
  NextHops hops;
  const auto add = [&](const std::vector<std::string>& texts, auto parse, Text kind, Text form) {
    const std::string all = absl::StrJoin(texts, ",");
    for (const Text text : absl::StrSplit(all, ',', absl::SkipWhitespace())) {
      const absl::StatusOr<StaticRoute> route = parse(text, plane_count);
      if (!route.ok()) {
        return absl::InvalidArgumentError(
            absl::StrCat(kind, " '", text, "': ", route.status().message(), "; write ", form));
      }
      hops.routes_.push_back(*route);
    }
    return absl::OkStatus();
  };
  RETURN_IF_ERROR(add(gateways, ParseGateway, "gateway", "HOP[@PLANE], such as 10.0.0.254"));
  RETURN_IF_ERROR(
      add(routes, ParseRoute, "route", "PREFIX=HOP[@PLANE], such as 10.1.0.0/16=10.0.0.254"));
  return hops;
}

std::optional<Hop> NextHops::Find(const IpAddress& destination, int plane) const {
  const auto rank = [&](const StaticRoute& route) {
    const IpAddress* via = route.hop ? std::get_if<IpAddress>(&*route.hop) : nullptr;
    return std::tuple(route.prefix ? route.prefix->length : -1, route.plane.has_value(),
                      route.hop.has_value(), via == nullptr || via->is_v4() == destination.is_v4());
  };
  const StaticRoute* best = nullptr;
  for (const StaticRoute& route : routes_) {
    if (route.plane.value_or(plane) != plane) continue;
    if (route.prefix && !route.prefix->Contains(destination)) continue;
    if (best == nullptr || rank(route) > rank(*best)) best = &route;
  }
  return best == nullptr ? std::nullopt : best->hop;
}

}  // namespace spraynic::neighbor
