#include "tests/fuzz/usable.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "lib/fabric/drawing/drawing.h"
#include "lib/fabric/settings.h"
#include "lib/fabric/summary.h"
#include "tests/fabric/rig.h"
#include "tests/support/status.h"

namespace spraynic::testing {
namespace {

constexpr int kMostHosts = 200;
constexpr uint32_t kMostLinksToDescribe = 100;

// Every source route reaches its host. The sample is the same for the same fabric.
void ExpectRoutes(FabricRig& rig) {
  const Topology& topology = rig.topology;
  Random random(topology.link_count());
  for (int i = 0; i < 8; ++i) {
    const FrameSpec spec{.from = random.Below(topology.host_count()),
                         .to = random.Below(topology.host_count()),
                         .plane = random.Below(topology.port_count()),
                         .choice = random.Below(ev_layout::kSlotCount),
                         .payload_size = 8,
                         .mode = i % 2 == 0 ? EvMode::kSrv6 : EvMode::kUdpPort};
    if (!topology.Connects(spec.from, spec.to)) continue;
    const Names path = rig.Walk(spec);
    EXPECT_EQ(path.back(), "host:" + std::to_string(spec.to)) << "from host " << spec.from;
    const Part part = random.Below(topology.part_count());
    EXPECT_EQ(Must(topology.FindPart(topology.PartName(part))), part) << topology.PartName(part);
  }
}

}  // namespace

bool Accepted(const absl::Status& status) {
  EXPECT_TRUE(status.ok() || !status.message().empty());
  return status.ok();
}

bool IsSmall(const TopologySpec& spec) { return CountHosts(spec).value_or(0) <= kMostHosts; }

void ExpectUsable(const FabricConfig& config) {
  EXPECT_OK(CheckConfig(config));
  if (config.topology.graph == nullptr) {
    const std::string text = ToString(config.topology);
    EXPECT_EQ(ToString(Must(ParseTopologySpec(text))), text);
  }
  if (!IsSmall(config.topology)) return;
  FabricRig rig(config);
  EXPECT_GE(rig.topology.MaxBaseRtt(), 0);
  if (config.queue_bytes == 0) ExpectRoutes(rig);
  if (rig.topology.link_count() > kMostLinksToDescribe) return;
  EXPECT_LE(TopologySummary::Of(rig.topology).links, rig.topology.link_count());
  EXPECT_FALSE(DrawAsText(rig.topology).empty());
  EXPECT_TRUE(DrawAsSvg(rig.topology).starts_with("<svg"));
}

void ExpectUsable(const workload::Workload& workload, uint32_t host_count) {
  EXPECT_FALSE(workload.flows.empty());
  const auto is_trigger = [&](workload::TriggerId id) {
    return id == workload::kNoTrigger || id < workload.triggers.size();
  };
  const auto is_sound = [&](const workload::Flow& flow) {
    return flow.source < host_count && flow.destination < host_count &&
           flow.source != flow.destination && flow.bytes >= 1 &&
           flow.bytes <= workload::kMaxFlowBytes && flow.start >= 0 &&
           flow.group < workload.groups.size() && is_trigger(flow.waits_for) &&
           is_trigger(flow.on_sent) && is_trigger(flow.on_received);
  };
  ASSERT_TRUE(std::ranges::all_of(workload.flows, is_sound));

  workload::Launcher launcher(workload);
  std::vector<int> starts(workload.flows.size());
  for (const workload::Flow& flow : workload.flows) {
    for (const workload::TriggerId trigger : {flow.on_sent, flow.on_received}) {
      if (trigger == workload::kNoTrigger) continue;
      for (const workload::FlowId id : launcher.Activate(trigger)) ++starts[id];
    }
  }
  EXPECT_LE(std::ranges::max(starts), 1);
}

void ExpectUsable(const std::vector<sim::Fault>& faults) {
  static const Topology topology(Must(ParseFabricSpec("multiplane:planes=2,radix=4")));
  const auto flaps_long = [](const sim::Fault& fault) {
    return fault.period > 0 && (fault.end - fault.start) / fault.period > 100;
  };
  if (std::ranges::any_of(faults, flaps_long)) return;
  const auto changes = sim::ScheduleFaults(faults, topology);
  if (!Accepted(changes)) return;
  for (const sim::Change& change : *changes) {
    EXPECT_OK(topology.FindPart(change.part).status());
    EXPECT_TRUE(change.at >= 0 && change.rate > 0 && change.rate <= 1 && change.loss >= 0 &&
                change.loss <= 1);
  }
}

}  // namespace spraynic::testing
