// The CRC of a long run of 64-byte vectors. It is summed in eight lanes: the multiplier carries
// four of them forward, and the matrix unit, which runs beside it, the other four.
#pragma once

#include <bit>
#include <utility>

#include "lib/wire/crc_folding.h"
#include "lib/wire/crc_matrices.h"
#include "lib/wire/payload_crc.h"

namespace spraynic {

// Each reader gives the vectors from `at` on. payload_crc.h describes leads and side copies.
struct PrefetchingReader {
  [[SPRAYNIC_WIDE]] __m512i Next() {
    // An integer, since it may lie in no object.
    __builtin_prefetch(std::bit_cast<void*>(reinterpret_cast<uintptr_t>(at) + lead));
    return _mm512_loadu_si512(std::exchange(at, at + kCrcVector));
  }

  const uint8_t* at;
  ptrdiff_t lead;
};

struct CopyingReader {
  // It copies one vector for each that it gives.
  static bool CanMake(const SideCopy& copy, size_t crc_size) {
    return copy.from.size() == crc_size && crc_size != 0 && crc_size % kCrcVector == 0 &&
           HasWideFolding();
  }

  CopyingReader(const uint8_t* start, const SideCopy& copy)
      : at(start), from(copy.from.data()), to(copy.to) {}

  [[SPRAYNIC_WIDE]] __m512i Next() {
    // Unlike memcpy's, these stores must fetch their lines, which may be in DRAM.
    constexpr size_t kAhead = 8 << 10;
    asm("prefetchw %c1(%0)" : : "r"(to), "i"(kAhead));
    _mm512_storeu_si512(std::exchange(to, to + kCrcVector),
                        _mm512_loadu_si512(std::exchange(from, from + kCrcVector)));
    return _mm512_loadu_si512(std::exchange(at, at + kCrcVector));
  }

  const uint8_t* at;
  const uint8_t* from;
  uint8_t* to;
};

// Needs HasWideFolding.
template <int64_t kPolynomial>
class CrcLanes {
 public:
  // The CRC's register after `sum` and then so many `more` vectors.
  template <typename Reader>
  [[SPRAYNIC_WIDE]] static uint32_t Fold(__m512i sum, Reader reader, size_t more) {
    for (; more != 0 && (more + 1) % kLanes != 0; --more) sum = Advance<1>(sum, reader.Next());
    if (more != 0) sum = FoldRounds(sum, reader, (more + 1) / kLanes);
    return Math::Reduce(Carry(sum, _mm512_loadu_si512(Math::template kToEnd<kCrcVector>.data())));
  }

  // Adds `sum` to what comes so many vectors `later`.
  template <size_t kVectors>
  [[SPRAYNIC_WIDE]] static __m512i Advance(__m512i sum, __m512i later) {
    const __m128i step = Math::template Step<kVectors * kCrcVector>();
    return Carry(sum, _mm512_set4_epi64(step[1], step[0], step[1], step[0])) ^ later;
  }

 private:
  using Math = CrcFolding<kPolynomial>;

  static constexpr size_t kLanes = 8;

  // Four lanes in a row cannot take every value modulo CRC-32's polynomial.
  struct MatrixLanes {
    static constexpr auto kMatrices = CrcMatrices<kPolynomial>::Solve(
        {0, kCrcVector, 2 * kCrcVector, 7 * kCrcVector}, kLanes* kCrcVector);

    // Adds their part to what comes in one of them a round `later`.
    [[SPRAYNIC_WIDE]] __m512i Advance(size_t lane, __m512i later) const {
      const auto& row = kMatrices[lane];
      return Add(Add(later, Times(row[0], a), Times(row[1], b)), Times(row[2], c),
                 Times(row[3], h));
    }

    __m512i a, b, c, h;
  };

  [[SPRAYNIC_WIDE]] static __m512i Times(uint64_t matrix, __m512i bytes) {
    return _mm512_gf2p8affine_epi64_epi8(bytes, _mm512_set1_epi64(matrix), 0);
  }

  [[SPRAYNIC_WIDE]] static __m512i Add(__m512i x, __m512i y, __m512i z) {
    constexpr int kParity = 0x96;
    return _mm512_ternarylogic_epi64(x, y, z, kParity);
  }

  // `a` is the first vector of the first round.
  template <typename Reader>
  [[SPRAYNIC_WIDE]] static __m512i FoldRounds(__m512i a, Reader& reader, size_t rounds) {
    __m512i b = reader.Next(), c = reader.Next(), d = reader.Next(), e = reader.Next(),
            f = reader.Next(), g = reader.Next(), h = reader.Next();
    while (--rounds != 0) {
      const MatrixLanes earlier{a, b, c, h};
      a = earlier.Advance(0, reader.Next());
      b = earlier.Advance(1, reader.Next());
      c = earlier.Advance(2, reader.Next());
      d = Advance<kLanes>(d, reader.Next());
      e = Advance<kLanes>(e, reader.Next());
      f = Advance<kLanes>(f, reader.Next());
      g = Advance<kLanes>(g, reader.Next());
      h = earlier.Advance(3, reader.Next());
    }
    return Advance<1>(Advance<2>(Advance<4>(a, e), Advance<4>(c, g)),
                      Advance<2>(Advance<4>(b, f), Advance<4>(d, h)));
  }
};

}  // namespace spraynic
