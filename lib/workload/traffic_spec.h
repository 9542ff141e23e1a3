// Traffic as users name it. docs/traffic.md describes every pattern.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "lib/workload/workload.h"

namespace spraynic::workload {

// The hosts under one first switch are numbered consecutively, and so are those in one server.
struct Hosts {
  uint32_t count = 0;
  uint32_t per_leaf = 1;
  uint32_t per_server = 1;
};

// `spec` is `kind:key=value,...` or the path of a connection matrix, or several of them joined by
// `+`. Every flow has from 1 to kMaxFlowBytes bytes, and joins two different hosts.
absl::StatusOr<Workload> ParseTraffic(absl::string_view spec, const Hosts& hosts, uint64_t seed);

// The patterns and the meaning of their keys, as lines for --help.
std::string TrafficHelp();

}  // namespace spraynic::workload
