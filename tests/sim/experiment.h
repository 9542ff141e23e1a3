// A simulation, as a test sets it up.
#pragma once

#include <string>

#include "lib/fabric/settings.h"
#include "lib/fabric/topology.h"
#include "lib/sim/simulation.h"
#include "lib/workload/summary.h"
#include "lib/workload/traffic_spec.h"
#include "tests/support/status.h"

namespace spraynic::testing {

struct Experiment {
  Experiment(const std::string& topology, const std::string& traffic,
             Transport transport = Transport::kUet, uint64_t seed = 1)
      : scenario{.fabric = Must(ParseFabricSpec(topology)),
                 .nic = {.transport = transport},
                 .seed = seed} {
    scenario.fabric.ecn_last_hop = scenario.ExpectsLastHopMarks();
    const Topology::Hosts hosts = Topology(scenario.fabric).hosts();
    workload = Must(workload::ParseTraffic(
        traffic, {hosts.count, hosts.per_leaf * hosts.rails, hosts.per_server}, seed));
  }

  // Returns the figures of all flows together.
  const workload::GroupSummary& Run() {
    outcome = Must(sim::Simulate(scenario, workload));
    summary = workload::Summarize(workload, outcome.flows);
    return summary.all;
  }

  sim::Scenario scenario;
  workload::Workload workload;
  sim::Outcome outcome;
  workload::RunSummary summary;
};

}  // namespace spraynic::testing
