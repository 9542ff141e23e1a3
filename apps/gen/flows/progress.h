// Which flows are due, and how those that have begun have fared.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <queue>
#include <span>
#include <utility>
#include <vector>

#include "lib/base/nanos.h"
#include "lib/workload/summary.h"
#include "lib/workload/workload.h"

namespace spraynic::gen::flows {

// Times are those of MonotonicNow. Thread-safe.
class Progress {
 public:
  // Of flows. Each only ever grows.
  struct Counts {
    bool operator==(const Counts&) const = default;

    uint64_t launched = 0;
    uint64_t sent = 0;
    uint64_t failed = 0;
    uint64_t received = 0;
  };

  // `hosts`, in order, are those that this process plays.
  Progress(const workload::Workload& workload, std::span<const uint32_t> hosts);

  // Launches their flows that wait for no trigger.
  void Begin(Nanos now);
  // The next flow that `host` should start, if it is time.
  std::optional<workload::FlowId> TakeDue(uint32_t host, Nanos now);

  void OnSent(workload::FlowId id, Nanos now);
  void OnReceived(workload::FlowId id, Nanos now);
  // May be called more than once for a flow.
  void OnFailed(workload::FlowId id);

  Counts counts() const;
  // With times counted from Begin.
  std::vector<workload::FlowOutcome> Outcomes() const;

 private:
  struct Agenda {
    using Entry = std::pair<Nanos, workload::FlowId>;

    std::priority_queue<Entry, std::vector<Entry>, std::greater<>> entries;
    std::atomic<Nanos> next = kNever;  // Read without the lock, on every poll.
  };

  void Launch(workload::FlowId id, Nanos at);

  const workload::Workload& workload_;
  const std::vector<uint32_t> hosts_;
  mutable std::mutex mutex_;
  workload::Launcher launcher_;
  std::vector<Agenda> agendas_;  // By host.
  std::vector<workload::FlowOutcome> outcomes_;
  Counts counts_;
  Nanos origin_ = 0;
};

}  // namespace spraynic::gen::flows
