// The bytes of a verified message.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace spraynic::gen {

// Depends on the run, the QP, the message and the offset, so that stale, misplaced and misdelivered
// data all show as wrong bytes.
class Pattern {
 public:
  struct Mismatch {
    uint64_t bytes = 0;
    size_t first_offset = 0;
  };

  Pattern(uint64_t seed, uint32_t qp, uint64_t message);

  void Fill(std::span<uint8_t> buffer) const;
  Mismatch Compare(std::span<const uint8_t> buffer) const;

 private:
  uint64_t Word(size_t index) const;
  uint8_t Byte(size_t offset) const;

  uint64_t origin_;
};

}  // namespace spraynic::gen
