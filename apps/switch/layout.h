// What a configuration comes to: a topology, its routes, and the links that each port stands for.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "apps/switch/config.h"
#include "drivers/local/switch_wiring.h"
#include "lib/fabric/switch_pipeline.h"

namespace spraynic::standalone {

// A DPDK device is one link. A local fabric is one for each plane of each of its hosts.
struct PortLayout {
  PortConfig config;  // It has a name, and in a topology a host and plane or else a link.
  uint16_t first_link = 0;
  uint16_t link_count = 1;
  std::optional<SwitchWiring> wiring;  // Of a fabric. The devices have yet to give their limits.
};

struct Layout {
  // DPDK's limit, as it is usually built.
  static constexpr size_t kMaxDevices = 32;

  static absl::StatusOr<Layout> Make(SwitchConfig config);

  // By name or number.
  absl::StatusOr<size_t> FindPort(absl::string_view name) const;

  SwitchConfig config;
  std::unique_ptr<Topology> topology;
  std::unique_ptr<RouteTable> routes;
  std::vector<neighbor::Hop> gateways;  // From via::kFirstGateway.
  neighbor::NextHops shared_hops;
  std::vector<PortLayout> ports;
  std::vector<PipelinePort> links;
};

// The last step of Layout::Make.
absl::Status MakeRoutes(Layout& layout);

}  // namespace spraynic::standalone
