// The QPs of a simulation, and the writes that wait for them.
#pragma once

#include <cstdint>
#include <deque>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "lib/sim/station.h"

namespace spraynic::sim {

// The flows of one collective between two hosts follow each other on the same QPs, as they do in a
// collective library. Any other flow takes QPs that are idle, or else new ones.
class Connections {
 public:
  // One QP at each end.
  struct Lane {
    struct Part {
      workload::FlowId flow;
      uint64_t bytes;  // That are yet to be posted.
    };

    Station* sender;
    Station* receiver;
    QueuePair* near;
    QueuePair* far;
    uint32_t open = 0;
    uint32_t first_waiting = 0;
    std::vector<Part> waiting;
  };

  Connections(const Scenario& scenario, const workload::Workload& workload)
      : scenario_(scenario), workload_(workload) {}

  const std::deque<Lane>& lanes() const { return lanes_; }

  // Returns how many writes the flow takes.
  absl::StatusOr<uint32_t> Start(workload::FlowId id, Station& sender, Station& receiver);
  static workload::FlowId FlowOf(const ibv_wc& completion) { return completion.wr_id; }
  // For each completion of a write.
  absl::Status OnWritten(const ibv_wc& completion);

 private:
  // A connection is Scenario::qps lanes in a row, and is named by the first.
  absl::StatusOr<uint32_t> Choose(const workload::Flow& flow, Station& sender, Station& receiver);
  bool IsIdle(uint32_t first) const;
  absl::Status Post(uint32_t index);

  const Scenario& scenario_;
  const workload::Workload& workload_;
  std::deque<Lane> lanes_;
  // By sender, receiver and group. The one that was chosen longest ago comes next after `turn`.
  struct Pool {
    absl::InlinedVector<uint32_t, 2> connections;
    uint32_t turn = 0;
  };
  absl::flat_hash_map<std::tuple<uint32_t, uint32_t, uint8_t>, Pool> pools_;
};

}  // namespace spraynic::sim
