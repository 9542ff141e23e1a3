#include "lib/fabric/summary.h"

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <set>

#include "lib/base/random.h"
#include "lib/fabric/search.h"

namespace spraynic {
namespace {

constexpr uint64_t kMostWork = 500'000'000;  // Words visited; about a second.

// Counts ordered pairs of hosts by the switches between them.
class PairCounter {
 public:
  explicit PairCounter(const Topology& topology) : topology_(topology), classes_(topology) {
    work_per_step_ = classes_.size.size() * topology.port_count();
    for (const Cabling::Bundle& bundle : topology.bundles()) {
      if (bundle.kind.tier != 0) work_per_step_ += 2 * (bundle.lower.count + bundle.upper.count);
    }
  }

  void Measure(TopologySummary& summary) {
    // In a random order, so that any first part is a fair sample.
    std::vector<uint32_t> sources(classes_.size.size());
    std::iota(sources.begin(), sources.end(), 0);
    std::ranges::sort(sources, {}, MixBits);
    std::span<const uint32_t> rest = sources;
    while (!rest.empty() && work_ < kMostWork) {
      const size_t count = std::min<size_t>(rest.size(), Flood::kWidth);
      CountFrom(rest.first(count));
      rest = rest.subspan(count);
    }
    // Each source has found itself, under its own switch.
    pairs_[0] -= source_hosts_;
    const uint64_t found = std::accumulate(pairs_.begin(), pairs_.end(), uint64_t{0});
    const bool in_switches = topology_.hosts().in_switches;
    for (uint32_t hops = 0; hops < pairs_.size(); ++hops) {
      if (pairs_[hops] == 0) continue;
      summary.diameter = in_switches ? hops : hops + 1;
      summary.mean_path += static_cast<double>(pairs_[hops] * (in_switches ? hops : hops + 2)) /
                           static_cast<double>(found);
    }
    summary.connected = found == source_hosts_ * (topology_.host_count() - 1);
    summary.sampled = !rest.empty();
  }

 private:
  void CountFrom(std::span<const uint32_t> sources) {
    Flood flood(topology_);
    std::map<uint64_t, uint64_t> by_size;  // The searches from classes of each size.
    for (uint32_t search = 0; search < sources.size(); ++search) {
      for (uint32_t port = 0; port < topology_.port_count(); ++port) {
        flood.Start(search, topology_.SwitchOf(classes_.first_host[sources[search]], port));
      }
      by_size[classes_.size[sources[search]]] |= uint64_t{1} << search;
      source_hosts_ += classes_.size[sources[search]];
    }
    std::vector<uint64_t> seen(classes_.size.size());
    for (uint32_t hops = 0; hops == 0 || flood.Step(); ++hops) {
      if (hops == pairs_.size()) pairs_.push_back(0);
      for (uint32_t each = 0; each < seen.size(); ++each) {
        const uint64_t fresh = Reached(flood, classes_.first_host[each]) & ~seen[each];
        if (fresh == 0) continue;
        seen[each] |= fresh;
        for (const auto& [size, searches] : by_size) {
          pairs_[hops] += size * std::popcount(fresh & searches) * classes_.size[each];
        }
      }
      work_ += work_per_step_;
    }
  }

  uint64_t Reached(const Flood& flood, uint32_t host) const {
    uint64_t searches = 0;
    for (uint32_t port = 0; port < topology_.port_count(); ++port) {
      searches |= flood.At(topology_.SwitchOf(host, port));
    }
    return searches;
  }

  const Topology& topology_;
  const HostClasses classes_;
  std::vector<uint64_t> pairs_;  // By the links between switches.
  uint64_t source_hosts_ = 0;
  uint64_t work_per_step_ = 0;
  uint64_t work_ = 0;
};

struct Ways {
  // True if these are the first.
  bool Add(uint32_t by_links, double more) {
    const bool first = count == 0;
    if (first) links = by_links;
    if (links == by_links) count += more;
    return first;
  }

  uint32_t links = 0;
  double count = 0;
};

std::vector<Ways> ShortestWaysFromHostZero(const Topology& topology) {
  std::vector<Ways> to_switch(topology.switches().size()), to_host(topology.host_count());
  std::vector<uint32_t> queue;
  for (uint32_t port = 0; port < topology.port_count(); ++port) {
    const uint32_t first = topology.SwitchOf(0, port);
    if (to_switch[first].Add(1, 1)) queue.push_back(first);
  }
  for (size_t done = 0; done < queue.size(); ++done) {
    const auto [links, count] = to_switch[queue[done]];
    for (const PortGroup& group : topology.switches()[queue[done]].groups) {
      for (uint32_t port = 0; port < group.port_count; ++port) {
        const Channel next = group.ChannelOf(port);
        const bool first = (next.to_host ? to_host : to_switch)[next.node].Add(links + 1, count);
        if (first && !next.to_host) queue.push_back(next.node);
      }
    }
  }
  return to_host;
}

uint32_t CountSourceRoutes(const Topology& topology, uint32_t destination) {
  const Route route = topology.RouteBetween(0, destination);
  if (route.finder == nullptr) return route.choices * topology.port_count();
  std::set<std::pair<uint32_t, decltype(UsidList::usids)>> distinct;
  for (uint32_t port = 0; port < topology.port_count(); ++port) {
    for (uint32_t slot = 0; slot < ev_layout::kSlotCount; ++slot) {
      distinct.emplace(port, route.finder->Find(0, destination, port, slot).usids);
    }
  }
  return distinct.size();
}

std::vector<TopologySummary::Distance> Distances(const Topology& topology) {
  const std::vector<Ways> ways = ShortestWaysFromHostZero(topology);
  std::map<uint32_t, TopologySummary::Distance> by_links;
  for (uint32_t host = 1; host < ways.size(); ++host) {
    if (ways[host].count == 0) continue;
    const uint32_t links = ways[host].links - (topology.hosts().in_switches ? 2 : 0);
    TopologySummary::Distance& distance = by_links[links];
    if (distance.hosts++ != 0) continue;
    distance = {links, 1, host, ways[host].count, CountSourceRoutes(topology, host)};
  }
  std::vector<TopologySummary::Distance> distances;
  distances.reserve(by_links.size());
  for (const auto& [links, distance] : by_links) distances.push_back(distance);
  return distances;
}

}  // namespace

TopologySummary TopologySummary::Of(const Topology& topology) {
  TopologySummary summary{.radix = topology.Radix(), .distances = Distances(topology)};
  const bool in_switches = topology.hosts().in_switches;
  for (const Cabling::Bundle& bundle : topology.bundles()) {
    if (bundle.kind.tier == 0 && in_switches) continue;
    summary.links += bundle.link_count();
    if (bundle.kind.optical) summary.optics += 2 * bundle.link_count();
  }
  if (in_switches) --summary.radix;
  PairCounter(topology).Measure(summary);
  return summary;
}

}  // namespace spraynic
