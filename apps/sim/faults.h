// Faults as users write them, and the changes to a fabric that they amount to.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "lib/fabric/cabling.h"
#include "lib/sim/scenario.h"

namespace spraynic::sim {

inline constexpr absl::string_view kFaultHelp = R"(Faults:
  down:part=P                      a link, switch or plane is dead
  slow:part=P,rate=F               it runs at a fraction of its rate
  lossy:part=P,loss=F              it loses a fraction of its frames
  flap:part=P,period=T,for=T       it is dead for the first half of each period, or for down=T
  reboot:part=P,for=T              a switch is dead, and then comes back
  Each takes at=T (0), for=T (for good) and topology=N (only on the Nth --topology).
  P is like plane:2, spine:2.7 or link:leaf:2.3-spine:2.7, and T like 250us or 1.5ms.)";

struct Fault {
  enum Kind : uint8_t { kDown, kSlow, kLossy, kFlap, kReboot };

  absl::string_view KindName() const;

  Kind kind = kDown;
  std::string part;
  Nanos start = 0;
  Nanos end = kNever;
  double rate = 1;
  double loss = 0;
  Nanos period = 0;  // This and the next are of a flap.
  Nanos down = 0;
  std::optional<size_t> topology;  // Counted from 0. Unset for all.
  std::string where;               // For messages.
};

// A file has a SPEC on each line, and comments that start with `#`.
absl::StatusOr<std::vector<Fault>> ReadFaults(std::span<const std::string> specs,
                                              std::span<const std::string> files,
                                              size_t topology_count);

// Where faults on a part overlap, it is down if any says so, has the lowest of their rates, and
// loses frames to each of them independently.
absl::StatusOr<std::vector<Change>> ScheduleFaults(std::span<const Fault> faults,
                                                   const Cabling& cabling);

}  // namespace spraynic::sim
