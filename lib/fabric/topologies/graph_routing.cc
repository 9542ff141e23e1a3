#include "lib/fabric/topologies/graph_routing.h"

#include <algorithm>
#include <array>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "lib/base/ports.h"
#include "lib/fabric/search.h"
#include "lib/fabric/topologies/detours.h"
#include "lib/fabric/topologies/switch_graph.h"

namespace spraynic {
namespace {

using PathSet = SwitchGraph::PathSet;

// The paths from one port of a host to one port of another.
struct Leg {
  const PathSet* set = nullptr;  // Listed from the switch with the lower number.
  uint16_t from = 0;
  uint16_t to = 0;
  uint8_t arrival_port = 0;
};

// From one class of hosts to another.
struct PairPaths final : PathFinder {
  UsidList Find(uint32_t /*source*/, uint32_t destination, uint32_t port,
                uint32_t slot) const override {
    const SlotUse use = UseOf(slot);
    const Leg& leg = LegOf(port, use);
    const auto& [nodes, count] = leg.set->paths[use.turn % leg.set->paths.size()];
    UsidList path;
    // The first switch needs no uSID of its own, and gives up its place if the address is full.
    if (leg.from != leg.to && count < nodes.size()) path.Add(usid_plan::kLeaves + leg.from);
    for (int i = 0; i < count; ++i) {
      path.Add(usid_plan::kLeaves + nodes[leg.from < leg.to ? i : count - 1 - i]);
    }
    path.Add(usid_plan::kLeaves + leg.to);
    path.Add(cabling->DownlinkUsid(destination, leg.arrival_port));
    return path;
  }

  uint32_t ArrivalPort(uint32_t port, uint32_t slot) const override {
    return LegOf(port, UseOf(slot)).arrival_port;
  }

  SlotUse UseOf(uint32_t slot) const { return {slot, detours.empty() ? 0 : detour_percent}; }
  const Leg& LegOf(uint32_t port, SlotUse use) const {
    return (use.is_detour ? detours : shortest)[port % shortest.size()];
  }

  const Cabling* cabling = nullptr;
  uint32_t detour_percent = 0;
  std::vector<Leg> shortest;  // By port.
  std::vector<Leg> detours;
};

// In each slot, the ports of two hosts are paired one to one. That loads them evenly, and tells a
// reply which port its packet came from. Shortest paths use the pairing with the fewest links, and
// detours the next best; with one port, detours are longer paths between the same switches.
class GraphRouting final : public Routing {
 public:
  GraphRouting(const Cabling& cabling, uint32_t diameter, uint32_t detour_percent)
      : cabling_(cabling),
        ports_(cabling.port_count()),
        detour_percent_(detour_percent),
        graph_(cabling),
        classes_(cabling) {
    uint8_t slowest = UINT8_MAX;
    for (const Cabling::Bundle& bundle : cabling.bundles()) {
      if (bundle.kind.tier != 0) slowest = std::min(slowest, bundle.kind.speed);
    }
    const bool wanders = ports_ == 1 && detour_percent != 0 && diameter != 0;
    longest_.Add(2, cabling.hosts().speed);
    longest_.Add(diameter + (wanders ? kDetourLinks : 0), slowest);
  }

  PathLength Plan(Route& route) const override {
    const PairPaths& pair =
        PathsBetween(classes_.class_of[route.source], classes_.class_of[route.destination]);
    route.finder = &pair;
    PathLength length;
    size_t paths = 0;
    for (const std::vector<Leg>* legs : {&pair.shortest, &pair.detours}) {
      for (const Leg& leg : *legs) {
        length.Cover(leg.set->longest);
        paths += leg.set->paths.size();
        route.crosses_planes |= leg.arrival_port != &leg - legs->data();
      }
    }
    route.choices = paths / ports_;
    length.Add(2, cabling_.hosts().speed);
    return length;
  }

  PathLength Longest() const override { return longest_; }

  // To whichever of the host's switches are nearest.
  SwitchPort TowardsHost(uint32_t index, uint32_t host, NextHopChooser chooser) const override {
    std::array<const uint8_t*, kMaxPorts> tables{};
    uint32_t links = SwitchGraph::kUnreachable;
    for (uint32_t port = 0; port < ports_; ++port) {
      if (cabling_.SwitchOf(host, port) == index) return Downlink(index, host, port);
      tables[port] = graph_.LinksTo(cabling_.SwitchOf(host, port));
      links = std::min<uint32_t>(links, tables[port][index]);
    }
    const auto is_nearer = [&](const SwitchGraph::Edge& edge) {
      return std::any_of(tables.begin(), tables.begin() + ports_,
                         [&](const uint8_t* table) { return table[edge.node] < links; });
    };
    const std::span<const SwitchGraph::Edge> edges = graph_.EdgesOf(index);
    uint32_t skipped = chooser.PickWithLinksLeft(std::ranges::count_if(edges, is_nearer), links);
    for (const SwitchGraph::Edge& edge : edges) {
      if (is_nearer(edge) && skipped-- == 0) return edge.port;
    }
    return {};
  }

  SwitchPort TowardsUsid(uint32_t index, uint32_t usid) const override {
    const uint32_t node = usid - usid_plan::kLeaves;
    if (node >= cabling_.switches().size() || node == index) return {};
    const SwitchGraph::Edge* edge = graph_.Towards(index, node);
    return edge != nullptr ? edge->port : SwitchPort{};
  }

 private:
  struct Pairing {
    uint32_t links = 0;
    std::array<uint8_t, kMaxPorts> arrival{};
  };

  SwitchPort Downlink(uint32_t index, uint32_t host, uint32_t host_port) const {
    for (const PortGroup& group : cabling_.switches()[index].groups) {
      const uint32_t port = group.PortFor(cabling_.DownlinkUsid(host, host_port));
      if (port < group.port_count) return {&group, port};
    }
    return {};
  }

  // The rotations and reflections of the ports that have paths, the best first. For up to three
  // ports those are all the pairings that there are.
  std::vector<Pairing> Pairings(uint32_t from_host, uint32_t to_host) const {
    std::vector<Pairing> pairings;
    for (uint32_t form = 0; form < (ports_ < 3 ? ports_ : 2 * ports_); ++form) {
      Pairing pairing;
      bool connected = true;
      for (uint32_t port = 0; port < ports_; ++port) {
        const uint32_t arrival = (form < ports_ ? form + port : form - port) % ports_;
        const uint32_t links =
            graph_.LinksTo(cabling_.SwitchOf(to_host, arrival))[cabling_.SwitchOf(from_host, port)];
        connected &= links != SwitchGraph::kUnreachable;
        pairing.links += links;
        pairing.arrival[port] = arrival;
      }
      if (!connected) continue;
      pairings.insert(std::ranges::upper_bound(pairings, pairing.links, {}, &Pairing::links),
                      pairing);
    }
    return pairings;
  }

  const PathSet& SetBetween(uint32_t one, uint32_t other, bool detours) const {
    const auto [low, high] = std::minmax(one, other);
    const auto [found, is_new] = sets_.try_emplace(uint64_t{detours} << 32 | low << 16 | high);
    PathSet& set = found->second;
    if (is_new) {
      set = detours ? graph_.Detours(low, high, SetBetween(low, high, false))
                    : graph_.ShortestPaths(low, high);
    }
    return set;
  }

  // If `backwards`, the legs that undo those from the one host to the other.
  std::vector<Leg> LegsOf(const Pairing& pairing, uint32_t one, uint32_t other,
                          bool backwards) const {
    std::vector<Leg> legs(ports_);
    for (uint32_t port = 0; port < ports_; ++port) {
      const uint8_t arrival = pairing.arrival[port];
      const uint16_t from = cabling_.SwitchOf(one, port), to = cabling_.SwitchOf(other, arrival);
      const PathSet* set = &SetBetween(from, to, false);
      if (backwards) {
        legs[arrival] = {set, to, from, static_cast<uint8_t>(port)};
      } else {
        legs[port] = {set, from, to, arrival};
      }
    }
    return legs;
  }

  const PairPaths& PathsBetween(uint32_t from, uint32_t to) const {
    const std::scoped_lock lock(mutex_);
    const auto [found, is_new] = pairs_.try_emplace(uint64_t{from} << 32 | to);
    PairPaths& pair = found->second;
    if (!is_new) return pair;
    const uint32_t one = classes_.first_host[std::min(from, to)];
    const uint32_t other = classes_.first_host[std::max(from, to)];
    const std::vector<Pairing> pairings = Pairings(one, other);
    pair.cabling = &cabling_;
    pair.detour_percent = detour_percent_;
    pair.shortest = LegsOf(pairings[0], one, other, from > to);
    const auto has_few = [](const Leg& leg) { return leg.set->paths.size() < kEnoughPaths; };
    if (from == to || detour_percent_ == 0) return pair;
    if (pairings.size() > 1 && std::ranges::any_of(pair.shortest, has_few)) {
      pair.detours = LegsOf(pairings[1], one, other, from > to);
    }
    if (ports_ == 1) {
      Leg leg = pair.shortest[0];
      leg.set = &SetBetween(leg.from, leg.to, true);
      if (!leg.set->paths.empty()) pair.detours = {leg};
    }
    return pair;
  }

  const Cabling& cabling_;
  const uint32_t ports_;
  const uint32_t detour_percent_;
  const SwitchGraph graph_;
  const HostClasses classes_;
  PathLength longest_;

  // What these hold never changes or moves, so packets read it with no lock.
  mutable std::mutex mutex_;
  mutable absl::node_hash_map<uint64_t, PathSet> sets_;
  mutable absl::node_hash_map<uint64_t, PairPaths> pairs_;
};

}  // namespace

std::unique_ptr<Routing> RouteAsGraph(const Cabling& cabling, uint32_t diameter,
                                      uint32_t detour_percent) {
  return std::make_unique<GraphRouting>(cabling, diameter, detour_percent);
}

}  // namespace spraynic
