#include "apps/gen/pattern.h"

#include <bit>
#include <cstring>

#include "lib/base/random.h"

namespace spraynic::gen {
namespace {

constexpr size_t kWordBytes = sizeof(uint64_t);
static_assert(std::endian::native == std::endian::little, "Byte() must agree with stored words");

}  // namespace

Pattern::Pattern(uint64_t seed, uint32_t qp, uint64_t message)
    : origin_(MixBits(MixBits(Random(seed).Next() + qp) + message)) {}

// An odd stride never repeats a word, and costs the vectorised loops one addition.
uint64_t Pattern::Word(size_t index) const { return origin_ + index * 0x9e3779b97f4a7c15; }

uint8_t Pattern::Byte(size_t offset) const {
  return Word(offset / kWordBytes) >> (8 * (offset % kWordBytes));
}

void Pattern::Fill(std::span<uint8_t> buffer) const {
  const Pattern local = *this;  // Which the stores below cannot alias.
  const size_t words = buffer.size() / kWordBytes;
  for (size_t index = 0; index < words; ++index) {
    const uint64_t word = local.Word(index);
    std::memcpy(&buffer[index * kWordBytes], &word, kWordBytes);
  }
  for (size_t at = words * kWordBytes; at < buffer.size(); ++at) buffer[at] = Byte(at);
}

Pattern::Mismatch Pattern::Compare(std::span<const uint8_t> buffer) const {
  const size_t words = buffer.size() / kWordBytes;
  uint64_t difference = 0;
  for (size_t index = 0; index < words; ++index) {
    uint64_t word = 0;
    std::memcpy(&word, &buffer[index * kWordBytes], kWordBytes);
    difference |= word ^ Word(index);
  }
  Mismatch mismatch;
  for (size_t at = difference == 0 ? words * kWordBytes : 0; at < buffer.size(); ++at) {
    if (buffer[at] != Byte(at) && mismatch.bytes++ == 0) mismatch.first_offset = at;
  }
  return mismatch;
}

}  // namespace spraynic::gen
