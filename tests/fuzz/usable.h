// What a parser accepts must be fit to use. These use it, if it is small enough to be quick.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "apps/sim/faults.h"
#include "lib/fabric/config.h"
#include "lib/workload/workload.h"

namespace spraynic::testing {

// Whether there is a value. An error must have a message.
bool Accepted(const absl::Status& status);
template <typename T>
bool Accepted(const absl::StatusOr<T>& result) {
  return Accepted(result.status());
}

bool IsSmall(const TopologySpec& spec);

void ExpectUsable(const FabricConfig& config);
void ExpectUsable(const workload::Workload& workload, uint32_t host_count);
void ExpectUsable(const std::vector<sim::Fault>& faults);

}  // namespace spraynic::testing
