// Shortest paths and detours between the switches of any graph, worked out on first use.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <set>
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
  // From each switch.
  const uint8_t* LinksTo(uint32_t node) const {
    const uint8_t* links = links_to_[node].load(std::memory_order_acquire);
    return links != nullptr ? links : MeasureTo(node);
  }
  // The first link of the static route between two switches, or null. The route back is always the
  // same one in reverse.
  const Edge* Towards(uint32_t from, uint32_t to) const;

  // All of them, or a sample if there are very many. The two must be connected.
  PathSet ShortestPaths(uint32_t from, uint32_t to) const;
  // If `shortest` are few, a sample of the slightly longer paths that share no switch or link with
  // them. Otherwise, or if there are none, ways round each switch and link that all of them share.
  PathSet Detours(uint32_t from, uint32_t to, const PathSet& shortest) const;

 private:
  using Walk = std::vector<uint16_t>;  // Every switch on a path.

  // A link, or a switch if both ends are the same.
  struct Obstacle {
    bool Blocks(uint32_t from, uint32_t to) const {
      return (to == one && (from == other || one == other)) || (from == one && to == other);
    }
    bool IsOn(const Walk& walk) const;

    uint16_t one, other;
  };

  const uint8_t* MeasureTo(uint32_t node) const;
  const uint16_t* GrowTree(uint32_t root) const;
  bool ListShortest(Walk& walk, uint32_t to, std::vector<Walk>& found) const;
  template <typename Allows>
  Walk Wander(uint32_t from, uint32_t to, Allows allows, Random& random) const;
  std::vector<Walk> WalksBeside(const std::vector<Walk>& shortest, Random& random) const;
  std::vector<Walk> WalksRound(Obstacle obstacle, uint32_t from, uint32_t to, Random& random) const;
  Walk Follow(uint32_t from, const Waypoints& waypoints, uint32_t to, PathLength& length) const;
  template <typename Accepts>
  void AddPaths(const std::vector<Walk>& walks, Accepts accepts, PathSet& set,
                std::set<Walk>& taken) const;

  const Cabling& cabling_;
  std::vector<std::vector<Edge>> edges_;  // In the order of their far ends.
  mutable std::vector<std::atomic<const uint8_t*>> links_to_;
  mutable std::vector<std::atomic<const uint16_t*>> trees_;  // Each switch's edge towards a root.
  mutable std::mutex mutex_;
  mutable std::deque<std::vector<uint8_t>> measured_;
  mutable std::deque<std::vector<uint16_t>> grown_;
};

}  // namespace spraynic
