// Static routes: which neighbour takes the frames for a destination.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "lib/wire/address.h"
#include "lib/wire/ip_prefix.h"

namespace spraynic::neighbor {

// Six pairs of hexadecimal digits, with colons or hyphens between them.
std::optional<MacAddress> ParseMac(absl::string_view text);
std::string MacText(const MacAddress& mac);

// Whether it can be the address of one host.
bool IsUnicast(const IpAddress& address);

// A neighbour to look up, or its MAC address.
using Hop = std::variant<IpAddress, MacAddress>;
absl::StatusOr<Hop> ParseHop(absl::string_view text);

class NextHops {
 public:
  // A gateway is HOP, and a route is PREFIX=HOP. A HOP is an IP or MAC address, and holds on every
  // plane unless @PLANE follows it. A text may hold several, with commas between them.
  static absl::StatusOr<NextHops> Parse(const std::vector<std::string>& gateways,
                                        const std::vector<std::string>& routes, int plane_count);

  // Destinations in `subnet` need no gateway.
  void AddDirect(const IpPrefix& subnet) { routes_.push_back({.prefix = subnet}); }

  // By the longest prefix, and then by gateway, for which the destination's family goes first.
  // Empty if the destination is direct or nothing matches.
  std::optional<Hop> Find(const IpAddress& destination, int plane) const;

 private:
  struct StaticRoute {
    std::optional<IpPrefix> prefix;  // None for a gateway.
    std::optional<Hop> hop;
    std::optional<int> plane;
  };

  static absl::StatusOr<StaticRoute> ParseGateway(absl::string_view text, int plane_count);
  static absl::StatusOr<StaticRoute> ParseRoute(absl::string_view text, int plane_count);

  std::vector<StaticRoute> routes_;
};

}  // namespace spraynic::neighbor
