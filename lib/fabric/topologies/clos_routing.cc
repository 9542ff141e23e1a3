#include "lib/fabric/topologies/clos_routing.h"

#include <algorithm>
#include <utility>

#include "lib/base/random.h"

namespace spraynic {
namespace {

using usid_plan::kPerPlane;

// An EV's slot is read as two digits. The low one picks the leaf's uplink, and so the spine at both
// ends; the high one picks the core. Neither depends on the direction.
class ClosRouting final : public Routing, PathFinder {
 public:
  ClosRouting(const ClosShape& shape, const Cabling& cabling)
      : shape_(shape),
        switches_(cabling.switches()),
        uplinks_(shape.spines * shape.lanes),
        paths_between_pods_(uplinks_ * shape.cores_per_group),
        first_spine_(shape.planes * shape.leaf_count()),
        first_core_(first_spine_ + shape.planes * shape.pods * shape.spines) {}

  bool Connects(uint32_t source, uint32_t destination) const override {
    return !shape_.rail_pods || source % shape_.rails == destination % shape_.rails;
  }

  PathLength Plan(Route& route) const override {
    const Place from = PlaceOf(route.source), to = PlaceOf(route.destination);
    const uint32_t tiers = from.leaf == to.leaf ? 1 : PodOf(from) == PodOf(to) ? 2 : 3;
    if (tiers == 2) route.choices = uplinks_;
    if (tiers == 3) route.choices = std::min(paths_between_pods_, ev_layout::kSlotCount);
    if (tiers == 3 || shape_.lanes > 1) {
      route.finder = this;
      return LengthOver(tiers);
    }
    route.usids.Add({LeafUsid(from), kPerPlane});
    if (tiers == 2) {
      route.usids.Add({SpineUsid(from), kPerPlane, 1});
      route.usids.Add({LeafUsid(to), kPerPlane});
    }
    route.usids.Add({DownlinkUsid(to), kPerPlane});
    return LengthOver(tiers);
  }

  PathLength Longest() const override {
    return LengthOver(shape_.core_groups != 0 ? 3 : shape_.leaves > 1 ? 2 : 1);
  }

  // Only with one plane.
  UsidList Find(uint32_t source, uint32_t destination, uint32_t /*port*/,
                uint32_t slot) const override {
    const Place from = PlaceOf(source), to = PlaceOf(destination);
    const uint32_t uplink = slot % uplinks_;
    UsidList path;
    path.Add(LeafUsid(from));
    if (from.leaf != to.leaf) {
      path.Add(SpineUsid(from) + uplink);
      if (PodOf(from) != PodOf(to)) {
        const uint32_t core = slot / uplinks_ + PodOf(from) + PodOf(to) +
                              (lacks_slots() ? PairOffset(source, destination) : 0);
        path.Add(usid_plan::kCores + uplink % shape_.core_groups * shape_.cores_per_group +
                 core % shape_.cores_per_group);
        path.Add(SpineUsid(to) + uplink);
      }
      path.Add(LeafUsid(to) + uplink % shape_.lanes);
    }
    path.Add(DownlinkUsid(to));
    return path;
  }

  SwitchPort TowardsHost(uint32_t index, uint32_t host, NextHopChooser chooser) const override {
    const Switch& here = switches_[index];
    const PortGroup* down = here.groups.data();
    const PortGroup* up = down + 1;
    const Place to = PlaceOf(host);
    if (index < first_spine_) {
      const Place own{index - here.plane * shape_.leaf_count()};
      if (own.leaf == to.leaf) return {down, to.downlink};
      if (shape_.rail_pods && PodOf(own) != PodOf(to)) return {};
      return {up, chooser.Pick(uplinks_)};
    }
    if (index >= first_core_) {
      const uint32_t per_pod = shape_.spines / shape_.core_groups;
      return {down, PodOf(to) * per_pod + chooser.Pick(per_pod, shape_.core_groups)};
    }
    const uint32_t pod = shape_.pods == 1 ? 0 : (index - first_spine_) / shape_.spines;
    if (const uint32_t leaf = to.leaf - pod * shape_.leaves; leaf < shape_.leaves) {
      return {down, leaf * shape_.lanes + chooser.Pick(shape_.lanes)};
    }
    if (shape_.core_groups == 0) return {};
    uint32_t offset = pod + PodOf(to);
    if (chooser.structured && lacks_slots())
      offset += PairOffset(Sender(chooser.frame, host), host);
    return {up, chooser.Pick(shape_.cores_per_group, uplinks_, offset)};
  }

 private:
  // Within a plane.
  struct Place {
    uint32_t leaf;
    uint32_t downlink = 0;
  };

  Place PlaceOf(uint32_t host) const {
    if (shape_.rails == 1) return {host / shape_.hosts_per_leaf, host % shape_.hosts_per_leaf};
    const uint32_t server = host / shape_.rails, rail = host % shape_.rails;
    const uint32_t segment = server / shape_.hosts_per_leaf;
    return {shape_.rail_pods ? rail * shape_.leaves + segment : segment * shape_.rails + rail,
            server % shape_.hosts_per_leaf};
  }
  uint32_t PodOf(Place place) const { return place.leaf / shape_.leaves; }

  // With more paths than an EV has slots, two hosts can use only a run of the cores. Each pair
  // starts its run at a place of its own, or else the rest would be idle.
  bool lacks_slots() const { return paths_between_pods_ > ev_layout::kSlotCount; }
  static uint32_t PairOffset(uint32_t one, uint32_t other) {
    return MixBits(uint64_t{std::min(one, other)} << 32 | std::max(one, other)) >> 40;
  }
  // In any subnet, two hosts are as far apart as their addresses.
  static uint32_t Sender(const FrameView& frame, uint32_t receiver) {
    return receiver + SourceOf(frame).low32() - DestinationOf(frame).low32();
  }

  uint16_t LeafUsid(Place place) const { return usid_plan::kLeaves + place.leaf * shape_.lanes; }
  uint16_t SpineUsid(Place place) const { return usid_plan::kSpines + PodOf(place) * uplinks_; }
  static uint16_t DownlinkUsid(Place place) { return usid_plan::kDownlinks + place.downlink; }

  PathLength LengthOver(uint32_t tiers) const {
    PathLength length;
    length.Add(2, 1);
    length.Add(2 * (tiers - 1), shape_.uplink_speed);
    return length;
  }

  const ClosShape shape_;
  const std::span<const Switch> switches_;
  const uint32_t uplinks_;  // Of a leaf.
  const uint32_t paths_between_pods_;
  const uint32_t first_spine_;
  const uint32_t first_core_;
};

void AttachHosts(const ClosShape& shape, Cabling& cabling) {
  for (uint32_t plane = 0; plane < shape.planes; ++plane) {
    for (uint32_t leaf = 0; leaf < shape.leaf_count(); ++leaf) {
      const uint32_t rail = shape.rail_pods ? leaf / shape.leaves : leaf % shape.rails;
      const uint32_t segment = shape.rail_pods ? leaf % shape.leaves : leaf / shape.rails;
      cabling.Attach(
          {segment * shape.hosts_per_leaf * shape.rails + rail, shape.hosts_per_leaf, shape.rails},
          plane, plane * shape.leaf_count() + leaf);
    }
  }
}

void AddCores(const ClosShape& shape, uint32_t first_spine, Cabling& cabling) {
  const uint32_t groups = shape.core_groups;
  const uint32_t first_core =
      cabling.AddSwitches({.name = "core",
                           .axes = {{"core", groups * shape.cores_per_group}},
                           .tier = 2,
                           .first_usid = usid_plan::kCores});
  for (uint32_t group = 0; group < groups; ++group) {
    cabling.Join({first_spine + group, shape.pods * shape.spines / groups, groups},
                 {first_core + group * shape.cores_per_group, shape.cores_per_group},
                 {.tier = 2, .speed = shape.uplink_speed});
  }
}

}  // namespace

std::unique_ptr<Routing> BuildClos(const ClosShape& shape, ClosNames names, Cabling& cabling) {
  const auto planes = static_cast<uint8_t>(shape.planes);
  cabling.SetHosts({.count = shape.host_count(),
                    .ports = planes,
                    .planes = planes,
                    .per_server = shape.rails,
                    .rails = shape.rails,
                    .per_leaf = shape.hosts_per_leaf});
  names.leaf.first_usid = usid_plan::kLeaves;
  names.spine.first_usid = usid_plan::kSpines;
  names.leaf.usids_each = names.spine.usids_each = shape.lanes;
  names.spine.tier = 1;
  cabling.AddSwitches(std::move(names.leaf));
  const uint32_t first_spine = cabling.AddSwitches(std::move(names.spine));
  AttachHosts(shape, cabling);
  for (uint32_t pod = 0; pod < shape.planes * shape.pods; ++pod) {
    cabling.Join({pod * shape.leaves, shape.leaves},
                 {first_spine + pod * shape.spines, shape.spines},
                 {.speed = shape.uplink_speed, .lanes = shape.lanes});
  }
  if (shape.core_groups != 0) AddCores(shape, first_spine, cabling);
  cabling.Finish();
  return std::make_unique<ClosRouting>(shape, cabling);
}

}  // namespace spraynic
