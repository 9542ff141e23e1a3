#include "lib/workload/workload.h"

#include <initializer_list>
#include <numeric>

#include "lib/base/random.h"

namespace spraynic::workload {

uint64_t Fingerprint(const Workload& workload) {
  uint64_t sum = 0;
  const auto add = [&sum](std::initializer_list<uint64_t> fields) {
    for (const uint64_t field : fields) sum = MixBits(sum + field + 1);
  };
  // Bound by position, so that a new field cannot be forgotten here.
  for (const auto& [source, destination, bytes, start, waits_for, on_sent, on_received, group] :
       workload.flows) {
    add({source, destination, bytes, static_cast<uint64_t>(start), waits_for, on_sent, on_received,
         group});
  }
  for (const auto& [kind, count] : workload.triggers) add({kind, count});
  return sum;
}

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
