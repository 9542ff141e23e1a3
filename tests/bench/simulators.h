// Single runs of `spraynic sim` and of htsim, each on one core. HTSIM names the user's own build of
// htsim_uec. Each throws std::runtime_error if a program fails.
#pragma once

#include <cstdint>
#include <string>

namespace spraynic::bench {

struct SimulationCost {
  double seconds = 0;
  double megabytes = 0;
  double frames = 0;  // Only of ours.
};

// UET with NSCC, and 2 MB from every host of a fat tree. Both simulate the same flows.
SimulationCost OurPermutation(uint32_t k);
SimulationCost HtsimPermutation(uint32_t k);

SimulationCost OurSimulation(const std::string& topology, const std::string& traffic);

}  // namespace spraynic::bench
