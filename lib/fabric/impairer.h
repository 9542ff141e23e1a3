// Loss, reordering, duplication, corruption and trimming on request.
#pragma once

#include <cstdint>
#include <span>

#include "lib/base/random.h"
#include "lib/fabric/config.h"
#include "lib/fabric/counters.h"
#include "lib/fabric/frame_view.h"

namespace spraynic {

// What the driver must do as it hands a frame to its destination.
struct Fate {
  Nanos extra_delay = 0;
  bool lost = false;
  bool duplicated = false;
  bool corrupted = false;  // Of a duplicated frame, only the first copy.
};

class Impairer {
 public:
  Impairer(const DscpPlan& dscp, FabricCounters& counters, uint64_t seed)
      : dscp_(dscp), counters_(counters), random_(seed) {}

  // Called once for each frame that reaches the end of its path. It may trim the frame.
  Fate Decide(const Impairments& impairments, FrameView& frame);
  // Quicker than Decide for frames that it would leave alone: passes up to `most` of them, and
  // returns how many.
  size_t Spare(const Impairments& impairments, size_t most);

  // Flips one bit of a finished frame, anywhere in it.
  void Corrupt(std::span<uint8_t> frame);

 private:
  bool CountIf(bool happened, FabricCounter counter);

  DscpPlan dscp_;
  FabricCounters& counters_;
  Random random_;
};

}  // namespace spraynic
