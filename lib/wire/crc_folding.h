// The arithmetic by which carry-less multiplication computes a CRC. All polynomials have their bits
// reversed, and are 33 bits long.
#pragma once

#include <immintrin.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace spraynic {

inline constexpr int64_t kCrc32Polynomial = 0x1db710641, kCrc32cPolynomial = 0x105ec76f1;

inline constexpr size_t kCrcVector = sizeof(__m512i);

// The attribute of a function that needs HasWideFolding.
#define SPRAYNIC_WIDE gnu::target("avx512f,avx512bw,gfni,vpclmulqdq,pclmul")

template <int64_t kPolynomial>
struct CrcFolding {
  static constexpr int64_t TimesX(int64_t value) {
    return value >> 1 ^ ((value & 2) != 0 ? kPolynomial : 0);
  }
  // x^exponent modulo the polynomial.
  static constexpr int64_t PowerOfX(size_t exponent) {
    int64_t power = int64_t{1} << 32;
    for (; exponent != 0; --exponent) power = TimesX(power);
    return power;
  }

  // Of x^64 by the polynomial.
  static constexpr int64_t kQuotient = [] {
    int64_t quotient = 0;
    for (int bit = 0; bit <= 32; ++bit) quotient |= (PowerOfX(31 + bit) >> 1 & 1) << bit;
    return quotient;
  }();

  // What carries the two halves of 16 bytes so much further on.
  template <size_t kBytes>
  static __m128i Step() {
    constexpr int64_t kLow = PowerOfX(8 * kBytes + 32), kHigh = PowerOfX(8 * kBytes - 32);
    return _mm_set_epi64x(kHigh, kLow);
  }

  // For each 8 of the last `kBytes` of a message, what carries them into the 96 bits for Reduce.
  template <size_t kBytes>
  static constexpr auto kToEnd = [] {
    std::array<int64_t, kBytes / 8> factors{};
    for (size_t i = 0; i < factors.size(); ++i) factors[i] = PowerOfX(8 * kBytes - 64 * i - 32);
    return factors;
  }();

  // From 96 bits to the CRC's register, by Barrett's reduction.
  [[gnu::target("pclmul,sse4.1")]] static uint32_t Reduce(__m128i sum) {
    constexpr int64_t kPastWord = PowerOfX(64);
    const __m128i low_word = _mm_cvtsi32_si128(-1);
    const __m128i divisor = _mm_set_epi64x(kQuotient, kPolynomial);
    sum = _mm_clmulepi64_si128(sum & low_word, _mm_cvtsi64_si128(kPastWord), 0x00) ^
          _mm_srli_si128(sum, 4);
    const __m128i quotient = _mm_clmulepi64_si128(sum & low_word, divisor, 0x10) & low_word;
    return _mm_extract_epi32(sum ^ _mm_clmulepi64_si128(quotient, divisor, 0x00), 1);
  }

  // The same from four such sums.
  [[SPRAYNIC_WIDE]] static uint32_t Reduce(__m512i sums) {
    const __m256i half = __builtin_shufflevector(sums, sums, 0, 1, 2, 3) ^
                         __builtin_shufflevector(sums, sums, 4, 5, 6, 7);
    return Reduce(_mm256_castsi256_si128(half) ^ _mm256_extracti128_si256(half, 1));
  }
};

// Each 8 bytes times their own factor, summed by pairs.
[[SPRAYNIC_WIDE]] inline __m512i Carry(__m512i bytes, __m512i factors) {
  return _mm512_clmulepi64_epi128(bytes, factors, 0x00) ^
         _mm512_clmulepi64_epi128(bytes, factors, 0x11);
}

}  // namespace spraynic
