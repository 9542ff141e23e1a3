// Everything that describes a fabric. Plain data, so that it can live in shared memory.
#pragma once

#include <cstdint>

#include "lib/base/nanos.h"
#include "lib/wire/ip.h"

namespace spraynic {

// A multi-plane two-tier Clos.
struct TopologySpec {
  static constexpr int kMaxRadix = 512;

  int planes = 8;
  int radix = 16;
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
