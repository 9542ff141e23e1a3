// A topology's hosts as the traffic patterns see them.
#pragma once

#include "lib/fabric/cabling.h"
#include "lib/workload/traffic_spec.h"

namespace spraynic {

// The leaves of all rails count as one, since only then are their hosts numbered consecutively.
inline workload::Hosts WorkloadHosts(const Cabling& cabling) {
  const Cabling::Hosts& hosts = cabling.hosts();
  return {.count = hosts.count,
          .per_leaf = hosts.per_leaf * hosts.rails,
          .per_server = hosts.per_server};
}

}  // namespace spraynic
