// Shortest paths and detours between the switches of any graph, worked out on first use.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <span>
#include <vector>

#include "lib/base/random.h"
#include "lib/fabric/routing.h"

namespace spraynic {

// Any number of threads may use one. No two switches may have parallel links.
class SwitchGraph {
 public:
  static constexpr uint8_t kUnreachable = UINT8_MAX;

  struct Edge {
    SwitchPort port;
    uint32_t link;
    uint16_t node;
    uint8_t speed;
  };

  // A switch's static route to another. The route back is always the same one in reverse.
  struct Step {
    uint16_t edge = 0;
    uint8_t links = kUnreachable;
  };

  // The switches that a source route names between its first and last.
  struct Waypoints {
    auto operator<=>(const Waypoints&) const = default;

    std::array<uint16_t, 4> nodes{};
    uint8_t count = 0;
  };

  struct PathSet {
    std::vector<Waypoints> paths;
    PathLength longest;
  };

  explicit SwitchGraph(const Cabling& cabling);

  std::span<const Edge> EdgesOf(uint32_t node) const { return edges_[node]; }
  // One for each switch.
  const Step* StepsTo(uint32_t node) const {
    const Step* steps = trees_[node].load(std::memory_order_acquire);
    return steps != nullptr ? steps : GrowTree(node);
  }

  // All of them, or a sample if there are very many. The two must be connected.
  PathSet ShortestPaths(uint32_t from, uint32_t to) const;
  // A sample of the slightly longer paths that share no switch or link with `shortest`.
  PathSet Detours(uint32_t from, uint32_t to, const PathSet& shortest) const;

 private:
  using Walk = std::vector<uint16_t>;  // Every switch on a path.

  const Step* GrowTree(uint32_t root) const;
  bool ListShortest(Walk& walk, uint32_t to, std::vector<Walk>& found) const;
  bool Wander(Walk& walk, uint32_t to, uint32_t links, const Walk& avoided, Random& random) const;
  Walk Follow(uint32_t from, const Waypoints& waypoints, uint32_t to, PathLength& length) const;
  PathSet AsPaths(const std::vector<Walk>& walks, const Walk& avoided) const;

  std::vector<std::vector<Edge>> edges_;
  mutable std::vector<std::atomic<const Step*>> trees_;
  mutable std::mutex mutex_;
  mutable std::deque<std::vector<Step>> grown_;
};

}  // namespace spraynic
