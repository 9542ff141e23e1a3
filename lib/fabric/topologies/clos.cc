// The kinds of topology that are a folded Clos.
#include <algorithm>
#include <utility>

#include "lib/base/invalid.h"
#include "lib/base/ports.h"
#include "lib/base/status.h"
#include "lib/fabric/topologies/clos_routing.h"
#include "lib/fabric/topologies/kinds.h"

namespace spraynic {
namespace {

constexpr int kMaxRadix = TopologySpec::kMaxRadix;

struct Clos {
  ClosShape shape;
  ClosNames names;
};

// Leaves and spines that are numbered within each of `count` planes, pods or rails.
ClosNames NamesWithin(const char* whole, uint32_t count, const ClosShape& shape,
                      const char* leaf = "leaf", const char* spine = "spine") {
  return {{.name = leaf, .axes = {{whole, count}, {leaf, shape.leaves}}},
          {.name = spine, .axes = {{whole, count}, {spine, shape.spines}}}};
}

absl::StatusOr<Clos> Multiplane(const TopologySpec& spec) {
  const uint32_t planes = spec.planes, half = spec.radix / 2;
  const ClosShape shape{
      .planes = planes, .hosts_per_leaf = half, .leaves = 2 * half, .spines = half};
  return Clos{shape, NamesWithin("plane", planes, shape)};
}

absl::StatusOr<Clos> LeafSpine(const TopologySpec& spec) {
  const int per_spine = std::max(spec.oversubscription, 1) * spec.uplink_speed;
  const int spines = spec.spines != 0 ? spec.spines : spec.hosts_per_leaf / per_spine;
  if ((spec.spines == 0 || spec.oversubscription != 0) &&
      spines * per_spine != spec.hosts_per_leaf) {
    return Invalid("hosts-per-leaf (", spec.hosts_per_leaf,
                   ") must be spines x uplink-speed x oversubscription; change it, or give "
                   "spines and no oversubscription");
  }
  ClosShape shape{.uplink_speed = static_cast<uint8_t>(spec.uplink_speed)};
  shape.planes = spec.planes;
  shape.hosts_per_leaf = spec.hosts_per_leaf;
  shape.leaves = spec.leaves;
  shape.spines = spines;
  ClosNames names = NamesWithin("plane", shape.planes, shape);
  if (shape.planes == 1) {
    for (SwitchKind* kind : {&names.leaf, &names.spine}) kind->axes.erase(kind->axes.begin());
  }
  return Clos{shape, std::move(names)};
}

absl::StatusOr<Clos> FatTree(const TopologySpec& spec) {
  const uint32_t half = spec.k / 2;
  const ClosShape shape{.hosts_per_leaf = half,
                        .pods = 2 * half,
                        .leaves = half,
                        .spines = half,
                        .core_groups = half,
                        .cores_per_group = half};
  return Clos{shape, NamesWithin("pod", shape.pods, shape, "edge", "agg")};
}

// The fewest switches, or groups of them, that can share `half` uplinks from each of `below`
// evenly.
uint32_t FewestAbove(uint32_t below, uint32_t half) {
  uint32_t above = (below + 1) / 2;
  while (half % above != 0) ++above;
  return above;
}

// With leaves that have half of their ports for hosts, and no pods yet.
absl::StatusOr<ClosShape> Rails(const TopologySpec& spec, int64_t most_hosts) {
  const uint32_t half = spec.radix / 2, rails = spec.rails;
  if (spec.hosts % (half * rails) != 0) {
    return Invalid("hosts (", spec.hosts, ") must be a multiple of rails x radix/2 (", half * rails,
                   "), so that every leaf is full");
  }
  if (spec.hosts > most_hosts) {
    return Invalid("hosts (", spec.hosts, ") must be at most ", most_hosts, " with radix ",
                   spec.radix, "; choose a larger radix");
  }
  return ClosShape{.rails = rails, .hosts_per_leaf = half, .leaves = spec.hosts / half};
}

void SizeTwoTiers(ClosShape& shape) {
  shape.spines = FewestAbove(shape.leaves, shape.hosts_per_leaf);
  shape.lanes = shape.hosts_per_leaf / shape.spines;
}

absl::StatusOr<Clos> RailOptimised(const TopologySpec& spec) {
  const uint32_t half = spec.radix / 2;
  ASSIGN_OR_RETURN(ClosShape shape, Rails(spec, int64_t{2} * half * half * half));
  const uint32_t segments = shape.leaves / shape.rails;
  if (shape.leaves <= half) {
    SizeTwoTiers(shape);
  } else if (shape.leaves % half != 0) {
    return Invalid("hosts (", spec.hosts, ") must be at most one pod or a whole number of ",
                   "them; with radix ", spec.radix, " a pod has ", half * half);
  } else {
    shape.pods = shape.leaves / half;
    shape.leaves = shape.spines = shape.cores_per_group = half;
    shape.core_groups = FewestAbove(shape.pods, half);
  }
  ClosNames names = NamesWithin("pod", shape.pods, shape);
  names.leaf.axes = {{"segment", segments}, {"rail", shape.rails}};
  return Clos{shape, std::move(names)};
}

absl::StatusOr<Clos> RailOnly(const TopologySpec& spec) {
  ASSIGN_OR_RETURN(ClosShape shape, Rails(spec, spec.rails * spec.radix * spec.radix / 2));
  shape.rail_pods = true;
  shape.pods = shape.rails;
  shape.leaves /= shape.rails;
  SizeTwoTiers(shape);
  return Clos{shape, NamesWithin("rail", shape.rails, shape)};
}

// Alibaba's HPN: each NIC has a port on each of two ToRs, which are in separate planes.
absl::StatusOr<Clos> Hpn(const TopologySpec& spec) {
  ClosShape shape{.planes = 2, .uplink_speed = 2};
  const uint32_t segments = spec.segments;
  shape.rails = spec.rails;
  shape.hosts_per_leaf = spec.hosts_per_leaf;
  shape.leaves = segments * shape.rails;
  shape.spines = spec.spines != 0 ? spec.spines : (spec.hosts_per_leaf + 1) / 2;
  ClosNames names = NamesWithin("plane", shape.planes, shape, "tor", "agg");
  names.leaf.axes = {{"plane", shape.planes}, {"segment", segments}, {"rail", shape.rails}};
  return Clos{shape, std::move(names)};
}

template <auto kDesign>
absl::StatusOr<int64_t> Check(const TopologySpec& spec) {
  ASSIGN_OR_RETURN(const Clos clos, kDesign(spec));
  const ClosShape& shape = clos.shape;
  const uint32_t most_leaves = shape.planes > 1 ? usid_plan::kPerPlane : usid_plan::kLeaves;
  const uint32_t most_cores = UINT16_MAX - usid_plan::kCores;
  if (shape.leaf_count() * shape.lanes > most_leaves ||
      shape.core_groups * shape.cores_per_group > most_cores) {
    return Invalid("it has more switches than 16-bit uSIDs can name; choose fewer hosts");
  }
  return shape.host_count();
}

template <auto kDesign>
std::unique_ptr<Routing> Build(const TopologySpec& spec, Cabling& cabling) {
  Clos clos = *kDesign(spec);
  return BuildClos(clos.shape, std::move(clos.names), cabling);
}

template <auto kDesign>
constexpr TopologyKind ClosKind(const char* name, std::span<const TopologyKey> keys) {
  return {name, keys, Check<kDesign>, Build<kDesign>};
}

constexpr TopologyKey kRadix{"radix", &TopologySpec::radix, 16, 2, kMaxRadix, kEven};
constexpr TopologyKey kRails{"rails", &TopologySpec::rails, 8, 1, 16};

constexpr TopologyKey kMultiplaneKeys[] = {{"planes", &TopologySpec::planes, 8, 1, kMaxPorts},
                                           kRadix};
constexpr TopologyKey kLeafSpineKeys[] = {
    {"leaves", &TopologySpec::leaves, 16, 1, 2 * kMaxRadix},
    {"hosts-per-leaf", &TopologySpec::hosts_per_leaf, 8, 1, kMaxRadix},
    {"spines", &TopologySpec::spines, 0, 1, kMaxRadix, kOptional},
    {"oversubscription", &TopologySpec::oversubscription, 0, 1, kMaxRadix, kOptional},
    {"uplink-speed", &TopologySpec::uplink_speed, 1, 1, TopologySpec::kMaxSpeed, kOptional},
    {"planes", &TopologySpec::planes, 1, 1, kMaxPorts, kOptional}};
constexpr TopologyKey kFatTreeKeys[] = {{"k", &TopologySpec::k, 8, 2, 128, kEven}};
constexpr TopologyKey kRailKeys[] = {
    {"hosts", &TopologySpec::hosts, 256, 1, TopologySpec::kMaxHosts}, kRadix, kRails};
constexpr TopologyKey kHpnKeys[] = {{"segments", &TopologySpec::segments, 4, 1, 128},
                                    {"servers", &TopologySpec::hosts_per_leaf, 8, 1, kMaxRadix},
                                    kRails,
                                    {"aggs", &TopologySpec::spines, 0, 1, kMaxRadix, kOptional}};

}  // namespace

constexpr TopologyKind kMultiplane = ClosKind<Multiplane>("multiplane", kMultiplaneKeys);
constexpr TopologyKind kLeafSpine = ClosKind<LeafSpine>("leaf-spine", kLeafSpineKeys);
constexpr TopologyKind kFatTree = ClosKind<FatTree>("fat-tree", kFatTreeKeys);
constexpr TopologyKind kRailOptimised = ClosKind<RailOptimised>("rail-optimised", kRailKeys);
constexpr TopologyKind kRailOnly = ClosKind<RailOnly>("rail-only", kRailKeys);
constexpr TopologyKind kHpn = ClosKind<Hpn>("hpn", kHpnKeys);

}  // namespace spraynic
