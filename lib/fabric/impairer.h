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
  Fate Decide(const Impairments& impairments, FrameView& frame) {
    return FateAt(random_.Fraction(), impairments, frame);
  }
  // Quicker, for a run of frames: how many of the next `most` are left alone. Unless that is all of
  // them, the one after is for Strike.
  size_t Spare(const Impairments& impairments, size_t most);
  Fate Strike(const Impairments& impairments, FrameView& frame);

  // Flips one bit of a finished frame, anywhere in it.
  void Corrupt(std::span<uint8_t> frame);

 private:
  Fate FateAt(double lot, const Impairments& impairments, FrameView& frame);

  DscpPlan dscp_;
  FabricCounters& counters_;
  Random random_;
};

}  // namespace spraynic
