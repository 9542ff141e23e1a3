#include "lib/wire/payload_crc.h"

#include <isa-l/crc.h>

#include "lib/wire/crc_lanes.h"

namespace spraynic {
namespace {

constexpr size_t kFewestVectors = 4;

template <int64_t kPolynomial, typename Reader, typename Aside>
[[SPRAYNIC_WIDE, gnu::flatten, gnu::noinline]] uint32_t Fold(uint32_t crc, const uint8_t* start,
                                                             Aside aside, size_t vectors) {
  Reader reader{start, aside};
  const __m512i first = reader.Next() ^ _mm512_zextsi128_si512(_mm_cvtsi32_si128(crc));
  return CrcLanes<kPolynomial>::Fold(first, reader, vectors - 1);
}

// ISA-L takes what is too short for the lanes, and everything on a processor that lacks them.
template <int64_t kPolynomial>
uint32_t Extend(uint32_t crc, Bytes payload, ptrdiff_t lead) {
  if (const size_t vectors = payload.size() / kCrcVector;
      vectors >= kFewestVectors && HasWideFolding()) {
    crc = Fold<kPolynomial, PrefetchingReader>(crc, payload.data(), lead, vectors);
    payload = payload.subspan(vectors * kCrcVector);
  }
  if (payload.empty()) return crc;
  if (kPolynomial == kCrc32Polynomial) {
    return ~crc32_gzip_refl(~crc, payload.data(), payload.size());
  }
  return crc32_iscsi(const_cast<uint8_t*>(payload.data()), static_cast<int>(payload.size()), crc);
}

}  // namespace

uint32_t PayloadCrc32(uint32_t crc, Bytes payload, ptrdiff_t lead) {
  return Extend<kCrc32Polynomial>(crc, payload, lead);
}

uint32_t PayloadCrc32c(uint32_t crc, Bytes payload, ptrdiff_t lead) {
  return Extend<kCrc32cPolynomial>(crc, payload, lead);
}

uint32_t PayloadCrc32c(uint32_t crc, Bytes payload, const SideCopy& copy) {
  const size_t vectors = payload.size() / kCrcVector;
  if (payload.size() % kCrcVector == 0 && CopyingReader::CanMake(copy, vectors)) {
    return Fold<kCrc32cPolynomial, CopyingReader, const SideCopy&>(crc, payload.data(), copy,
                                                                   vectors);
  }
  copy.MakeAlone();
  return PayloadCrc32c(crc, payload, 0);
}

}  // namespace spraynic
