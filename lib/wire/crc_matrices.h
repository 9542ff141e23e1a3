// Carries part of a CRC forward with GFNI's 8x8 bit matrices, in place of multiplication.
//
// Four bytes at well-chosen distances from each other can, between them, take any value modulo the
// polynomial. So the same four bytes further on can stand for them, and each of those is a sum of
// linear functions of the first four. A vector does this for 64 such sets at once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "lib/wire/crc_folding.h"

namespace spraynic {

template <int64_t kPolynomial>
class CrcMatrices {
 public:
  static constexpr size_t kBytes = 4;
  using Offsets = std::array<size_t, kBytes>;
  // [to][from], each as gf2p8affineqb takes it.
  using Matrices = std::array<std::array<uint64_t, kBytes>, kBytes>;

  // What carries the bytes at `offsets`, which are all less than `stride`, so much further on. It
  // does not compile if they cannot take every value.
  static consteval Matrices Solve(Offsets offsets, size_t stride) {
    Rows basis = BitsAt(offsets, stride);
    Eliminate(basis);
    Matrices matrices{};
    const Rows earlier = BitsAt(offsets, 2 * stride);
    for (size_t from = 0; from < kBits; ++from) {
      uint32_t sum = 0;
      for (size_t i = 0; i < kBits; ++i) {
        if ((earlier[from].value >> i & 1) != 0) sum ^= basis[i].bits;
      }
      for (size_t to = 0; to < kBits; ++to) {
        matrices[to / 8][from / 8] |= uint64_t{sum >> to & 1} << (8 * (7 - to % 8) + from % 8);
      }
    }
    return matrices;
  }

 private:
  static constexpr size_t kBits = 8 * kBytes;

  // Some `bits` of the four bytes, and their `value` modulo the polynomial.
  struct Row {
    uint32_t value, bits;
  };
  using Rows = std::array<Row, kBits>;

  // Each bit alone, in a message that ends at `end`.
  static constexpr Rows BitsAt(Offsets offsets, size_t end) {
    using Math = CrcFolding<kPolynomial>;
    Rows rows{};
    for (size_t byte = 0; byte < kBytes; ++byte) {
      int64_t power = Math::PowerOfX(8 * (end - 1 - offsets[byte]));
      for (size_t bit = 8 * byte + 8; bit-- != 8 * byte; power = Math::TimesX(power)) {
        rows[bit] = {static_cast<uint32_t>(power >> 1), 1U << bit};
      }
    }
    return rows;
  }

  // Gauss and Jordan's method, after which the nth row's value is the nth bit alone.
  static constexpr void Eliminate(Rows& rows) {
    for (size_t n = 0; n < kBits; ++n) {
      const auto has_bit = [n](const Row& row) { return (row.value >> n & 1) != 0; };
      size_t pivot = n;
      while (!has_bit(rows.at(pivot))) ++pivot;
      std::swap(rows[n], rows[pivot]);
      for (Row& row : rows) {
        if (&row == &rows[n] || !has_bit(row)) continue;
        row = {row.value ^ rows[n].value, row.bits ^ rows[n].bits};
      }
    }
  }
};

}  // namespace spraynic
