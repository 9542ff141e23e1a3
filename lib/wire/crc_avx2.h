// The CRC of a payload on a processor that multiplies 32 bytes at a time. The multiplier sets the
// pace, so a prefetch and a copy fit in the same loop.
#pragma once

#include <bit>
#include <type_traits>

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

  struct Line {
    // The CRC's register after some bytes, added to the next four, stands for all of those bytes.
    [[SPRAYNIC_AVX2]] static Line After(uint32_t crc, const uint8_t* at) {
      return {Load(at) ^ _mm256_zextsi128_si256(_mm_cvtsi32_si128(crc)), Load(at + kVector)};
    }
    template <size_t kBytes>
    [[SPRAYNIC_AVX2]] Line AddedTo(const Line& later) const {
      return {Advance<kBytes>(low, later.low), Advance<kBytes>(high, later.high)};
    }

    __m256i low, high;
  };

  // Multiplies both lines of each round.
  class MultipliedSums {
   public:
    [[SPRAYNIC_AVX2]] MultipliedSums(uint32_t crc, const uint8_t* round)
        : first_(Line::After(crc, round)), second_(Line::After(0, round + kLine)) {}
    [[SPRAYNIC_AVX2]] void TakeFirstLine(const uint8_t* line) {
      first_ = first_.template AddedTo<kCrcRound>(Line::After(0, line));
    }
    [[SPRAYNIC_AVX2]] void TakeSecondLine(const uint8_t* line) {
      second_ = second_.template AddedTo<kCrcRound>(Line::After(0, line));
    }
    [[SPRAYNIC_AVX2]] Line Join() const { return first_.template AddedTo<kLine>(second_); }

   private:
    Line first_, second_;
  };

  // Gives each first line to the CRC-32C instruction, which is as quick as the multiplier and runs
  // beside it. Each starts from 0, so that no round waits for the one before.
  class SharedSums {
   public:
    [[SPRAYNIC_AVX2]] SharedSums(uint32_t crc, const uint8_t* round)
        : second_(Line::After(Crc32cOf(crc, round), round + kLine)) {}
    [[SPRAYNIC_AVX2]] void TakeFirstLine(const uint8_t* line) { first_ = Crc32cOf(0, line); }
    [[SPRAYNIC_AVX2]] void TakeSecondLine(const uint8_t* line) {
      second_ = second_.template AddedTo<kCrcRound>(Line::After(first_, line));
    }
    [[SPRAYNIC_AVX2]] Line Join() const { return second_; }

   private:
    // ExtendCrc32cByWords loads each word apart, which makes the loop a tenth slower.
    [[SPRAYNIC_AVX2]] static uint32_t Crc32cOf(uint64_t crc, const uint8_t* line) {
#pragma GCC unroll 8
      for (size_t at = 0; at != kLine; at += sizeof crc) {
        crc = _mm_crc32_u64(crc, LoadRaw<uint64_t>(line + at));
      }
      return crc;
    }

    uint32_t first_ = 0;
    Line second_;
  };

  using Sums = std::conditional_t<kPolynomial == kCrc32cPolynomial, SharedSums, MultipliedSums>;

  template <Copy kCopy>
  [[SPRAYNIC_AVX2, gnu::flatten, gnu::noinline]] static uint32_t Fold(uint32_t crc, Bytes payload,
                                                                      ptrdiff_t lead,
                                                                      const SideCopy* copy) {
    const uint8_t* bytes = payload.data();
    const Beside<kCopy> beside{reinterpret_cast<uintptr_t>(bytes) + lead,
                               kCopy == Copy::kNone ? nullptr : copy->to,
                               kCopy == Copy::kNone ? nullptr : copy->from.data()};
    Sums sums(crc, bytes);
    for (size_t at = kCrcRound; at != payload.size(); at += kCrcRound) {
      beside.DoLine(at - kCrcRound);
      sums.TakeFirstLine(bytes + at);
      beside.DoLine(at - kLine);
      sums.TakeSecondLine(bytes + at + kLine);
    }
    beside.DoLine(payload.size() - kCrcRound);
    beside.DoLine((kCopy == Copy::kNone ? payload : copy->from).size() - kLine);
    const Line last = sums.Join();
    const __m256i sum = Carry(Advance<kVector>(last.low, last.high),
                              Load(Math::template kToEnd<kVector>.data()), __m256i{});
    return Math::Reduce(_mm256_castsi256_si128(sum) ^ _mm256_extracti128_si256(sum, 1));
  }
};

}  // namespace spraynic
