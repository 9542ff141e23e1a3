// Takes readings, and turns each pair into tables.
#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "apps/spraynic/top/networks.h"
#include "apps/spraynic/top/table.h"
#include "lib/base/clock.h"
#include "lib/runtime/counter_page.h"

namespace spraynic::top {

struct Reading {
  Nanos asked_at = 0;
  std::vector<CounterSnapshot> devices;  // Their QPs and paths are in order.
  std::vector<NetworkReading> networks;
};

enum TableId : uint8_t { kDevices, kQps, kPlanes, kPaths, kQueues, kNetworks };

// In the order of TableId. Rates are over the time between the readings.
std::vector<Table> Tabulate(const Reading& before, const Reading& now);

class Watch {
 public:
  // With `pid`, of that process's device alone.
  explicit Watch(std::optional<pid_t> pid) : pid_(pid) {}

  // The first tables have no rates.
  absl::StatusOr<std::vector<Table>> Next();

 private:
  std::optional<pid_t> pid_;
  Nanos begun_at_ = MonotonicNow();
  Reading last_{.asked_at = begun_at_};
};

}  // namespace spraynic::top
