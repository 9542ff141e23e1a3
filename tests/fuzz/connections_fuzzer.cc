// Connected QPs and endpoints of every transport, whose frames are rewritten on their way.
#include "tests/fuzz/exchange.h"
#include "tests/fuzz/script.h"

namespace spraynic::testing {

Corpus MakeCorpus() {
  Corpus corpus{.seeds = HonestScripts(), .longest = 32 * Step::kSize};
  for (Data& script : TrespassingScripts()) corpus.seeds.push_back(std::move(script));
  return corpus;
}

void Fuzz(Bytes input) { RunExchange(input); }

}  // namespace spraynic::testing

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  return spraynic::testing::MutateSteps(data, size, most, seed);
}
