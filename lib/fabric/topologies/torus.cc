// A 3D torus of chips, each a host with a six-port router. Its routes need no tables.
#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "lib/base/invalid.h"
#include "lib/fabric/topologies/detours.h"
#include "lib/fabric/topologies/graph_routing.h"
#include "lib/fabric/topologies/kinds.h"

namespace spraynic {
namespace {

constexpr uint8_t kTorusHostSpeed = 6;
constexpr uint32_t kCopperCube = 4;  // As in TPU v4, links inside a 4x4x4 cube have no optics.

using Coordinates = std::array<uint32_t, 3>;

struct TorusGrid {
  explicit TorusGrid(const TopologySpec& spec)
      : sides{static_cast<uint32_t>(spec.x), static_cast<uint32_t>(spec.y),
              static_cast<uint32_t>(spec.z)} {}

  uint32_t size() const { return sides[0] * sides[1] * sides[2]; }
  uint32_t diameter() const { return sides[0] / 2 + sides[1] / 2 + sides[2] / 2; }
  Coordinates PlaceOf(uint32_t node) const {
    return {node / sides[2] / sides[1], node / sides[2] % sides[1], node % sides[2]};
  }
  uint32_t NodeAt(const Coordinates& at) const {
    return (at[0] * sides[1] + at[1]) * sides[2] + at[2];
  }
  Coordinates Beside(Coordinates at, uint32_t axis, bool backwards) const {
    at[axis] = (at[axis] + (backwards ? sides[axis] - 1 : 1)) % sides[axis];
    return at;
  }
  // The links from one place to another along an axis, going forwards.
  uint32_t Ahead(const Coordinates& from, const Coordinates& to, uint32_t axis) const {
    return to[axis] >= from[axis] ? to[axis] - from[axis] : to[axis] + sides[axis] - from[axis];
  }

  Coordinates sides;
};

// A source route names the corners of its path, and the routers between go straight on. A shortest
// path takes the axes in some order; a detour runs beside one, a step away along an unused axis.
class TorusRouting final : public Routing, PathFinder {
 public:
  TorusRouting(const TopologySpec& spec, const Cabling& cabling)
      : grid_(spec), detour_percent_(spec.detours), switches_(cabling.switches()) {
    ports_.resize(grid_.size());
    for (uint32_t node = 0; node < grid_.size(); ++node) {
      for (uint32_t way = 0; way < kWays; ++way) {
        const uint32_t next = grid_.NodeAt(grid_.Beside(grid_.PlaceOf(node), way / 2, way % 2));
        for (const PortGroup& group : switches_[node].groups.subspan(1)) {
          if (group.first.node == next) ports_[node][way] = &group;
        }
      }
    }
  }

  PathLength Plan(Route& route) const override {
    const Coordinates from = grid_.PlaceOf(route.source), to = grid_.PlaceOf(route.destination);
    const Options options = OptionsBetween(from, to);
    route.finder = this;
    route.choices = options.orders * (1 + options.aside_count);
    uint32_t links = options.aside_count != 0 ? kDetourLinks : 0;
    for (uint32_t axis = 0; axis < 3; ++axis) {
      links += std::min(grid_.Ahead(from, to, axis), grid_.Ahead(to, from, axis));
    }
    return LengthOf(links);
  }

  PathLength Longest() const override {
    uint32_t longest = grid_.diameter();
    for (const uint32_t side : grid_.sides) {
      const uint32_t without = grid_.diameter() - side / 2;
      if (detour_percent_ == 0 || side == 1 || without == 0) continue;
      longest = std::max(longest, without + kDetourLinks);
    }
    return LengthOf(longest);
  }

  UsidList Find(uint32_t source, uint32_t destination, uint32_t /*port*/,
                uint32_t slot) const override {
    UsidList path = Corners(grid_.PlaceOf(std::min(source, destination)),
                            grid_.PlaceOf(std::max(source, destination)), slot);
    if (source > destination) std::reverse(path.usids.begin(), path.usids.begin() + path.count);
    path.Add(usid_plan::kDownlinks);
    return path;
  }

  SwitchPort TowardsHost(uint32_t index, uint32_t host, NextHopChooser chooser) const override {
    if (index == host) return {switches_[index].groups.data()};
    const Coordinates here = grid_.PlaceOf(index), to = grid_.PlaceOf(host);
    std::array<uint32_t, kWays> nearer{};
    uint32_t count = 0, left = 0;
    for (uint32_t axis = 0; axis < 3; ++axis) {
      const uint32_t ahead = grid_.Ahead(here, to, axis), behind = grid_.Ahead(to, here, axis);
      if (ahead == 0) continue;
      if (ahead <= behind) nearer[count++] = 2 * axis;
      if (behind <= ahead) nearer[count++] = 2 * axis + 1;
      left += std::min(ahead, behind);
    }
    return {ports_[index][nearer[chooser.PickWithLinksLeft(count, left)]]};
  }

  SwitchPort TowardsUsid(uint32_t index, uint32_t usid) const override {
    const uint32_t node = usid - usid_plan::kLeaves;
    if (node >= grid_.size() || node == index) return {};
    const Coordinates here = grid_.PlaceOf(index), to = grid_.PlaceOf(node);
    const uint32_t axis = std::ranges::mismatch(here, to).in1 - here.begin();
    const uint32_t ahead = grid_.Ahead(here, to, axis), behind = grid_.Ahead(to, here, axis);
    // Half way round, pairs of routers take the two sides in turn, each the same in both
    // directions.
    const bool wraps = std::min(here[axis], to[axis]) % 2 != 0;
    const bool backwards = ahead != behind ? behind < ahead : (here[axis] > to[axis]) != wraps;
    return {ports_[index][2 * axis + (backwards ? 1 : 0)]};
  }

 private:
  static constexpr uint32_t kWays = 6;  // Twice the axis, and 1 more for backwards.

  struct Options {
    Coordinates axes{};  // Along which the two places differ.
    uint32_t axis_count = 0;
    uint32_t orders = 1;
    std::array<uint32_t, kWays> asides{};
    uint32_t aside_count = 0;
  };

  Options OptionsBetween(const Coordinates& from, const Coordinates& to) const {
    Options options;
    for (uint32_t axis = 0; axis < 3; ++axis) {
      if (from[axis] != to[axis]) {
        options.axes[options.axis_count++] = axis;
        options.orders *= options.axis_count;
      } else if (detour_percent_ != 0 && from != to) {
        for (uint32_t way = 0; way < std::min(2U, grid_.sides[axis] - 1); ++way) {
          options.asides[options.aside_count++] = 2 * axis + way;
        }
      }
    }
    return options;
  }

  UsidList Corners(Coordinates at, const Coordinates& to, uint32_t slot) const {
    Options options = OptionsBetween(at, to);
    const SlotUse use(slot, options.aside_count != 0 ? detour_percent_ : 0);
    UsidList path;
    const auto visit = [&](const Coordinates& place) {
      path.Add(usid_plan::kLeaves + grid_.NodeAt(place));
    };
    visit(at);
    if (use.is_detour) {
      const uint32_t way = options.asides[use.turn / options.orders % options.aside_count];
      visit(at = grid_.Beside(at, way / 2, way % 2));
    }
    for (uint32_t order = use.turn, left = options.axis_count; left > 0; order /= left--) {
      const uint32_t axis = std::exchange(options.axes[order % left], options.axes[left - 1]);
      at[axis] = to[axis];
      visit(at);
    }
    if (use.is_detour) visit(to);
    return path;
  }

  static PathLength LengthOf(uint32_t links) {
    PathLength length;
    length.Add(2, kTorusHostSpeed);
    length.Add(links, 1);
    return length;
  }

  const TorusGrid grid_;
  const uint32_t detour_percent_;
  const std::span<const Switch> switches_;
  std::vector<std::array<const PortGroup*, kWays>> ports_;
};

absl::StatusOr<int64_t> CheckTorus(const TopologySpec& spec) {
  const TorusGrid grid(spec);
  if (grid.size() > usid_plan::kMaxUntiered) {
    return Invalid("x * y * z must be at most ", usid_plan::kMaxUntiered);
  }
  if (grid.diameter() <= kMaxDiameter) return grid.size();
  return Invalid("its diameter, x/2 + y/2 + z/2, must be at most ", kMaxDiameter);
}

std::unique_ptr<Routing> BuildTorus(const TopologySpec& spec, Cabling& cabling) {
  const TorusGrid grid(spec);
  cabling.SetHosts(
      {.count = grid.size(), .speed = kTorusHostSpeed, .optical = false, .in_switches = true});
  cabling.AddSwitches({.name = "node",
                       .axes = {{"x", grid.sides[0]}, {"y", grid.sides[1]}, {"z", grid.sides[2]}},
                       .first_usid = usid_plan::kLeaves,
                       .is_grid = true});
  for (uint32_t node = 0; node < grid.size(); ++node) cabling.Attach({node}, 0, node);
  for (uint32_t node = 0; node < grid.size(); ++node) {
    for (uint32_t axis = 0; axis < 3; ++axis) {
      const Coordinates next = grid.Beside(grid.PlaceOf(node), axis, false);
      if (next[axis] == 0 && grid.sides[axis] < 3) continue;  // Too short to be a ring.
      cabling.Join({node}, {grid.NodeAt(next)}, {.optical = next[axis] % kCopperCube == 0});
    }
  }
  cabling.Finish();
  // A plain ring has no axis to step aside on; its detour is the long way round.
  if (std::ranges::count(grid.sides, 1) == 2) {
    return RouteAsGraph(cabling, grid.diameter(), spec.detours);
  }
  return std::make_unique<TorusRouting>(spec, cabling);
}

constexpr TopologyKey kTorusKeys[] = {{"x", &TopologySpec::x, 4, 1, 64},
                                      {"y", &TopologySpec::y, 4, 1, 64},
                                      {"z", &TopologySpec::z, 4, 1, 64},
                                      kDetoursKey};

}  // namespace

constexpr TopologyKind kTorus{"torus", kTorusKeys, CheckTorus, BuildTorus};

}  // namespace spraynic
