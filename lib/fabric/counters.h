// What a fabric counts. Each block has one writer and no pointers, so it can live in shared memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/strings/match.h"
#include "lib/base/counters.h"

namespace spraynic {

// clang-format off
#define SPRAYNIC_FABRIC_COUNTERS(X) \
  X(kDropDown, "drop_down") \
  X(kDropLossyLink, "drop_lossy_link") \
  X(kDropNoRoute, "drop_no_route") \
  X(kDropHopLimit, "drop_hop_limit") \
  X(kDropMalformed, "drop_malformed") \
  X(kDropQueueFull, "drop_queue_full") \
  X(kDropNoHost, "drop_no_host") \
  X(kDropRingFull, "drop_ring_full") \
  X(kDropNoMemory, "drop_no_memory") \
  X(kEcnMarked, "ecn_marked") \
  X(kTrimmed, "trimmed") \
  X(kTrimmedLastHop, "trimmed_last_hop") \
  X(kInjectedLoss, "injected_loss") \
  X(kInjectedReorder, "injected_reorder") \
  X(kInjectedDuplicate, "injected_duplicate") \
  X(kInjectedCorrupt, "injected_corrupt") \
  X(kInjectedTrim, "injected_trim")
// clang-format on

enum class FabricCounter : uint8_t {
#define SPRAYNIC_FABRIC_COUNTER_ID(id, name) id,
  SPRAYNIC_FABRIC_COUNTERS(SPRAYNIC_FABRIC_COUNTER_ID)
#undef SPRAYNIC_FABRIC_COUNTER_ID
};

inline constexpr std::array kFabricCounterNames = {
#define SPRAYNIC_FABRIC_COUNTER_NAME(id, name) name,
    SPRAYNIC_FABRIC_COUNTERS(SPRAYNIC_FABRIC_COUNTER_NAME)
#undef SPRAYNIC_FABRIC_COUNTER_NAME
};

// Whether the counter of that name, which may be a switch's own, belongs in these totals.
inline bool CountsDrops(absl::string_view name) {
  return absl::StartsWith(name, "drop_") || name == "injected_loss";
}
inline bool CountsTrims(absl::string_view name) {
  return absl::StartsWith(name, "trimmed") || name == "injected_trim";
}

struct Traffic {
  void Count(uint32_t frame_size, uint64_t count = 1) {
    frames.Add(count);
    bytes.Add(frame_size * count);
  }

  Tally frames;
  Tally bytes;
};

struct FabricCounters {
  void Add(FabricCounter counter) { all[static_cast<size_t>(counter)].Add(); }
  uint64_t operator[](FabricCounter counter) const {
    return all[static_cast<size_t>(counter)].value();
  }

  std::array<Tally, kFabricCounterNames.size()> all;
  std::array<Traffic, kMaxPorts> planes;  // What hosts sent into each.
};

}  // namespace spraynic
