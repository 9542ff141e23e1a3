// The kind of topology whose cables come from a GraphFile.
#include <algorithm>
#include <utility>

#include "lib/base/invalid.h"
#include "lib/fabric/topologies/detours.h"
#include "lib/fabric/topologies/graph_file.h"
#include "lib/fabric/topologies/graph_routing.h"
#include "lib/fabric/topologies/kinds.h"

namespace spraynic {
namespace {

absl::StatusOr<int64_t> CheckGraph(const TopologySpec& spec) {
  if (spec.graph != nullptr) return spec.graph->hosts.count;
  return Invalid("it needs file=, the path of a graph");
}

std::unique_ptr<Routing> BuildGraph(const TopologySpec& spec, Cabling& cabling) {
  spec.graph->Lay(cabling);
  return RouteAsGraph(cabling, spec.graph->diameter, spec.detours);
}

constexpr TopologyKey kGraphKeys[] = {kDetoursKey};

}  // namespace

constexpr TopologyKind kGraph{"graph", kGraphKeys, CheckGraph, BuildGraph};

void GraphFile::Lay(Cabling& cabling) const {
  Cabling::Hosts spread = hosts;
  const auto is_like_first = [this](const HostRun& run) { return run.count == runs[0].count; };
  if (std::ranges::all_of(runs, is_like_first)) spread.per_leaf = runs[0].count;
  cabling.SetHosts(spread);
  cabling.AddSwitches({.name = "switch", .labels = labels, .first_usid = usid_plan::kLeaves});
  for (uint32_t index = 0; index < tiers.size(); ++index) cabling.SetTier(index, tiers[index]);
  uint32_t first_host = 0;
  for (const auto& [count, switches] : runs) {
    for (uint32_t port = 0; port < hosts.ports; ++port) {
      cabling.Attach({first_host, count}, port, switches[port]);
    }
    first_host += count;
  }
  for (auto [lower, upper, speed] : links) {
    if (tiers[lower] > tiers[upper]) std::swap(lower, upper);
    cabling.Join({lower}, {upper},
                 {.tier = static_cast<uint8_t>(tiers[lower] + 1), .speed = speed});
  }
  cabling.Finish();
}

}  // namespace spraynic
