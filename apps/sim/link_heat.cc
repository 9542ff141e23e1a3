#include "apps/sim/link_heat.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace spraynic::sim {
namespace {

// The channels that make up one map.
struct LinkFamily {
  struct Member {
    uint32_t index;  // Of a switch.
    std::vector<const PortGroup*> groups;
    uint32_t ports = 0;
  };

  std::string name;
  bool inward;  // The channels that enter by those ports, rather than those that leave.
  std::vector<Member> members;
};

absl::string_view KindOfSwitch(const Cabling& cabling, uint32_t index) {
  return (std::ranges::upper_bound(cabling.kinds(), index, {}, &SwitchKind::first) - 1)->name;
}

std::vector<LinkFamily> FamiliesOf(const Cabling& cabling) {
  std::vector<LinkFamily> families;
  const auto add = [&](const std::string& name, bool inward, uint32_t index,
                       const PortGroup& group) {
    auto family = std::ranges::find(families, name, &LinkFamily::name);
    if (family == families.end()) family = families.insert(family, {name, inward});
    auto& members = family->members;
    if (members.empty() || members.back().index != index) members.push_back({index});
    members.back().groups.push_back(&group);
    members.back().ports += group.port_count;
  };
  for (uint32_t index = 0; index < cabling.switches().size(); ++index) {
    const absl::string_view own = KindOfSwitch(cabling, index);
    for (const PortGroup& group : cabling.switches()[index].groups) {
      const bool to_host = group.first.to_host;
      if (to_host) add(absl::StrCat("host → ", own), true, index, group);
      add(absl::StrCat(own, " → ", to_host ? "host" : KindOfSwitch(cabling, group.first.node)),
          false, index, group);
    }
  }
  return families;
}

uint32_t DivideUp(uint32_t count, uint32_t by) { return (count + by - 1) / by; }

void AddChannel(uint32_t queue, std::span<const LinkLoad> loads, Nanos duration, Heat& cell,
                Heat& whole) {
  const auto found = std::ranges::lower_bound(loads, queue, {}, &LinkLoad::queue);
  const bool used = found != loads.end() && found->queue == queue && found->gbps > 0;
  const double load =
      used ? 8 * static_cast<double>(found->bytes) / (found->gbps * static_cast<double>(duration))
           : 0;
  for (Heat* heat : {&cell, &whole}) heat->Add(queue, load, used ? found->peak_queue_bytes : 0);
}

HeatMap MapOf(const LinkFamily& family, std::span<const LinkLoad> loads, Nanos duration) {
  const auto& members = family.members;
  const uint32_t ports = std::ranges::max_element(members, {}, &LinkFamily::Member::ports)->ports;
  const uint32_t per_column = DivideUp(members.size(), HeatMap::kMaxColumns);
  const uint32_t per_row = DivideUp(ports, HeatMap::kMaxRows);
  HeatMap map{.name = family.name};
  for (size_t i = 0; i < members.size(); i += per_column) map.columns.push_back(members[i].index);
  for (uint32_t port = 0; port < ports; port += per_row) map.rows.push_back(port);
  map.cells.resize(map.columns.size() * map.rows.size());
  for (size_t i = 0; i < members.size(); ++i) {
    uint32_t place = 0;
    for (const PortGroup* group : members[i].groups) {
      for (uint32_t port = 0; port < group->port_count; ++port, ++place) {
        const Channel channel = group->ChannelOf(port);
        AddChannel(family.inward ? channel.opposite_queue() : channel.queue(), loads, duration,
                   map.cells[place / per_row * map.columns.size() + i / per_column], map.whole);
      }
    }
  }
  return map;
}

}  // namespace

void Heat::Add(uint32_t queue, double load, uint32_t queue_bytes) {
  if (links++ == 0 || load > greatest_load) {
    greatest_load = load;
    busiest = queue;
  }
  idle += load == 0;
  load_sum += load;
  peak_queue_bytes = std::max(peak_queue_bytes, queue_bytes);
}

std::vector<HeatMap> MapLinkHeat(const Cabling& cabling, std::span<const LinkLoad> loads,
                                 Nanos duration) {
  std::vector<HeatMap> maps;
  for (const LinkFamily& family : FamiliesOf(cabling)) {
    maps.push_back(MapOf(family, loads, std::max<Nanos>(duration, 1)));
  }
  return maps;
}

}  // namespace spraynic::sim
