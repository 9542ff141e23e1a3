#include "lib/workload/workload.h"

#include <numeric>

namespace spraynic::workload {

Launcher::Launcher(const Workload& workload)
    : triggers_(workload.triggers),
      first_waiting_(triggers_.size() + 1),
      activations_(triggers_.size()) {
  for (const Flow& flow : workload.flows) {
    if (flow.waits_for != kNoTrigger) ++first_waiting_[flow.waits_for];
  }
  std::partial_sum(first_waiting_.begin(), first_waiting_.end(), first_waiting_.begin());
  waiting_.resize(first_waiting_.back());
  for (FlowId id = workload.flows.size(); id-- > 0;) {
    const TriggerId trigger = workload.flows[id].waits_for;
    if (trigger != kNoTrigger) waiting_[--first_waiting_[trigger]] = id;
  }
}

std::span<const FlowId> Launcher::Activate(TriggerId trigger) {
  if (trigger == kNoTrigger) return {};
  const std::span<const FlowId> waiting(waiting_.data() + first_waiting_[trigger],
                                        waiting_.data() + first_waiting_[trigger + 1]);
  const uint32_t count = ++activations_[trigger];
  if (triggers_[trigger].kind == Trigger::kBarrier) {
    return waiting.first(count == triggers_[trigger].count ? waiting.size() : 0);
  }
  return count <= waiting.size() ? waiting.subspan(count - 1, 1) : waiting.first(0);
}

}  // namespace spraynic::workload
