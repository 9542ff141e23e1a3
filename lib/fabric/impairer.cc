#include "lib/fabric/impairer.h"

#include "lib/fabric/congestion.h"

namespace spraynic {
namespace {

// What strikes one frame. Trimming is apart, since its chance depends on the frame.
struct Blows {
  Blows(const Impairments& odds, Random& random) {
    const auto draw = [&](double chance) { return chance != 0 && random.Chance(chance); };
    lost = draw(odds.loss);
    if (lost) return;
    duplicated = draw(odds.duplicate);
    corrupted = draw(odds.corrupt);
    delayed = draw(odds.reorder);
  }
  bool any() const { return lost || duplicated || corrupted || delayed; }

  bool lost = false;
  bool duplicated = false;
  bool corrupted = false;
  bool delayed = false;
};

}  // namespace

bool Impairer::CountIf(bool happened, FabricCounter counter) {
  if (happened) counters_.Add(counter);
  return happened;
}

Fate Impairer::Decide(const Impairments& impairments, FrameView& frame) {
  const Blows blows(impairments, random_);
  if (CountIf(blows.lost, FabricCounter::kInjectedLoss)) return {.lost = true};
  if (impairments.trim > 0 && IsTrimmable(dscp_, frame) &&
      CountIf(random_.Chance(impairments.trim), FabricCounter::kInjectedTrim)) {
    Trim(frame, dscp_.trimmed);
  }
  Fate fate{.duplicated = CountIf(blows.duplicated, FabricCounter::kInjectedDuplicate),
            .corrupted = CountIf(blows.corrupted, FabricCounter::kInjectedCorrupt)};
  if (CountIf(blows.delayed, FabricCounter::kInjectedReorder)) {
    fate.extra_delay = impairments.reorder_delay - random_.Below(impairments.reorder_delay / 2);
  }
  return fate;
}

// The draws for the first frame that is struck are left for Decide to make again.
size_t Impairer::Spare(const Impairments& impairments, size_t most) {
  if (impairments.trim > 0) return 0;
  Random random = random_;
  size_t spared = 0;
  for (; spared < most && !Blows(impairments, random).any(); ++spared) random_ = random;
  return spared;
}

void Impairer::Corrupt(std::span<uint8_t> frame) {
  const uint32_t bit = random_.Below(frame.size() * 8);
  frame[bit / 8] ^= 1 << bit % 8;
}

}  // namespace spraynic
