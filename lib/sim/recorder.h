// Gathers the details of a run, in bounded memory however long it lasts.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "drivers/virtual_time/virtual_network.h"
#include "lib/sim/connections.h"
#include "lib/sim/outcome.h"

namespace spraynic::sim {

class Recorder final : public VirtualNetwork::Meter {
 public:
  static constexpr size_t kMostSamples = 1 << 22;

  Recorder(const Topology& topology, double link_gbps, const Connections& connections,
           const Counters& counters);

  // Call before anything happens at `now` or later.
  void Reach(Nanos now) {
    while (now >= static_cast<Nanos>(details_.paths.size() + 1) * details_.interval) EndInterval();
  }
  void OnQueued(const Channel& channel, uint32_t size, uint32_t depth, Nanos now) override;
  Details Finish() &&;

 private:
  struct Load {
    uint64_t bytes = 0;
    uint32_t peak = 0;
    bool traceable = true;
  };

  void EndInterval();
  PathStates SurveyPaths() const;
  // Keeps the traces of the deepest queues only.
  void KeepDeepest(size_t count);

  const Topology& topology_;
  const double link_gbps_;
  const Connections& connections_;
  const Counters& counters_;
  Details details_;
  uint64_t delivered_ = 0;  // In the intervals that have ended.
  std::vector<Load> loads_;
  absl::flat_hash_map<uint32_t, std::vector<QueueTrace::Sample>> traces_;
  size_t sample_count_ = 0;
  uint32_t least_traced_peak_ = 0;
};

}  // namespace spraynic::sim
