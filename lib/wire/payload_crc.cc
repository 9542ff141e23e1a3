#include "lib/wire/payload_crc.h"

#include <isa-l/crc.h>

#include "lib/wire/crc_avx2.h"
#include "lib/wire/crc_avx512.h"

namespace spraynic {
namespace {

constexpr size_t kShortestFolded = 256;

template <int64_t kPolynomial, typename Reader, typename Aside>
[[SPRAYNIC_WIDE, gnu::flatten, gnu::noinline]] uint32_t Fold(uint32_t crc, const uint8_t* start,
                                                             Aside aside, size_t vectors) {
  Reader reader{start, aside};
  const __m512i first = reader.Next() ^ _mm512_zextsi128_si512(_mm_cvtsi32_si128(crc));
  return CrcLanes<kPolynomial>::Fold(first, reader, vectors - 1);
}

// ISA-L takes what is too short for our loops, and everything on a processor that can run neither.
template <int64_t kPolynomial>
uint32_t Extend(uint32_t crc, Bytes payload, ptrdiff_t lead) {
  size_t folded = 0;
  if (payload.size() >= kShortestFolded && HasWideFolding()) {
    folded = payload.size() & -kCrcVector;
    crc = Fold<kPolynomial, PrefetchingReader>(crc, payload.data(), lead, folded / kCrcVector);
  } else if (payload.size() >= kShortestFolded && HasAvx2Folding()) {
    folded = payload.size() & -kCrcRound;
    crc = Avx2Crc<kPolynomial>::Extend(crc, payload.first(folded), lead);
  }
  const Bytes rest = payload.subspan(folded);
  if (rest.empty()) return crc;
  if (kPolynomial == kCrc32Polynomial) return ~crc32_gzip_refl(~crc, rest.data(), rest.size());
  return crc32_iscsi(const_cast<uint8_t*>(rest.data()), static_cast<int>(rest.size()), crc);
}

template <int64_t kPolynomial>
uint32_t Extend(uint32_t crc, Bytes payload, const SideCopy& copy) {
  if (copy.IsHiddenBy(payload.size())) return Avx2Crc<kPolynomial>::Extend(crc, payload, copy);
  if (CopyingReader::CanMake(copy, payload.size())) {
    return Fold<kPolynomial, CopyingReader, const SideCopy&>(crc, payload.data(), copy,
                                                             payload.size() / kCrcVector);
  }
  copy.MakeAlone();
  return Extend<kPolynomial>(crc, payload, copy.lead);
}

}  // namespace

uint32_t PayloadCrc32(uint32_t crc, Bytes payload, ptrdiff_t lead) {
  return Extend<kCrc32Polynomial>(crc, payload, lead);
}

uint32_t PayloadCrc32(uint32_t crc, Bytes payload, const SideCopy& copy) {
  return Extend<kCrc32Polynomial>(crc, payload, copy);
}

uint32_t PayloadCrc32c(uint32_t crc, Bytes payload, ptrdiff_t lead) {
  return Extend<kCrc32cPolynomial>(crc, payload, lead);
}

uint32_t PayloadCrc32c(uint32_t crc, Bytes payload, const SideCopy& copy) {
  return Extend<kCrc32cPolynomial>(crc, payload, copy);
}

}  // namespace spraynic
