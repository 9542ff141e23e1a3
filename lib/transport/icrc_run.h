// Takes a run of MRC or RoCEv2 packets, each once its ICRC is checked.
#pragma once

#include "absl/cleanup/cleanup.h"
#include "lib/base/counters.h"
#include "lib/rdma/memory_table.h"
#include "lib/transport/rx_burst.h"
#include "lib/wire/infiniband.h"

namespace spraynic {

// As RxBurst::ForEachAlike. What `take` stores in `memory` is copied while the next is checked.
template <typename Alike, typename Take>
void ForEachWithIcrc(RxBurst& burst, MemoryTable& memory, Counters& counters, Alike alike,
                     Take take) {
  const auto copy = [&](uint8_t* target, Bytes data) {
    burst.CopyAndCheckNext({target, data}, CopyAndCheckIcrc);
  };
  const MemoryTable::Copier copier = copy;
  memory.CopyBy(burst.cached() ? &copier : nullptr);
  const absl::Cleanup forget_copier = [&] { memory.CopyBy(nullptr); };
  burst.ForEachAlike(alike, [&](const RxFrame& frame) {
    if (!burst.checked() && !IcrcMatches(burst.envelope(), burst.lead())) {
      return counters.Add(Counter::kDropBadIcrc);
    }
    take(frame);
  });
}

}  // namespace spraynic
