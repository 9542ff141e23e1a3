// The CRC of a payload on a processor that multiplies 32 bytes at a time. The multiplier sets the
// pace, so a prefetch and a copy fit in the same loop.
#pragma once

#include <bit>

#include "lib/wire/crc_folding.h"
#include "lib/wire/payload_crc.h"

// The attribute of a function that needs HasAvx2Folding.
#define SPRAYNIC_AVX2 gnu::target("avx2,vpclmulqdq,pclmul")

namespace spraynic {

template <int64_t kPolynomial>
class Avx2Crc {
 public:
  // Each gives the CRC's register after `payload`, which is whole rounds and not empty.
  static uint32_t Extend(uint32_t crc, Bytes payload, ptrdiff_t lead) {
    return Fold<Copy::kNone>(crc, payload, lead, nullptr);
  }
  // The copy is at most a line shorter than the payload.
  static uint32_t Extend(uint32_t crc, Bytes payload, const SideCopy& copy) {
    const auto fold = copy.streams ? Fold<Copy::kStreaming> : Fold<Copy::kCached>;
    return fold(crc, payload, copy.lead, &copy);
  }

 private:
  using Math = CrcFolding<kPolynomial>;

  enum class Copy : uint8_t { kNone, kCached, kStreaming };

  static constexpr size_t kVector = sizeof(__m256i), kLine = 2 * kVector;
  static_assert(kCrcRound == 4 * kVector);

  [[SPRAYNIC_AVX2]] static __m256i Load(const void* at) {
    return _mm256_loadu_si256(static_cast<const __m256i*>(at));
  }

  // What the loop does for each line, besides multiplying. To prefetch the copy's target too would
  // crowd the first-level cache.
  template <Copy kCopy>
  struct Beside {
    [[SPRAYNIC_AVX2]] void DoLine(size_t offset) const {
      __builtin_prefetch(std::bit_cast<void*>(later + offset));
#pragma GCC unroll 2
      for (size_t at = offset; kCopy != Copy::kNone && at != offset + kLine; at += kVector) {
        auto* vector = reinterpret_cast<__m256i*>(to + at);
        kCopy == Copy::kCached ? _mm256_storeu_si256(vector, Load(from + at))
                               : _mm256_stream_si256(vector, Load(from + at));
      }
    }

    uintptr_t later;  // An integer, since it may lie in no object.
    uint8_t* to;
    const uint8_t* from;
  };

  // Each 8 bytes times their own factor, summed by pairs, and added to `later`.
  [[SPRAYNIC_AVX2]] static __m256i Carry(__m256i bytes, __m256i factors, __m256i later) {
    return _mm256_clmulepi64_epi128(bytes, factors, 0x00) ^
           (_mm256_clmulepi64_epi128(bytes, factors, 0x11) ^ later);
  }

  // Adds `sum` to what comes so many bytes `later`.
  template <size_t kBytes>
  [[SPRAYNIC_AVX2]] static __m256i Advance(__m256i sum, __m256i later) {
    return Carry(sum, _mm256_broadcastsi128_si256(Math::template Step<kBytes>()), later);
  }

  template <Copy kCopy>
  [[SPRAYNIC_AVX2, gnu::flatten, gnu::noinline]] static uint32_t Fold(uint32_t crc, Bytes payload,
                                                                      ptrdiff_t lead,
                                                                      const SideCopy* copy) {
    const uint8_t* bytes = payload.data();
    const Beside<kCopy> beside{reinterpret_cast<uintptr_t>(bytes) + lead,
                               kCopy == Copy::kNone ? nullptr : copy->to,
                               kCopy == Copy::kNone ? nullptr : copy->from.data()};
    __m256i a = Load(bytes) ^ _mm256_zextsi128_si256(_mm_cvtsi32_si128(crc)),
            b = Load(bytes + kVector), c = Load(bytes + 2 * kVector), d = Load(bytes + 3 * kVector);
    for (size_t at = kCrcRound; at != payload.size(); at += kCrcRound) {
      beside.DoLine(at - kCrcRound);
      a = Advance<kCrcRound>(a, Load(bytes + at));
      b = Advance<kCrcRound>(b, Load(bytes + at + kVector));
      beside.DoLine(at - kLine);
      c = Advance<kCrcRound>(c, Load(bytes + at + 2 * kVector));
      d = Advance<kCrcRound>(d, Load(bytes + at + 3 * kVector));
    }
    beside.DoLine(payload.size() - kCrcRound);
    beside.DoLine((kCopy == Copy::kNone ? payload : copy->from).size() - kLine);
    const __m256i sums = Carry(Advance<kVector>(Advance<kLine>(a, c), Advance<kLine>(b, d)),
                               Load(Math::template kToEnd<kVector>.data()), __m256i{});
    return Math::Reduce(_mm256_castsi256_si128(sums) ^ _mm256_extracti128_si256(sums, 1));
  }
};

}  // namespace spraynic
