#include "apps/gen/flows/progress.h"

#include <algorithm>

namespace spraynic::gen::flows {

using workload::FlowId;
using workload::FlowOutcome;

Progress::Progress(const workload::Workload& workload, std::span<const uint32_t> hosts)
    : workload_(workload),
      hosts_(hosts.begin(), hosts.end()),
      launcher_(workload),
      agendas_(hosts.back() + 1),
      outcomes_(workload.flows.size()) {}

void Progress::Begin(Nanos now) {
  const std::lock_guard lock(mutex_);
  origin_ = now;
  for (FlowId id = 0; id < workload_.flows.size(); ++id) {
    const workload::Flow& flow = workload_.flows[id];
    if (flow.waits_for == workload::kNoTrigger && std::ranges::binary_search(hosts_, flow.source)) {
      Launch(id, now + flow.start);
    }
  }
}

void Progress::Launch(FlowId id, Nanos at) {
  Agenda& agenda = agendas_[workload_.flows[id].source];
  agenda.entries.emplace(at, id);
  agenda.next = agenda.entries.top().first;
  ++counts_.launched;
}

std::optional<FlowId> Progress::TakeDue(uint32_t host, Nanos now) {
  Agenda& agenda = agendas_[host];
  if (agenda.next > now) return std::nullopt;
  const std::lock_guard lock(mutex_);
  const auto [due, id] = agenda.entries.top();
  agenda.entries.pop();
  agenda.next = agenda.entries.empty() ? kNever : agenda.entries.top().first;
  outcomes_[id].started = due;
  return id;
}

void Progress::OnSent(FlowId id, Nanos now) {
  const std::lock_guard lock(mutex_);
  outcomes_[id].finished = now;
  ++counts_.sent;
  for (const FlowId next : launcher_.Activate(workload_.flows[id].on_sent)) Launch(next, now);
}

void Progress::OnReceived(FlowId id, Nanos now) {
  const std::lock_guard lock(mutex_);
  ++counts_.received;
  for (const FlowId next : launcher_.Activate(workload_.flows[id].on_received)) Launch(next, now);
}

void Progress::OnFailed(FlowId id) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(outcomes_[id].failed, true)) ++counts_.failed;
}

Progress::Counts Progress::counts() const {
  const std::lock_guard lock(mutex_);
  return counts_;
}

std::vector<FlowOutcome> Progress::Outcomes() const {
  const std::lock_guard lock(mutex_);
  std::vector<FlowOutcome> outcomes = outcomes_;
  for (FlowOutcome& outcome : outcomes) {
    for (Nanos* time : {&outcome.started, &outcome.finished}) {
      // A rank that began a moment sooner may have set off a flow of this one.
      if (*time != kNever) *time = std::max<Nanos>(*time - origin_, 0);
    }
  }
  return outcomes;
}

}  // namespace spraynic::gen::flows
