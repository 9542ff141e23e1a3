// What `--traffic` asks for, once it is known to be possible.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "apps/gen/flows/pairs.h"
#include "apps/gen/options.h"
#include "lib/runtime/options.h"
#include "lib/workload/workload.h"

namespace spraynic::gen::flows {

struct Plan {
  static absl::StatusOr<Plan> Make(const Options& options);

  DeviceOptions DeviceOf(uint32_t host) const;
  // The same on all ranks only if they would run the same.
  uint64_t Fingerprint() const;

  DeviceOptions device;
  workload::Workload workload;
  std::vector<Pair> pairs;
  std::vector<uint32_t> hosts;      // That send or receive, in order.
  std::vector<uint32_t> own_hosts;  // Those among them that this process plays.
};

}  // namespace spraynic::gen::flows
