// Readings of this user's local fabrics and running switches.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "lib/base/nanos.h"

namespace spraynic::top {

// Sizes are bytes. Only a switch keeps more than the depth.
struct QueueReading {
  std::string name;
  uint64_t depth = 0;
  std::optional<uint64_t> limit, peak, marked, trimmed, dropped;
};

struct NetworkReading {
  // Adds one of the fabric's counters to whichever total it belongs to.
  void Count(absl::string_view counter, uint64_t value);

  std::string name;  // fabric:NAME or switch:PID.
  Nanos taken_at = 0;
  bool answered = false;
  std::string down;
  uint64_t dropped = 0;
  uint64_t marked = 0;
  uint64_t trimmed = 0;
  std::vector<QueueReading> queues;
};

// Those with programs attached, and the queues that have been used since `since`.
std::vector<NetworkReading> ReadFabrics(Nanos since);

// Waits up to `patience` for each.
std::vector<NetworkReading> ReadSwitches(Nanos patience);

}  // namespace spraynic::top
