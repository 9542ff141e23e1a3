#include "lib/fabric/impairer.h"

#include <array>

#include "lib/fabric/congestion.h"

namespace spraynic {

bool Impairer::Happens(double probability, FabricCounter counter) {
  if (probability == 0 || !random_.Chance(probability)) return false;
  counters_.Add(counter);
  return true;
}

Fate Impairer::Decide(const Impairments& impairments, FrameView& frame) {
  if (Happens(impairments.loss, FabricCounter::kInjectedLoss)) return {.lost = true};
  if (impairments.trim > 0 && IsTrimmable(dscp_, frame) &&
      Happens(impairments.trim, FabricCounter::kInjectedTrim)) {
    Trim(frame, dscp_.trimmed);
  }
  Fate fate{.duplicated = Happens(impairments.duplicate, FabricCounter::kInjectedDuplicate),
            .corrupted = Happens(impairments.corrupt, FabricCounter::kInjectedCorrupt)};
  if (Happens(impairments.reorder, FabricCounter::kInjectedReorder)) {
    fate.extra_delay = impairments.reorder_delay - random_.Below(impairments.reorder_delay / 2);
  }
  return fate;
}

// It makes the draws that Decide would, and takes back those of the first frame that is struck.
size_t Impairer::Spare(const Impairments& impairments, size_t most) {
  if (impairments.trim > 0) return 0;
  std::array<double, 4> odds;
  size_t draws = 0;
  for (const double probability :
       {impairments.loss, impairments.duplicate, impairments.corrupt, impairments.reorder}) {
    if (probability != 0) odds[draws++] = probability;
  }
  Random random = random_;
  for (size_t spared = 0; spared < most; ++spared) {
    for (const double each : std::span(odds).first(draws)) {
      if (random.Chance(each)) return spared;
    }
    random_ = random;
  }
  return most;
}

void Impairer::Corrupt(std::span<uint8_t> frame) {
  const uint32_t bit = random_.Below(frame.size() * 8);
  frame[bit / 8] ^= 1 << bit % 8;
}

}  // namespace spraynic
