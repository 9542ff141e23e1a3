#include "lib/fabric/topologies/switch_graph.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "lib/fabric/search.h"
#include "lib/fabric/topologies/detours.h"

namespace spraynic {
namespace {

constexpr size_t kMostListed = 256;
constexpr int kSamples = 64;
constexpr int kSamplesRound = 8;  // For each obstacle.

bool Visits(const std::vector<uint16_t>& walk, uint32_t node) {
  return std::ranges::find(walk, node) != walk.end();
}

bool PassesThrough(const std::vector<std::vector<uint16_t>>& walks, uint32_t node) {
  return std::ranges::any_of(walks, [node](const std::vector<uint16_t>& walk) {
    return node != walk.front() && node != walk.back() && Visits(walk, node);
  });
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

bool SwitchGraph::Obstacle::IsOn(const Walk& walk) const {
  return std::ranges::adjacent_find(
             walk, [this](uint16_t from, uint16_t to) { return Blocks(from, to); }) != walk.end();
}

SwitchGraph::SwitchGraph(const Cabling& cabling)
    : cabling_(cabling),
      edges_(cabling.switches().size()),
      links_to_(edges_.size()),
      trees_(edges_.size()) {
  for (size_t node = 0; node < edges_.size(); ++node) {
    for (const PortGroup& group : cabling.switches()[node].groups) {
      for (uint32_t port = 0; !group.first.to_host && port < group.port_count; ++port) {
        const Channel channel = group.ChannelOf(port);
        edges_[node].push_back(
            {{&group, port}, channel.link, static_cast<uint16_t>(channel.node), channel.speed});
      }
    }
    std::ranges::sort(edges_[node], {}, &Edge::node);
  }
}

// A flood finds the distances to many switches for the price of one.
const uint8_t* SwitchGraph::MeasureTo(uint32_t node) const {
  const std::scoped_lock lock(mutex_);
  if (const uint8_t* links = links_to_[node]) return links;
  const size_t size = edges_.size(), first = node - node % Flood::kWidth;
  const size_t count = std::min<size_t>(Flood::kWidth, size - first);
  std::vector<uint8_t>& rows = measured_.emplace_back(count * size, kUnreachable);
  Flood flood(cabling_);
  for (size_t row = 0; row < count; ++row) {
    flood.Start(row, first + row);
    rows[row * size + first + row] = 0;
  }
  for (uint8_t links = 1; flood.Step(); ++links) {
    for (size_t each = 0; each < size; ++each) {
      for (uint64_t left = flood.NewAt(each); left != 0; left &= left - 1) {
        rows[std::countr_zero(left) * size + each] = links;
      }
    }
  }
  for (size_t row = 0; row < count; ++row) {
    links_to_[first + row].store(&rows[row * size], std::memory_order_release);
  }
  return links_to_[node];
}

// A tree costs a visit to every link, and most fabrics need none: their routes name each switch.
const SwitchGraph::Edge* SwitchGraph::Towards(uint32_t from, uint32_t to) const {
  const std::vector<Edge>& edges = edges_[from];
  const auto direct = std::ranges::lower_bound(edges, to, {}, &Edge::node);
  if (direct != edges.end() && direct->node == to) return &*direct;
  const uint16_t* tree = trees_[to].load(std::memory_order_acquire);
  const uint16_t edge = (tree != nullptr ? tree : GrowTree(to))[from];
  return edge < edges.size() ? &edges[edge] : nullptr;
}

// Among paths of equal length the lightest wins, by weights that are a hash of each link. It is the
// same path from both ends, and so is every part of it.
const uint16_t* SwitchGraph::GrowTree(uint32_t root) const {
  const std::scoped_lock lock(mutex_);
  if (const uint16_t* tree = trees_[root]) return tree;
  std::vector<uint16_t>& tree = grown_.emplace_back(edges_.size(), UINT16_MAX);
  std::vector<uint8_t> links(edges_.size(), kUnreachable);
  std::vector<uint64_t> weights(edges_.size(), UINT64_MAX);
  std::vector<uint32_t> queue = {root};
  links[root] = weights[root] = 0;
  for (size_t done = 0; done < queue.size(); ++done) {
    const uint32_t node = queue[done];
    for (const Edge& edge : edges_[node]) {
      if (links[edge.node] == kUnreachable) {
        links[edge.node] = links[node] + 1;
        queue.push_back(edge.node);
      } else if (links[edge.node] < links[node]) {
        const uint64_t weight = weights[edge.node] + (MixBits(edge.link + 1) >> 8);
        if (weight >= weights[node]) continue;
        weights[node] = weight;
        tree[node] = &edge - edges_[node].data();
      }
    }
  }
  trees_[root].store(tree.data(), std::memory_order_release);
  return tree.data();
}

// False if there are too many.
bool SwitchGraph::ListShortest(Walk& walk, uint32_t to, std::vector<Walk>& found) const {
  const uint32_t node = walk.back();
  if (node == to) {
    found.push_back(walk);
    return found.size() <= kMostListed;
  }
  const uint8_t* links = LinksTo(to);
  for (const Edge& edge : edges_[node]) {
    if (links[edge.node] >= links[node]) continue;
    walk.push_back(edge.node);
    if (!ListShortest(walk, to, found)) return false;
    walk.pop_back();
  }
  return true;
}

// Goes on at random to any switch that `allows(walk, next)`. Empty if it meets a dead end.
template <typename Allows>
SwitchGraph::Walk SwitchGraph::Wander(uint32_t from, uint32_t to, Allows allows,
                                      Random& random) const {
  Walk walk = {static_cast<uint16_t>(from)};
  while (walk.back() != to) {
    uint32_t options = 0;
    uint16_t next = 0;
    for (const Edge& edge : edges_[walk.back()]) {
      if (allows(walk, edge.node) && random.Below(++options) == 0) next = edge.node;
    }
    if (options == 0) return {};
    walk.push_back(next);
  }
  return walk;
}

std::vector<SwitchGraph::Walk> SwitchGraph::WalksBeside(const std::vector<Walk>& shortest,
                                                        Random& random) const {
  const Walk& usual = shortest[0];
  const uint8_t* links = LinksTo(usual.back());
  const auto allows = [&](const Walk& walk, uint16_t next) {
    return walk.size() + links[next] < usual.size() + kDetourLinks && !Visits(walk, next) &&
           !PassesThrough(shortest, next);
  };
  std::vector<Walk> walks;
  for (int sample = 0; sample < kSamples; ++sample) {
    Walk walk = Wander(usual.front(), usual.back(), allows, random);
    if (walk.size() > usual.size()) walks.push_back(std::move(walk));
  }
  return walks;
}

// Some of the shortest that there would be without the obstacle.
std::vector<SwitchGraph::Walk> SwitchGraph::WalksRound(Obstacle obstacle, uint32_t from,
                                                       uint32_t to, Random& random) const {
  std::vector<uint8_t> links(edges_.size(), kUnreachable);
  std::vector<uint32_t> queue = {to};
  links[to] = 0;
  for (size_t done = 0; links[from] == kUnreachable; ++done) {
    if (done == queue.size() || links[queue[done]] == kMaxDiameter + kDetourLinks) return {};
    for (const Edge& edge : edges_[queue[done]]) {
      if (links[edge.node] != kUnreachable || obstacle.Blocks(queue[done], edge.node)) continue;
      links[edge.node] = links[queue[done]] + 1;
      queue.push_back(edge.node);
    }
  }
  const auto allows = [&](const Walk& walk, uint16_t next) {
    return links[next] < links[walk.back()] && !obstacle.Blocks(walk.back(), next);
  };
  std::vector<Walk> walks(kSamplesRound);
  for (Walk& walk : walks) walk = Wander(from, to, allows, random);
  return walks;
}

SwitchGraph::Walk SwitchGraph::Follow(uint32_t from, const Waypoints& waypoints, uint32_t to,
                                      PathLength& length) const {
  Walk walk = {static_cast<uint16_t>(from)};
  for (size_t i = 0; i <= waypoints.count; ++i) {
    const uint32_t target = i < waypoints.count ? waypoints.nodes[i] : to;
    while (walk.back() != target) {
      const Edge& edge = *Towards(walk.back(), target);
      length.Add(1, edge.speed);
      walk.push_back(edge.node);
    }
  }
  return walk;
}

// The static routes between waypoints may differ from the walk, so it is they that are checked.
template <typename Accepts>
void SwitchGraph::AddPaths(const std::vector<Walk>& walks, Accepts accepts, PathSet& set,
                           std::set<Walk>& taken) const {
  for (const Walk& walk : walks) {
    const Waypoints waypoints = WaypointsOf(walk);
    PathLength length;
    const Walk real = Follow(walk.front(), waypoints, walk.back(), length);
    const auto repeats = [&](uint16_t node) { return std::ranges::count(real, node) > 1; };
    if (std::ranges::any_of(real, repeats) || !accepts(real) || !taken.insert(real).second)
      continue;
    set.paths.push_back(waypoints);
    set.longest.Cover(length);
  }
}

SwitchGraph::PathSet SwitchGraph::ShortestPaths(uint32_t from, uint32_t to) const {
  std::vector<Walk> walks;
  Random random(from << 16 | to);
  if (Walk walk = {static_cast<uint16_t>(from)}; ListShortest(walk, to, walks)) {
    // A QP with few EVs uses only a run of these, and neighbours in the list share most links.
    for (size_t i = walks.size(); i > 1; --i) walks[i - 1].swap(walks[random.Below(i)]);
  } else {
    const auto is_nearer = [links = LinksTo(to)](const Walk& so_far, uint16_t next) {
      return links[next] < links[so_far.back()];
    };
    walks.resize(kSamples);
    for (Walk& each : walks) each = Wander(from, to, is_nearer, random);
  }
  PathSet set;
  std::set<Walk> taken;
  AddPaths(walks, [](const Walk&) { return true; }, set, taken);
  return set;
}

SwitchGraph::PathSet SwitchGraph::Detours(uint32_t from, uint32_t to,
                                          const PathSet& shortest) const {
  std::vector<Walk> usual;
  for (const Waypoints& path : shortest.paths) {
    PathLength unused;
    usual.push_back(Follow(from, path, to, unused));
  }
  PathSet set;
  std::set<Walk> taken(usual.begin(), usual.end());
  Random random(to << 16 | from);
  if (usual.size() < kEnoughPaths) {
    const auto is_apart = [&](const Walk& walk) {
      return std::ranges::none_of(walk, [&](uint16_t node) { return PassesThrough(usual, node); });
    };
    AddPaths(WalksBeside(usual, random), is_apart, set, taken);
  }
  const auto go_round = [&](Obstacle obstacle) {
    const auto avoids = [obstacle](const Walk& walk) { return !obstacle.IsOn(walk); };
    if (std::ranges::any_of(taken, avoids)) return;
    AddPaths(WalksRound(obstacle, from, to, random), avoids, set, taken);
  };
  const Walk& first = usual[0];
  for (size_t i = 1; i + 1 < first.size(); ++i) go_round({first[i], first[i]});
  for (size_t i = 1; i < first.size(); ++i) go_round({first[i - 1], first[i]});
  return set;
}

}  // namespace spraynic
