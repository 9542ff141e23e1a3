#include "lib/sim/simulation.h"

#include <bit>

#include "lib/base/invalid.h"
#include "lib/base/status.h"
#include "lib/fabric/settings.h"
#include "lib/sim/footprint.h"
#include "lib/sim/run.h"
#include "lib/transport/verbs_rules.h"

namespace spraynic::sim {
namespace {

absl::Status CheckTransport(const Scenario& scenario) {
  if (scenario.qps == 0 || scenario.qps > Scenario::kMaxQps) {
    return Invalid("qps must be from 1 to ", Scenario::kMaxQps, ", not ", scenario.qps);
  }
  if (BytesOf(LargestPathMtu(scenario.mtu)) != scenario.mtu) {
    return Invalid("mtu must be 256, 512, 1024, 2048 or 4096, not ", scenario.mtu);
  }
  if (scenario.nic.uet.protection != nullptr) {
    return Invalid("a simulation carries no payload, so it cannot be encrypted");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Check(const Scenario& scenario, const workload::Workload& workload) {
  RETURN_IF_ERROR(CheckConfig(scenario.fabric));
  RETURN_IF_ERROR(CheckTransport(scenario));
  if (scenario.fabric.link_gbps == 0) {
    return Invalid("link-gbps must be above 0, or every flow would take no time");
  }
  const Topology topology(scenario.fabric);
  for (const Change& change : scenario.changes) {
    RETURN_IF_ERROR(topology.FindPart(change.part).status());
  }
  for (const workload::Flow& flow : workload.flows) {
    if (const uint32_t host = std::max(flow.source, flow.destination);
        host >= topology.host_count()) {
      return Invalid("there is no host ", host, "; the fabric has ", topology.host_count());
    }
  }
  return CheckMemory(scenario, topology, workload);
}

absl::StatusOr<Outcome> Simulate(const Scenario& scenario, const workload::Workload& workload,
                                 const ProgressWatcher& watcher) {
  RETURN_IF_ERROR(Check(scenario, workload));
  return std::move(*std::make_unique<Run>(scenario, workload)).Complete(watcher);
}

}  // namespace spraynic::sim
