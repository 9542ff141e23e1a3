// Who sends how much to whom, and after what. The simulator and the generator both run these.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "lib/base/nanos.h"

namespace spraynic::workload {

using FlowId = uint32_t;
using TriggerId = uint32_t;
inline constexpr TriggerId kNoTrigger = UINT32_MAX;

inline constexpr uint64_t kMaxFlows = 1 << 24;
inline constexpr uint64_t kMaxFlowBytes = uint64_t{1} << 38;  // So that any sum of flows fits.
inline constexpr size_t kMaxGroups = 256;
inline constexpr Nanos kMaxStart = 3600 * kSecond;

// One message from one host to another.
struct Flow {
  uint32_t source = 0;
  uint32_t destination = 0;
  uint64_t bytes = 0;
  Nanos start = 0;  // If it waits for no trigger.
  TriggerId waits_for = kNoTrigger;
  TriggerId on_sent = kNoTrigger;      // Activated when the source has the last acknowledgement.
  TriggerId on_received = kNoTrigger;  // And when the destination has the last byte.
  uint8_t group = 0;
};

struct Trigger {
  enum Kind : uint8_t {
    kBarrier,    // Its `count`th activation starts every flow that waits for it.
    kMultishot,  // Each activation starts the next of them.
  };

  Kind kind = kBarrier;
  uint32_t count = 1;
};

// Flows that are reported together, such as the victims of an incast.
struct Group {
  std::string name;
  // Of a collective, and otherwise 0. The first is what each rank holds. Dividing it by the time
  // taken gives the algorithm bandwidth, and the second turns that into the bus bandwidth.
  uint64_t collective_bytes = 0;
  double bus_factor = 0;
};

struct Workload {
  std::vector<Flow> flows;
  std::vector<Trigger> triggers;
  std::vector<Group> groups;  // At least one.
};

// The same for two workloads only if they would run, and be counted, in the same way.
uint64_t Fingerprint(const Workload& workload);

// Follows the triggers through one run.
class Launcher {
 public:
  explicit Launcher(const Workload& workload);

  // The flows that start because of it. Valid for the life of the launcher.
  std::span<const FlowId> Activate(TriggerId trigger);

 private:
  const std::span<const Trigger> triggers_;
  std::vector<FlowId> waiting_;  // By trigger, and then in the workload's order.
  std::vector<uint32_t> first_waiting_;
  std::vector<uint32_t> activations_;
};

}  // namespace spraynic::workload
