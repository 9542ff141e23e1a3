#include "lib/fabric/impairer.h"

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

void Impairer::Corrupt(std::span<uint8_t> frame) {
  const uint32_t bit = random_.Below(frame.size() * 8);
  frame[bit / 8] ^= 1 << bit % 8;
}

}  // namespace spraynic
