// spraynic top: QPs, planes, paths and queues, live.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace spraynic::top {

struct Options {
  std::optional<pid_t> pid;
  double interval = 1;  // Seconds.
  std::optional<uint32_t> count;
  bool batch = false;
  bool json = false;
  std::vector<std::string> tables;  // All if empty.
  std::optional<uint32_t> rows;
};

absl::Status Run(const Options& options);

}  // namespace spraynic::top
