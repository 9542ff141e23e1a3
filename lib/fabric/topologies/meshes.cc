// ZCube, Dragonfly and Boardfly, which are routed like any graph.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "lib/base/invalid.h"
#include "lib/fabric/search.h"
#include "lib/fabric/topologies/detours.h"
#include "lib/fabric/topologies/graph_routing.h"
#include "lib/fabric/topologies/kinds.h"

namespace spraynic {
namespace {

absl::StatusOr<int64_t> HostsIfNamed(int64_t hosts, int64_t switches, const char* keys) {
  if (switches <= usid_plan::kMaxUntiered) return hosts;
  return Invalid("it has ", switches, " switches, and uSIDs can name ", usid_plan::kMaxUntiered,
                 "; choose a smaller ", keys);
}

uint32_t AddNumbered(SwitchKind kind, Cabling& cabling) {
  kind.first_usid = usid_plan::kLeaves + cabling.switches().size();
  return cabling.AddSwitches(std::move(kind));
}

// Yan et al., "From ATOP to ZCube", SIGCOMM 2025. The partial ZCube(n,3) has half as many switches
// in its top level, and no hosts on them.
absl::StatusOr<int64_t> CheckZcube(const TopologySpec& spec) {
  if (spec.partial != 0 && (spec.k != 3 || spec.n % 2 != 0)) {
    return Invalid("partial needs k=3 and an even n");
  }
  const int64_t per_level = std::llround(std::pow(spec.n, spec.k - 1));
  if (per_level * spec.n % spec.hosts_per_server != 0) {
    return Invalid("hosts-per-server must divide its ", per_level * spec.n, " hosts");
  }
  return HostsIfNamed(per_level * spec.n, per_level * spec.k - spec.partial * per_level / 2,
                      "n or k");
}

std::unique_ptr<Routing> BuildZcube(const TopologySpec& spec, Cabling& cabling) {
  const uint32_t n = spec.n, levels = spec.k - spec.partial;
  const uint32_t per_level = std::llround(std::pow(n, spec.k - 1));
  cabling.SetHosts({.count = per_level * n,
                    .ports = static_cast<uint8_t>(levels),
                    .per_server = static_cast<uint32_t>(spec.hosts_per_server),
                    .per_leaf = n});
  // A switch of level l serves the hosts that differ only in digit l, whose unit is `unit`.
  for (uint32_t level = 0, unit = 1; level < levels; ++level, unit *= n) {
    const uint32_t first = AddNumbered({.name = absl::StrCat("level", level),
                                        .axes = {{"switch", per_level}},
                                        .tier = static_cast<uint8_t>(level)},
                                       cabling);
    for (uint32_t index = 0; index < per_level; ++index) {
      cabling.Attach({index / unit * unit * n + index % unit, n, unit}, level, first + index);
    }
  }
  for (uint32_t level = 1, unit = n; level < levels; ++level, unit *= n) {
    for (uint32_t index = 0; index < per_level; index += n) {
      cabling.Join({(level - 1) * per_level + index / unit * unit + index % unit / n, n, unit / n},
                   {level * per_level + index, n}, {.tier = static_cast<uint8_t>(level)});
    }
  }
  if (spec.partial != 0) {
    const uint32_t first_core =
        AddNumbered({.name = "core", .axes = {{"core", per_level / 2}}, .tier = 2}, cabling);
    for (uint32_t b = 0; b < n; ++b) {
      cabling.Join({per_level + b, n, n}, {first_core + b / 2 * n, n}, {.tier = 2});
    }
  }
  cabling.Finish();
  return RouteAsGraph(cabling, SwitchDiameter(cabling), spec.detours);
}

// Groups of `a` routers, each with `p` hosts and `h` global links; one link joins any two groups.
absl::StatusOr<int64_t> CheckDragonfly(const TopologySpec& spec) {
  const int64_t routers = spec.a * (spec.a * spec.h + 1);
  return HostsIfNamed(routers * spec.p, routers, "a or h");
}

std::unique_ptr<Routing> BuildDragonfly(const TopologySpec& spec, Cabling& cabling) {
  const uint32_t p = spec.p, a = spec.a, h = spec.h, groups = a * h + 1;
  cabling.SetHosts({.count = groups * a * p, .per_leaf = p, .optical = false});
  AddNumbered({.name = "router", .axes = {{"group", groups}, {"router", a}}}, cabling);
  for (uint32_t router = 0; router < groups * a; ++router) {
    cabling.Attach({router * p, p}, 0, router);
  }
  for (uint32_t router = 0; router < groups * a; ++router) {
    const uint32_t later = a - 1 - router % a;
    if (later != 0) cabling.Join({router}, {router + 1, later}, {.optical = false});
  }
  for (uint32_t group = 0; group < groups; ++group) {
    for (uint32_t far = group + 1; far < groups; ++far) {
      const uint32_t port = far - group - 1;
      cabling.Join({group * a + port / h}, {far * a + (a * h - 1 - port) / h}, {.tier = 2});
    }
  }
  cabling.Finish();
  return RouteAsGraph(cabling, /*diameter=*/a == 1 ? 1 : 3, spec.detours);
}

// Google has published Boardfly's counts and diameter but not its wiring. This one meets them.
constexpr uint32_t kChips = 4, kBoards = 8, kGroupChips = kChips * kBoards;
constexpr uint8_t kBoardflyHostSpeed = 6;  // No chip has more links.

struct BoardLink {
  uint32_t chip, boards_on, far_chip;
};
constexpr BoardLink kBoardLinks[] = {{3, 1, 2}, {2, 1, 3}, {0, 2, 1},
                                     {1, 3, 1}, {2, 3, 3}, {0, 4, 0}};

absl::StatusOr<int64_t> CheckBoardfly(const TopologySpec& spec) {
  return spec.groups * kGroupChips;
}

void JoinBoards(uint32_t group, Cabling& cabling) {
  const auto at = [group](uint32_t board, uint32_t chip) {
    return NodeRange{group * kGroupChips + board % kBoards * kChips + chip % kChips};
  };
  for (uint32_t board = 0; board < kBoards; ++board) {
    for (uint32_t chip = 0; chip < kChips; ++chip) {
      cabling.Join(at(board, chip), at(board, chip + 1), {.optical = false});
    }
    for (const auto [chip, boards_on, far_chip] : kBoardLinks) {
      // Opposite boards would each add the same link.
      if (boards_on == kBoards / 2 && board >= kBoards / 2) continue;
      cabling.Join(at(board, chip), at(board + boards_on, far_chip), {.tier = 2, .optical = false});
    }
  }
}

std::unique_ptr<Routing> BuildBoardfly(const TopologySpec& spec, Cabling& cabling) {
  const uint32_t groups = spec.groups;
  cabling.SetHosts({.count = groups * kGroupChips,
                    .speed = kBoardflyHostSpeed,
                    .optical = false,
                    .in_switches = true});
  AddNumbered({.name = "chip", .axes = {{"group", groups}, {"board", kBoards}, {"chip", kChips}}},
              cabling);
  for (uint32_t chip = 0; chip < cabling.host_count(); ++chip) cabling.Attach({chip}, 0, chip);
  const auto gateway = [groups](uint32_t from, uint32_t to) {
    const uint32_t turn = (to + groups - from - 1) % groups;
    return NodeRange{from * kGroupChips + turn % kBoards * kChips + turn / kBoards % kChips};
  };
  for (uint32_t group = 0; group < groups; ++group) {
    JoinBoards(group, cabling);
    for (uint32_t far = group + 1; far < groups; ++far) {
      cabling.Join(gateway(group, far), gateway(far, group), {.tier = 3});
    }
  }
  cabling.Finish();
  return RouteAsGraph(cabling, SwitchDiameter(cabling), spec.detours);
}

constexpr TopologyKey kZcubeKeys[] = {
    {"n", &TopologySpec::n, 8, 2, TopologySpec::kMaxRadix / 2},
    {"k", &TopologySpec::k, 2, 2, 6},
    {"partial", &TopologySpec::partial, 0, 0, 1, kOnOff},
    {"hosts-per-server", &TopologySpec::hosts_per_server, 1, 1, 1024, kOptional},
    kDetoursKey};
constexpr TopologyKey kDragonflyKeys[] = {{"p", &TopologySpec::p, 2, 1, 256},
                                          {"a", &TopologySpec::a, 4, 1, 128},
                                          {"h", &TopologySpec::h, 2, 1, 128},
                                          kDetoursKey};
constexpr TopologyKey kBoardflyKeys[] = {{"groups", &TopologySpec::groups, 36, 1, 36}, kDetoursKey};

}  // namespace

constexpr TopologyKind kZcube{"zcube", kZcubeKeys, CheckZcube, BuildZcube};
constexpr TopologyKind kDragonfly{"dragonfly", kDragonflyKeys, CheckDragonfly, BuildDragonfly};
constexpr TopologyKind kBoardfly{"boardfly", kBoardflyKeys, CheckBoardfly, BuildBoardfly};

}  // namespace spraynic
