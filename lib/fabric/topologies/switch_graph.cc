#include "lib/fabric/topologies/switch_graph.h"

#include <algorithm>
#include <set>

#include "lib/fabric/topologies/detours.h"

namespace spraynic {
namespace {

constexpr size_t kMostListed = 256;
constexpr int kSamples = 64;

bool Visits(const std::vector<uint16_t>& walk, uint32_t node) {
  return std::ranges::find(walk, node) != walk.end();
}

// All the switches between its ends if they fit, and otherwise some at even spaces.
SwitchGraph::Waypoints WaypointsOf(const std::vector<uint16_t>& walk) {
  SwitchGraph::Waypoints waypoints;
  const size_t links = walk.size() - 1;
  const size_t stretches = std::min(links, waypoints.nodes.size() + 1);
  for (size_t i = 1; i < stretches; ++i) {
    waypoints.nodes[waypoints.count++] = walk[i * links / stretches];
  }
  return waypoints;
}

}  // namespace

SwitchGraph::SwitchGraph(const Cabling& cabling)
    : edges_(cabling.switches().size()), trees_(edges_.size()) {
  for (size_t node = 0; node < edges_.size(); ++node) {
    for (const PortGroup& group : cabling.switches()[node].groups) {
      for (uint32_t port = 0; !group.first.to_host && port < group.port_count; ++port) {
        const Channel channel = group.ChannelOf(port);
        edges_[node].push_back(
            {{&group, port}, channel.link, static_cast<uint16_t>(channel.node), channel.speed});
      }
    }
  }
}

// Among paths of equal length the lightest wins, by weights that are a hash of each link. It is the
// same path from both ends, and so is every part of it.
const SwitchGraph::Step* SwitchGraph::GrowTree(uint32_t root) const {
  const std::scoped_lock lock(mutex_);
  if (const Step* steps = trees_[root]) return steps;
  std::vector<Step>& steps = grown_.emplace_back(edges_.size());
  std::vector<uint64_t> weights(edges_.size(), UINT64_MAX);
  std::vector<uint32_t> queue = {root};
  steps[root].links = weights[root] = 0;
  for (size_t done = 0; done < queue.size(); ++done) {
    const uint32_t node = queue[done];
    for (const Edge& edge : edges_[node]) {
      Step& far = steps[edge.node];
      if (far.links == kUnreachable) {
        far.links = steps[node].links + 1;
        queue.push_back(edge.node);
      } else if (far.links < steps[node].links) {
        const uint64_t weight = weights[edge.node] + (MixBits(edge.link + 1) >> 8);
        if (weight >= weights[node]) continue;
        weights[node] = weight;
        steps[node].edge = &edge - edges_[node].data();
      }
    }
  }
  trees_[root].store(steps.data(), std::memory_order_release);
  return steps.data();
}

// False if there are too many.
bool SwitchGraph::ListShortest(Walk& walk, uint32_t to, std::vector<Walk>& found) const {
  const uint32_t node = walk.back();
  if (node == to) {
    found.push_back(walk);
    return found.size() <= kMostListed;
  }
  const Step* steps = StepsTo(to);
  for (const Edge& edge : edges_[node]) {
    if (steps[edge.node].links >= steps[node].links) continue;
    walk.push_back(edge.node);
    if (!ListShortest(walk, to, found)) return false;
    walk.pop_back();
  }
  return true;
}

// Goes on at random, by any switch from which `links` are still enough. False at a dead end.
bool SwitchGraph::Wander(Walk& walk, uint32_t to, uint32_t links, const Walk& avoided,
                         Random& random) const {
  const Step* steps = StepsTo(to);
  for (; walk.back() != to; --links) {
    uint32_t options = 0;
    uint16_t next = 0;
    for (const Edge& edge : edges_[walk.back()]) {
      if (steps[edge.node].links >= links || Visits(walk, edge.node)) continue;
      if (!Visits(avoided, edge.node) && random.Below(++options) == 0) next = edge.node;
    }
    if (options == 0) return false;
    walk.push_back(next);
  }
  return true;
}

SwitchGraph::Walk SwitchGraph::Follow(uint32_t from, const Waypoints& waypoints, uint32_t to,
                                      PathLength& length) const {
  Walk walk = {static_cast<uint16_t>(from)};
  for (size_t i = 0; i <= waypoints.count; ++i) {
    const uint32_t target = i < waypoints.count ? waypoints.nodes[i] : to;
    while (walk.back() != target) {
      const Edge& edge = edges_[walk.back()][StepsTo(target)[walk.back()].edge];
      length.Add(1, edge.speed);
      walk.push_back(edge.node);
    }
  }
  return walk;
}

// The static routes between waypoints may differ from the walk, so it is they that are checked.
SwitchGraph::PathSet SwitchGraph::AsPaths(const std::vector<Walk>& walks,
                                          const Walk& avoided) const {
  PathSet set;
  std::set<Walk> taken;
  for (const Walk& walk : walks) {
    const Waypoints waypoints = WaypointsOf(walk);
    PathLength length;
    const Walk real = Follow(walk.front(), waypoints, walk.back(), length);
    const auto spoils = [&](uint16_t node) {
      return Visits(avoided, node) || std::ranges::count(real, node) > 1;
    };
    if (std::ranges::any_of(real, spoils) || !taken.insert(real).second) continue;
    set.paths.push_back(waypoints);
    set.longest.Cover(length);
  }
  return set;
}

SwitchGraph::PathSet SwitchGraph::ShortestPaths(uint32_t from, uint32_t to) const {
  const Walk start = {static_cast<uint16_t>(from)};
  std::vector<Walk> walks;
  Random random(from << 16 | to);
  if (Walk walk = start; ListShortest(walk, to, walks)) {
    // A QP with few EVs uses only a run of these, and neighbours in the list share most links.
    for (size_t i = walks.size(); i > 1; --i) walks[i - 1].swap(walks[random.Below(i)]);
  } else {
    walks.assign(kSamples, start);
    for (Walk& each : walks) Wander(each, to, StepsTo(to)[from].links, {}, random);
  }
  return AsPaths(walks, {});
}

SwitchGraph::PathSet SwitchGraph::Detours(uint32_t from, uint32_t to,
                                          const PathSet& shortest) const {
  Walk avoided;
  for (const Waypoints& path : shortest.paths) {
    PathLength unused;
    const Walk walk = Follow(from, path, to, unused);
    avoided.insert(avoided.end(), walk.begin() + 1, walk.end() - 1);
  }
  const uint32_t least = StepsTo(to)[from].links;
  std::vector<Walk> walks;
  Random random(to << 16 | from);
  for (int sample = 0; sample < kSamples; ++sample) {
    Walk walk = {static_cast<uint16_t>(from)};
    const bool arrived = Wander(walk, to, least + kDetourLinks, avoided, random);
    if (arrived && walk.size() - 1 > least) walks.push_back(std::move(walk));
  }
  return AsPaths(walks, avoided);
}

}  // namespace spraynic
