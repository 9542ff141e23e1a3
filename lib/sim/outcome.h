// What a simulated run shows.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/counters.h"
#include "lib/base/nanos.h"
#include "lib/fabric/counters.h"
#include "lib/workload/summary.h"

namespace spraynic::sim {

using workload::FlowOutcome;

// One direction of a link.
struct LinkLoad {
  uint32_t queue;  // Channel::queue.
  uint64_t bytes;
  uint32_t peak_queue_bytes;
  double gbps;  // The link's own rate.
};

// The deepest that one queue was in each microsecond in which a frame joined it.
struct QueueTrace {
  struct Sample {
    uint32_t microsecond;
    uint32_t bytes;
  };

  uint32_t queue;
  std::vector<Sample> samples;
};

// Of the EVs of the QPs that were sending at one moment, or of an even sample of about 512 QPs.
struct PathStates {
  Nanos at = 0;
  uint64_t good = 0;
  uint64_t congested = 0;
  uint64_t bad = 0;
  std::array<uint64_t, kMaxPorts> bad_by_plane{};
};

struct Details {
  // Payload that reached destinations for the first time, in each interval. There are at most 1024.
  Nanos interval = kMicrosecond;
  std::vector<uint64_t> delivered_bytes;
  std::vector<PathStates> paths;   // At the end of each interval.
  std::vector<LinkLoad> links;     // Those that carried anything, in order of `queue`.
  std::vector<QueueTrace> queues;  // The few switch queues that grew deepest, deepest first.
};

struct Outcome {
  uint64_t operator[](Counter counter) const { return counters[static_cast<size_t>(counter)]; }
  uint64_t operator[](FabricCounter counter) const {
    return fabric_counters[static_cast<size_t>(counter)];
  }

  std::vector<FlowOutcome> flows;  // In the workload's order.
  Nanos end = 0;
  bool cut_short = false;   // By the time limit, or by the caller.
  bool deadlocked = false;  // Switches were pausing each other for good when the run ended.
  std::array<uint64_t, kCounterCount> counters{};  // Of all NICs together.
  std::array<uint64_t, kFabricCounterNames.size()> fabric_counters{};
  uint64_t frames = 0;  // That NICs sent.
  uint64_t pauses = 0;
  std::optional<Details> details;
};

}  // namespace spraynic::sim
