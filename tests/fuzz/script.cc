#include "tests/fuzz/script.h"

#include <algorithm>

#include "lib/base/random.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace spraynic::testing {
namespace {

// A big-endian field, as far as the message reaches.
template <typename Change>
void ChangeField(Data& message, size_t at, size_t width, Change change) {
  const size_t end = std::min(at + width, message.size());
  uint64_t value = 0;
  for (size_t i = at; i < end; ++i) value = value << 8 | message[i];
  value = change(value);
  for (size_t i = end; i > at; --i, value >>= 8) message[i - 1] = value;
}

}  // namespace

std::vector<Step> StepsOf(Bytes input) {
  std::vector<Step> steps;
  for (size_t at = 0; at < input.size(); at += Step::kSize) {
    steps.emplace_back(input.subspan(at, std::min(Step::kSize, input.size() - at)));
  }
  return steps;
}

void AddStep(Data& script, std::initializer_list<int> bytes) {
  script.insert(script.end(), bytes.begin(), bytes.end());
  script.resize(script.size() + Step::kSize - bytes.size());
}

size_t MutateSteps(uint8_t* data, size_t size, size_t most, unsigned seed) {
  Random random(seed);
  const size_t count = size / Step::kSize;
  if (count == 0 || random.Chance(0.1)) return LLVMFuzzerMutate(data, size, most);
  const auto any_step = [&] { return data + random.Below(count) * Step::kSize; };
  uint8_t* step = any_step();
  if (random.Chance(0.5)) {
    LLVMFuzzerMutate(step, Step::kSize, Step::kSize);
    return size;
  }
  if (count > 1 && (random.Chance(0.3) || size + Step::kSize > most)) {
    std::copy(step + Step::kSize, data + size, step);
    return size - Step::kSize;
  }
  if (size + Step::kSize > most) return size;
  Data added(step, step + Step::kSize);
  if (random.Chance(0.8)) std::ranges::generate(added, [&] { return random.Next(); });
  uint8_t* place = any_step() + Step::kSize;
  std::copy_backward(place, data + size, data + size + Step::kSize);
  std::ranges::copy(added, place);
  return size + Step::kSize;
}

void Tamper(Data& message, size_t start, Step& step, std::span<const uint64_t> values) {
  enum Kind : uint8_t { kNone, kFlip, kByte, kAdd, kAddMuch, kKnown, kKnownWide, kResize, kKinds };
  const auto kind = static_cast<Kind>(step.Byte() % kKinds);
  const size_t at = start + step.Byte();
  const uint16_t operand = step.Word();
  const auto little = static_cast<int8_t>(operand);
  const auto known = [&](uint64_t) { return values[operand % values.size()]; };
  // Every header that we know has its fields on these boundaries.
  const size_t half = at - (at - start) % 2, word = at - (at - start) % 4;
  switch (kind) {
    case kFlip:
      return ChangeField(message, at, 1, [&](uint64_t was) { return was ^ 1U << operand % 8; });
    case kByte:
      return ChangeField(message, at, 1, [&](uint64_t) { return operand; });
    case kAdd:
      return ChangeField(message, half, 2, [&](uint64_t was) { return was + little / 8; });
    case kAddMuch:
      return ChangeField(message, word, 4,
                         [&](uint64_t was) { return was + static_cast<int16_t>(operand); });
    case kKnown:
      return ChangeField(message, word, 4, known);
    case kKnownWide:
      return ChangeField(message, word, 8, known);
    case kResize:
      return message.resize(
          std::max<int>(0, message.size() + little * (operand >> 8 & 1 ? 32 : 1)));
    default:
      return;
  }
}

}  // namespace spraynic::testing
