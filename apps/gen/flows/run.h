// `spraynic gen --traffic`: a workload among many hosts, in real time.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "apps/gen/options.h"

namespace spraynic::gen::flows {

// Prints the results. An error unless every flow finished and every byte was right.
absl::Status Run(const Options& options, const std::string& transport);

}  // namespace spraynic::gen::flows
