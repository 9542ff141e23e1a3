// What a workload's run shows, as text and as JSON.
#pragma once

#include <cstdint>
#include <string>

#include "lib/workload/summary.h"

namespace spraynic::gen::flows {

// Over all hosts.
struct Totals {
  uint64_t retransmits = 0;
  uint64_t verified_bytes = 0;
  uint64_t wrong_bytes = 0;
};

struct Results {
  std::string traffic;
  std::string transport;
  uint64_t seed = 0;
  size_t hosts = 0;    // That took part.
  size_t threads = 0;  // Of this process.
  workload::RunSummary summary;
  Totals totals;
};

std::string ResultsText(const Results& results);
std::string ResultsJson(const Results& results);

}  // namespace spraynic::gen::flows
