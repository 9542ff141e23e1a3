// The load of every link of a fabric, in maps whose size does not grow with it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "lib/fabric/cabling.h"
#include "lib/sim/outcome.h"

namespace spraynic::sim {

// Of some links, in one direction. A load is a fraction of what a link could have carried.
struct Heat {
  void Add(uint32_t queue, double load, uint32_t queue_bytes);

  uint32_t links = 0;
  uint32_t idle = 0;
  double load_sum = 0;
  double greatest_load = 0;
  uint32_t busiest = 0;  // A Channel::queue.
  uint32_t peak_queue_bytes = 0;
};

// The links from one kind of node to another. A column is one or more switches, at the sending end
// unless that is a host, and a row is one or more of their ports of this kind.
struct HeatMap {
  static constexpr uint32_t kMaxColumns = 128, kMaxRows = 16;

  std::string name;
  std::vector<uint32_t> columns;  // The first switch of each.
  std::vector<uint32_t> rows;     // The first port of each.
  std::vector<Heat> cells;        // Row by row.
  Heat whole;
};

std::vector<HeatMap> MapLinkHeat(const Cabling& cabling, std::span<const LinkLoad> loads,
                                 Nanos duration);

}  // namespace spraynic::sim
