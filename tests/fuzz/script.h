// An input as a series of steps of one size, so that a change to one leaves the others' meaning.
#pragma once

#include <initializer_list>
#include <vector>

#include "tests/fuzz/target.h"

namespace spraynic::testing {

// Any bytes are a step. Once they run out, it gives zeros.
class Step {
 public:
  static constexpr size_t kSize = 12;

  explicit Step(Bytes bytes) : rest_(bytes) {}

  uint8_t Byte() {
    if (rest_.empty()) return 0;
    const uint8_t byte = rest_.front();
    rest_ = rest_.subspan(1);
    return byte;
  }
  uint16_t Word() {
    const uint8_t high = Byte();
    return high << 8 | Byte();
  }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Byte() % choices.size()];
  }

 private:
  Bytes rest_;
};

// `input` is not empty, and so nor is the result.
std::vector<Step> StepsOf(Bytes input);
// The rest of the step is zeros.
void AddStep(Data& script, std::initializer_list<int> bytes);

// For LLVMFuzzerCustomMutator: also adds, repeats and removes whole steps.
size_t MutateSteps(uint8_t* data, size_t size, size_t most, unsigned seed);

// Makes the change that the next four bytes of `step` describe, at an offset from `start`: to a
// bit, to the size, or to a field, which may get one of `values`.
void Tamper(Data& message, size_t start, Step& step, std::span<const uint64_t> values);

}  // namespace spraynic::testing
