// The route table of a switch: what its addresses imply, and what its file says.
#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "apps/switch/layout.h"
#include "lib/base/invalid.h"
#include "lib/base/status.h"

namespace spraynic::standalone {
namespace {

// Multicast, broadcast and link-local addresses, which no default route may carry off their link.
constexpr const char* kNeverRouted[] = {"224.0.0.0/3", "ff00::/8", "fe80::/10"};
// Loopback and unspecified addresses, which belong on no wire (RFC 1812 §5.3.7, RFC 4291 §2.5).
constexpr const char* kMartians[] = {"127.0.0.0/8", "::/127"};

class TableBuilder {
 public:
  explicit TableBuilder(Layout& layout) : layout_(layout) {}

  // Ports on one subnet have equal cost.
  void AddImplied(const IpPrefix& prefix, RouteEntry::Action action,
                  std::optional<Adjacency> adjacency = std::nullopt) {
    const auto [found, is_new] = indices_.try_emplace(prefix.ToString(), entries_.size());
    if (is_new) entries_.push_back({.action = action, .prefix = prefix});
    RouteEntry& entry = entries_[found->second];
    if (adjacency && entry.action == action) entry.adjacencies.push_back(*adjacency);
  }

  void AddAddresses(const PortLayout& port) {
    for (const IpPrefix& own : port.config.addresses) {
      if (port.wiring) {
        AddImplied({own.address}, RouteEntry::kForward, Adjacency{port.first_link});
        continue;
      }
      AddImplied({own.address}, RouteEntry::kLocal);
      if (own.length == kAddressBits || layout_.config.mode != SwitchConfig::Mode::kOneSwitch)
        continue;
      AddImplied(own.Network(), RouteEntry::kForward,
                 Adjacency{port.first_link, via::kDestination});
    }
  }

  absl::Status Add(const RouteConfig& route) {
    const std::string prefix = route.entry.prefix.ToString();
    if (!indices_.try_emplace(prefix, entries_.size()).second) {
      return Invalid(prefix,
                     " already has a route, a SID or a port's address; for ECMP, give one "
                     "route several ports");
    }
    RouteEntry& entry = entries_.emplace_back(route.entry);
    for (size_t i = 0; i < std::max(route.ports.size(), route.vias.size()); ++i) {
      ASSIGN_OR_RETURN(const size_t port,
                       route.ports.empty()
                           ? PortTowards(route.vias[i])
                           : layout_.FindPort(route.ports[std::min(i, route.ports.size() - 1)]));
      ASSIGN_OR_RETURN(const Via next, route.vias.empty() ? via::kPeer : Number(route.vias[i]));
      entry.adjacencies.push_back({layout_.ports[port].first_link, next});
    }
    return absl::OkStatus();
  }

  std::vector<RouteEntry> Finish() && { return std::move(entries_); }

 private:
  static constexpr size_t kMaxGateways = 1024;

  absl::StatusOr<size_t> PortTowards(const neighbor::Hop& hop) const {
    const IpAddress* address = std::get_if<IpAddress>(&hop);
    const auto reaches = [&](const IpPrefix& own) { return own.Contains(*address); };
    for (size_t i = 0; address != nullptr && i < layout_.ports.size(); ++i) {
      if (std::ranges::any_of(layout_.ports[i].config.addresses, reaches)) return i;
    }
    return Invalid("its via is on no port's subnet; name the port too");
  }

  absl::StatusOr<Via> Number(const neighbor::Hop& hop) {
    std::vector<neighbor::Hop>& gateways = layout_.gateways;
    const size_t index = std::ranges::find(gateways, hop) - gateways.begin();
    if (index == kMaxGateways) return Invalid("a switch has at most ", kMaxGateways, " vias");
    if (index == gateways.size()) gateways.push_back(hop);
    return via::kFirstGateway + index;
  }

  Layout& layout_;
  std::vector<RouteEntry> entries_;
  absl::flat_hash_map<std::string, size_t> indices_;
};

// A port with no address of a family borrows one. In a topology each switch has its uSID.
void ChooseErrorSources(Layout& layout) {
  std::vector<IpAddress> all;
  for (const PortLayout& port : layout.ports) {
    if (port.wiring) continue;
    for (const IpPrefix& own : port.config.addresses) {
      layout.links[port.first_link].addresses.push_back(own.address);
      all.push_back(own.address);
    }
  }
  for (PipelinePort& link : layout.links) {
    link.addresses.insert(link.addresses.end(), all.begin(), all.end());
    const uint32_t usid = layout.topology->switches()[link.entrance.node].usid;
    if (usid == Switch::kNoUsid) continue;
    IpAddress& sid = link.addresses.emplace_back();
    Store32(sid.bytes.data(), kUsidBlock);
    Store16(&sid.bytes[4], usid);
  }
}

// So that a switch with no addresses can still say what went wrong.
void AddSidAsErrorSource(Layout& layout) {
  const auto sid = std::ranges::find_if(layout.routes->entries(), &RouteEntry::is_sid);
  if (sid == layout.routes->entries().end()) return;
  for (PipelinePort& link : layout.links) link.addresses.push_back(sid->prefix.address);
}

}  // namespace

absl::Status MakeRoutes(Layout& layout) {
  TableBuilder builder(layout);
  for (const char* text : kNeverRouted) {
    builder.AddImplied(*IpPrefix::Parse(text), RouteEntry::kLocal);
  }
  for (const char* text : kMartians) {
    builder.AddImplied(*IpPrefix::Parse(text), RouteEntry::kBlackhole);
  }
  for (const IpPrefix& subnet : layout.config.subnets) {
    builder.AddImplied(subnet, RouteEntry::kHosts);
  }
  for (const PortLayout& port : layout.ports) builder.AddAddresses(port);
  for (const RouteConfig& route : layout.config.routes) {
    RETURN_IF_ERROR(Located(route.where, builder.Add(route)));
  }
  layout.routes = std::make_unique<RouteTable>(std::move(builder).Finish());
  ChooseErrorSources(layout);
  AddSidAsErrorSource(layout);
  return absl::OkStatus();
}

}  // namespace spraynic::standalone
