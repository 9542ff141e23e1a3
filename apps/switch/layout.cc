// The places of a switch's ports. Its routes are in layout_routes.cc.
#include "apps/switch/layout.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "apps/switch/values.h"
#include "lib/base/invalid.h"
#include "lib/base/status.h"

namespace spraynic::standalone {
namespace {

using Mode = SwitchConfig::Mode;

absl::Status PortError(const PortConfig& port, const absl::Status& status) {
  if (status.ok()) return status;
  return Located(port.where, Invalid("port '", port.device, "': ", status.message()));
}

SwitchWiring WiringOf(const std::vector<IpPrefix>& prefixes, const std::vector<uint32_t>& hosts) {
  SwitchWiring wiring;
  std::ranges::copy(prefixes, wiring.place.prefixes.begin());
  wiring.place.prefix_count = prefixes.size();
  std::ranges::copy(hosts, wiring.place.hosts.begin());
  wiring.place.host_count = hosts.size();
  return wiring;
}

void AddLinks(PortLayout& port, const std::vector<Channel>& entrances, Layout& layout) {
  port.first_link = layout.links.size();
  port.link_count = entrances.size();
  for (const Channel& entrance : entrances) {
    layout.links.push_back({.entrance = entrance, .last_hop = port.config.last_hop.value_or(true)});
  }
}

absl::Status RefusePlace(const PortConfig& port) {
  if (!port.host && !port.plane && port.link.empty()) return absl::OkStatus();
  return Invalid("host, plane and link are for a switch that is a topology, and shares no ports");
}

absl::Status PlaceOnOneSwitch(Layout& layout) {
  layout.topology = Topology::LoneSwitch(layout.ports.size());
  for (PortLayout& port : layout.ports) {
    RETURN_IF_ERROR(PortError(port.config, RefusePlace(port.config)));
    AddLinks(port, {layout.topology->Uplink(layout.links.size(), 0)}, layout);
    if (!port.config.fabric()) continue;
    if (!CheckOneOfEachFamily(port.config.addresses).ok()) {
      return PortError(port.config, Invalid("it needs the address of its programs, at most one ",
                                            "in each family, such as address = \"10.0.1.1\""));
    }
    port.wiring = WiringOf(port.config.addresses, {0});
  }
  return absl::OkStatus();
}

absl::StatusOr<uint32_t> SharedHost(const SwitchConfig& config, size_t plane_count) {
  if (!config.has_topology) return 0;
  const Topology topology(config.fabric);
  RETURN_IF_ERROR(topology.CheckPortCount(plane_count));
  return topology.HostWith(config.shared_addresses.front(), config.shared_addresses.back());
}

// Plane p of the fabric is patched through to port p.
absl::Status PlaceShared(Layout& layout) {
  SwitchConfig& config = layout.config;
  const uint16_t planes = layout.ports.size();
  if (planes > kMaxPorts) return Invalid("at most ", kMaxPorts, " ports can be shared as planes");
  ASSIGN_OR_RETURN(const uint32_t host, SharedHost(config, planes));
  ASSIGN_OR_RETURN(layout.shared_hops, neighbor::NextHops::Parse({config.gateways}, {}, planes));
  for (const IpPrefix& own : config.shared_addresses) {
    // In a topology the subnet spans every switch.
    if (!config.has_topology) layout.shared_hops.AddDirect(own);
  }
  if (!config.has_topology) config.fabric.topology.planes = planes;
  layout.topology = Topology::LoneSwitch(2 * planes);
  std::vector<Channel> inner;
  for (uint16_t plane = 0; plane < planes; ++plane) {
    PortLayout& port = layout.ports[plane];
    RETURN_IF_ERROR(PortError(port.config, RefusePlace(port.config)));
    if (port.config.fabric() || !port.config.addresses.empty()) {
      return PortError(port.config,
                       Invalid("a shared port is a DPDK device with no address of its own"));
    }
    port.config.last_hop = port.config.last_hop.value_or(false);
    AddLinks(port, {layout.topology->Uplink(plane, 0)}, layout);
    layout.links.back().patch = Adjacency{static_cast<uint16_t>(planes + plane)};
    inner.push_back(layout.topology->Uplink(planes + plane, 0));
  }
  PortLayout& fabric = layout.ports.emplace_back();
  fabric.config = {.name = std::to_string(planes), .device = "fabric:" + config.share};
  fabric.wiring = WiringOf(config.shared_addresses, {host});
  fabric.wiring->place.source_routed = config.has_topology;
  AddLinks(fabric, inner, layout);
  for (uint16_t plane = 0; plane < planes; ++plane) {
    layout.links[planes + plane].patch = Adjacency{plane, via::kDestination};
  }
  return absl::OkStatus();
}

// Hands out the links of a topology.
class Placer {
 public:
  explicit Placer(Layout& layout) : layout_(layout), topology_(*layout.topology) {}

  absl::Status Place(PortLayout& port) {
    PortConfig& config = port.config;
    if (config.host && *config.host >= topology_.host_count()) {
      return Invalid("there is no host ", *config.host, "; choose from 0 to ",
                     topology_.host_count() - 1);
    }
    if (config.plane && *config.plane >= topology_.port_count()) {
      return Invalid("there is no plane ", *config.plane, "; choose from 0 to ",
                     topology_.port_count() - 1);
    }
    RETURN_IF_ERROR(config.fabric()       ? PlaceFabric(port)
                    : config.link.empty() ? PlaceOnHost(port)
                                          : PlaceOnLink(port));
    const IpPrefix* full = config.host ? SubnetWithout(*config.host) : nullptr;
    if (full == nullptr) return absl::OkStatus();
    return Invalid("host ", *config.host, " has no address in ", full->ToString(),
                   "; give a larger subnet");
  }

 private:
  const IpPrefix* SubnetWithout(uint32_t host) const {
    for (const IpPrefix& subnet : layout_.config.subnets) {
      if (!subnet.Contains(subnet.AddressOf(host))) return &subnet;
    }
    return nullptr;
  }

  bool IsFree(uint32_t host, uint32_t plane) const {
    return !taken_.contains(topology_.Uplink(host, plane).link);
  }

  absl::Status Take(PortLayout& port, const std::vector<Channel>& entrances) {
    for (const Channel& entrance : entrances) {
      if (taken_.insert(entrance.link).second) continue;
      return Invalid("another port is already ",
                     topology_.PartName(topology_.LinkPart(entrance.link)));
    }
    AddLinks(port, entrances, layout_);
    return absl::OkStatus();
  }

  absl::Status PlaceOnLink(PortLayout& port) {
    PortConfig& config = port.config;
    if (config.host || config.plane) return Invalid("give a link, or else a host and plane");
    ASSIGN_OR_RETURN(const Channel entrance, topology_.FindEntrance(config.link));
    if (const ChannelInfo link = topology_.DescribeChannel(entrance.queue()); link.from.is_host) {
      config.host = link.from.index;
      config.plane = link.host_port;
    }
    config.last_hop = config.last_hop.value_or(config.host.has_value());
    return Take(port, {entrance});
  }

  // The first free link that agrees with what was given.
  absl::Status PlaceOnHost(PortLayout& port) {
    PortConfig& config = port.config;
    const uint32_t planes = topology_.port_count();
    const bool named = config.host && config.plane;
    for (uint32_t place = 0; place < topology_.host_count() * planes; ++place) {
      const uint32_t host = place / planes, plane = place % planes;
      if (config.host.value_or(host) != host || config.plane.value_or(plane) != plane) continue;
      if (!named && !IsFree(host, plane)) continue;
      config.host = host;
      config.plane = plane;
      return Take(port, {topology_.Uplink(host, plane)});
    }
    return Invalid("other ports have every link that it could be; choose a larger topology");
  }

  // With no host, it takes those that no port has.
  absl::Status PlaceFabric(PortLayout& port) {
    const PortConfig& config = port.config;
    if (config.plane || !config.link.empty() || !config.addresses.empty()) {
      return Invalid("in a topology a fabric takes a host, but no plane, link or address");
    }
    std::vector<uint32_t> hosts;
    std::vector<Channel> entrances;
    for (uint32_t turn = 0; turn < topology_.host_count() && hosts.size() < SwitchWiring::kMaxHosts;
         ++turn) {
      const uint32_t host = topology_.SpreadHost(turn);
      bool free = SubnetWithout(host) == nullptr;
      for (uint32_t plane = 0; plane < topology_.port_count(); ++plane) free &= IsFree(host, plane);
      if (config.host ? host != *config.host : !free) continue;
      hosts.push_back(host);
      for (uint32_t plane = 0; plane < topology_.port_count(); ++plane) {
        entrances.push_back(topology_.Uplink(host, plane));
      }
    }
    if (hosts.empty()) return Invalid("other ports have every host; give each port a host");
    port.wiring = WiringOf(layout_.config.subnets, hosts);
    port.wiring->place.numbered = port.wiring->place.source_routed = true;
    return Take(port, entrances);
  }

  Layout& layout_;
  const Topology& topology_;
  std::set<uint32_t> taken_;
};

constexpr int kLastTurn = 3;

// Ports that say most about their place go first.
int TurnOf(const PortConfig& given) {
  if (given.fabric()) return given.host ? 0 : kLastTurn;
  return !given.link.empty() || (given.host && given.plane) ? 0 : given.host ? 1 : 2;
}

absl::Status PlaceInTopology(Layout& layout) {
  SwitchConfig& config = layout.config;
  TopologySpec& spec = config.fabric.topology;
  if (!config.has_topology) {
    spec = {.planes = 1, .radix = std::max<int>(spec.radix, 2 * layout.ports.size())};
  }
  layout.topology = std::make_unique<Topology>(config.fabric);
  if (config.subnets.empty()) {
    config.subnets = {IpPrefix{HostIpv4(0), kAddressBits - 18}.Network(),
                      IpPrefix{HostIpv6(0), 64}.Network()};
  }
  Placer placer(layout);
  for (int turn = 0; turn <= kLastTurn; ++turn) {
    for (PortLayout& port : layout.ports) {
      // Placing a port fills in its place, which makes its turn one that has passed.
      if (TurnOf(port.config) == turn) RETURN_IF_ERROR(PortError(port.config, placer.Place(port)));
    }
  }
  return absl::OkStatus();
}

absl::Status NamePorts(Layout& layout) {
  for (PortConfig port : layout.config.ports) {
    if (port.name.empty()) port.name = std::to_string(layout.ports.size());
    if (layout.ports.size() == Layout::kMaxDevices) {
      return PortError(port, Invalid("a switch has at most ", Layout::kMaxDevices, " ports"));
    }
    for (const PortLayout& earlier : layout.ports) {
      if (earlier.config.name != port.name && earlier.config.device != port.device) continue;
      return PortError(port, Invalid("port ", earlier.config.name, " has that name or device too"));
    }
    layout.ports.push_back({.config = std::move(port)});
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Layout> Layout::Make(SwitchConfig config) {
  Layout layout{.config = std::move(config)};
  RETURN_IF_ERROR(NamePorts(layout));
  const Mode mode = layout.config.mode;
  if (mode == Mode::kOneSwitch) layout.config.fabric.topology.planes = 1;
  RETURN_IF_ERROR(mode == Mode::kOneSwitch ? PlaceOnOneSwitch(layout)
                  : mode == Mode::kShare   ? PlaceShared(layout)
                                           : PlaceInTopology(layout));
  RETURN_IF_ERROR(MakeRoutes(layout));
  return layout;
}

absl::StatusOr<size_t> Layout::FindPort(absl::string_view name) const {
  for (size_t i = 0; i < ports.size(); ++i) {
    if (name == ports[i].config.name || name == std::to_string(i)) return i;
  }
  const auto add_name = [](std::string* out, const PortLayout& port) { *out += port.config.name; };
  return Invalid("there is no port '", name,
                 "'; there are: ", absl::StrJoin(ports, ", ", add_name));
}

}  // namespace spraynic::standalone
