#include "lib/wire/payload_crc.h"

#include <isa-l/crc.h>

#include <bit>
#include <utility>

#include "lib/wire/crc_folding.h"

namespace spraynic {
namespace {

#define SPRAYNIC_WIDE gnu::target("avx512f,vpclmulqdq,pclmul")

// A unit is a vector for the multiplier and then, if `kMixed`, as many bytes for the crc32
// instruction, which runs beside it. What that leaves in its register is added to the start of the
// next unit.
template <int64_t kPolynomial, bool kMixed = false>
class Folder {
 public:
  // ISA-L takes what is too short for it, and everything on a processor with no wide multiplier.
  static uint32_t Extend(uint32_t crc, Bytes payload, ptrdiff_t lead) {
    if (const size_t units = payload.size() / kUnit; units >= kLanes && HasWideFolding()) {
      crc = Fold(crc, payload.data(), units, lead);
      payload = payload.subspan(units * kUnit);
    }
    if (payload.empty()) return crc;
    if (kPolynomial == kCrc32Polynomial) {
      return ~crc32_gzip_refl(~crc, payload.data(), payload.size());
    }
    return crc32_iscsi(const_cast<uint8_t*>(payload.data()), static_cast<int>(payload.size()), crc);
  }

 private:
  using Math = CrcFolding<kPolynomial>;

  static constexpr size_t kVector = sizeof(__m512i), kUnit = kMixed ? 2 * kVector : kVector;
  static constexpr size_t kLanes = 4;  // Enough to cover the multiplier's latency.

  struct Reader {
    [[SPRAYNIC_WIDE]] __m512i Next() {
      const __m512i vector =
          _mm512_loadu_si512(at) ^ _mm512_zextsi128_si512(_mm_cvtsi32_si128(std::exchange(crc, 0)));
#pragma GCC unroll 8
      for (size_t i = kVector; i < kUnit; i += 8)
        crc = _mm_crc32_u64(crc, LoadRaw<uint64_t>(at + i));
      // An integer, since it may lie in no object.
      const uintptr_t later = reinterpret_cast<uintptr_t>(at) + lead;
      for (size_t i = 0; i < kUnit; i += kVector)
        __builtin_prefetch(std::bit_cast<void*>(later + i));
      at += kUnit;
      return vector;
    }

    const uint8_t* at;
    ptrdiff_t lead;
    uint64_t crc;
  };

  template <size_t kUnits>
  [[SPRAYNIC_WIDE]] static __m512i Advance(__m512i sum, __m512i later) {
    const __m128i step = Math::template Step<kUnits * kUnit>();
    return Carry(sum, _mm512_set4_epi64(step[1], step[0], step[1], step[0])) ^ later;
  }

  [[SPRAYNIC_WIDE, gnu::flatten, gnu::noinline]] static uint32_t Fold(uint32_t crc,
                                                                      const uint8_t* start,
                                                                      size_t units,
                                                                      ptrdiff_t lead) {
    Reader reader{start, lead, crc};
    __m512i a = reader.Next();
    for (; units % kLanes != 0; --units) a = Advance<1>(a, reader.Next());
    __m512i b = reader.Next(), c = reader.Next(), d = reader.Next();
    while ((units -= kLanes) != 0) {
      a = Advance<kLanes>(a, reader.Next());
      b = Advance<kLanes>(b, reader.Next());
      c = Advance<kLanes>(c, reader.Next());
      d = Advance<kLanes>(d, reader.Next());
    }
    const __m512i last = Advance<1>(Advance<2>(a, c), Advance<2>(b, d));
    const __m512i to_end = _mm512_loadu_si512(Math::template kToEnd<kUnit>.data());
    return Math::Reduce(Carry(last, to_end)) ^ reader.crc;
  }
};

}  // namespace

uint32_t PayloadCrc32(uint32_t crc, Bytes payload, ptrdiff_t lead) {
  return Folder<kCrc32Polynomial>::Extend(crc, payload, lead);
}

uint32_t FoldedCrc32c(uint32_t crc, Bytes payload, ptrdiff_t lead) {
  return Folder<kCrc32cPolynomial>::Extend(crc, payload, lead);
}

uint32_t MixedCrc32c(uint32_t crc, Bytes payload, ptrdiff_t lead) {
  return Folder<kCrc32cPolynomial, true>::Extend(crc, payload, lead);
}

// Mixing pays only where the crc32 instruction keeps up with the multiplier, which has been
// measured on AMD's Zen 5. Other makers' cores keep to ISA-L's method.
uint32_t PayloadCrc32c(uint32_t crc, Bytes payload, ptrdiff_t lead) {
  return (__builtin_cpu_is("amd") ? MixedCrc32c : FoldedCrc32c)(crc, payload, lead);
}

}  // namespace spraynic
