#include "apps/spraynic/top/watch.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "lib/base/status.h"

namespace spraynic::top {
namespace {

// A process that is stopped, or has no core, must not freeze the screen.
constexpr Nanos kPatience = 500 * kMillisecond;

void PutInOrder(Inspection& inspection) {
  std::ranges::sort(inspection.qps, {}, &QpRecord::qpn);
  std::ranges::sort(inspection.rings, {}, &SendRing::reader_pid);
  std::ranges::sort(inspection.paths, {}, [](const PathRecord& path) {
    return std::tie(path.peer.bytes, path.plane, path.usids.bytes, path.source_port);
  });
}

}  // namespace

absl::StatusOr<std::vector<Table>> Watch::Next() {
  Reading now{.asked_at = MonotonicNow()};
  // Before the devices are disturbed.
  now.networks = ReadFabrics(last_.asked_at);
  for (NetworkReading& each : ReadSwitches(kPatience)) now.networks.push_back(std::move(each));
  ASSIGN_OR_RETURN(now.devices, CounterPage::InspectAll(pid_, kPatience));
  for (CounterSnapshot& device : now.devices) {
    // A late answer to the last question will do, but not one to an earlier watcher.
    if (device.inspection && device.inspection->begun_at < begun_at_) device.inspection.reset();
    if (device.inspection) PutInOrder(*device.inspection);
  }
  std::vector<Table> tables = Tabulate(last_, now);
  last_ = std::move(now);
  return tables;
}

}  // namespace spraynic::top
