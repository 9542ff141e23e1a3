#include "lib/fabric/impairer.h"

#include <algorithm>
#include <cmath>

#include "lib/fabric/congestion.h"

namespace spraynic {
namespace {

double ChanceOfAny(const Impairments& odds) {
  return 1 - (1 - odds.loss) * (1 - odds.trim) * (1 - odds.duplicate) * (1 - odds.corrupt) *
                 (1 - odds.reorder);
}

}  // namespace

// One lot in [0, 1) decides every impairment: each takes the bottom of the range, and the part that
// the lot fell in is the range of the next. So the lots that bring any are those below ChanceOfAny.
Fate Impairer::FateAt(double lot, const Impairments& impairments, FrameView& frame) {
  const auto happens = [&](double chance, FabricCounter counter, bool possible = true) {
    if (chance == 0) return false;
    const bool hit = lot < chance || chance >= 1;
    lot = hit ? lot / chance : (lot - chance) / (1 - chance);
    if (hit && possible) counters_.Add(counter);
    return hit && possible;
  };
  if (happens(impairments.loss, FabricCounter::kInjectedLoss)) return {.lost = true};
  if (impairments.trim > 0 &&
      happens(impairments.trim, FabricCounter::kInjectedTrim, IsTrimmable(dscp_, frame))) {
    Trim(frame, dscp_.trimmed);
  }
  Fate fate{.duplicated = happens(impairments.duplicate, FabricCounter::kInjectedDuplicate),
            .corrupted = happens(impairments.corrupt, FabricCounter::kInjectedCorrupt)};
  if (happens(impairments.reorder, FabricCounter::kInjectedReorder)) {
    fate.extra_delay = impairments.reorder_delay - random_.Below(impairments.reorder_delay / 2);
  }
  return fate;
}

// The length of the run is geometric, and so needs no memory of the last call.
size_t Impairer::Spare(const Impairments& impairments, size_t most) {
  const double chance = ChanceOfAny(impairments), lot = random_.Fraction();
  if (lot >= chance * static_cast<double>(most)) return most;
  if (lot < chance) return 0;
  return std::min<double>(std::log1p(-lot) / std::log1p(-chance), most);
}

Fate Impairer::Strike(const Impairments& impairments, FrameView& frame) {
  return FateAt(random_.Fraction() * ChanceOfAny(impairments), impairments, frame);
}

void Impairer::Corrupt(std::span<uint8_t> frame) {
  const uint32_t bit = random_.Below(frame.size() * 8);
  frame[bit / 8] ^= 1 << bit % 8;
}

}  // namespace spraynic
