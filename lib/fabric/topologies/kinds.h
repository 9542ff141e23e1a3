// The kinds of topology: the keys of each one's SPEC, its limits, and its generator.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "lib/fabric/config.h"
#include "lib/fabric/routing.h"

namespace spraynic {

// A SPEC is written without an optional or on-off key while that has its usual value.
enum KeyForm : uint8_t { kWhole, kEven, kOptional, kOnOff };

struct TopologyKey {
  const char* name;
  int TopologySpec::* member;
  int usual;
  int least;
  int most;
  KeyForm form = kWhole;
};

struct TopologyKind {
  const char* name;
  std::span<const TopologyKey> keys;
  // Given keys within their limits, checks that they agree, and returns the number of hosts.
  absl::StatusOr<int64_t> (*check)(const TopologySpec& spec);
  std::unique_ptr<Routing> (*build)(const TopologySpec& spec, Cabling& cabling);
};

const TopologyKind& KindOf(const TopologySpec& spec);

// In clos.cc.
extern const TopologyKind kMultiplane, kLeafSpine, kFatTree, kRailOptimised, kRailOnly, kHpn;
// In meshes.cc.
extern const TopologyKind kZcube, kDragonfly, kBoardfly;
extern const TopologyKind kTorus;
extern const TopologyKind kGraph;

}  // namespace spraynic
