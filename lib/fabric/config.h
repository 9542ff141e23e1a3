// Everything that describes a fabric. Plain data, so that it can live in shared memory.
#pragma once

#include <cstdint>

#include "lib/base/nanos.h"
#include "lib/wire/ip.h"

namespace spraynic {

struct GraphFile;

// The keys of a SPEC, of which each kind reads only its own. ParseTopologySpec fills them in.
struct TopologySpec {
  enum Kind : uint8_t {
    kMultiplane,
    kLeafSpine,
    kFatTree,
    kRailOptimised,
    kRailOnly,
    kHpn,
    kZcube,
    kTorus,
    kDragonfly,
    kBoardfly,
    kGraph
  };

  static constexpr int kMaxRadix = 512;
  static constexpr int kMaxSpeed = 64;       // Of a link, as a multiple of the link rate.
  static constexpr int kMaxHosts = 1 << 20;  // To be described. Fewer can have addresses.

  Kind kind = kMultiplane;
  int planes = 8;
  int radix = 16;
  int k = 0;
  int hosts = 0, rails = 0, segments = 0;
  int leaves = 0, hosts_per_leaf = 0, spines = 0, oversubscription = 0, uplink_speed = 0;
  int n = 0, partial = 0, hosts_per_server = 0;
  int x = 0, y = 0, z = 0;
  int p = 0, a = 0, h = 0, groups = 0;
  int detours = 0;                   // In percent of EVs.
  const GraphFile* graph = nullptr;  // Good only in the process that set it.
};

// How a switch picks among equal paths for a packet that carries no uSIDs.
enum class Forwarding : uint8_t { kEcmp, kStructured };

// Each probability is a fraction of all frames, end to end.
struct Impairments {
  double loss = 0;
  double reorder = 0;
  double duplicate = 0;
  double corrupt = 0;
  double trim = 0;  // Of trimmable frames only.
  // A reordered frame is late by between half of this and all of it.
  Nanos reorder_delay = 20 * kMicrosecond;
};

struct FabricConfig {
  // Whether frames take time to cross. If not, there are no queues.
  bool shaped() const { return link_gbps > 0 || hop_delay > 0; }

  TopologySpec topology;
  double link_gbps = 100;          // 0 for no limit.
  Nanos hop_delay = kMicrosecond;  // Of each link.
  // Of each class at each switch port. 0 for one bandwidth-delay product of a link; without
  // trimming such a queue marks at the same depths, but holds five times as much.
  uint32_t queue_bytes = 0;
  // The chance of an ECN mark rises from 0 to 1 between these fractions of a full queue.
  double ecn_min = 0.2;
  double ecn_max = 0.8;
  bool ecn_last_hop = false;
  bool trimming = true;
  bool decapsulate = false;  // Whether the last switch removes the SRv6 header.
  Forwarding forwarding = Forwarding::kEcmp;
  DscpPlan dscp;
  Impairments impairments;
};

}  // namespace spraynic
