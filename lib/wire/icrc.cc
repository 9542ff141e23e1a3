#include "lib/wire/icrc.h"

#include <immintrin.h>

#include <array>
#include <initializer_list>

#include "lib/wire/ip.h"

namespace spraynic {
namespace {

constexpr size_t kChunkSize = sizeof(__m128i);
constexpr size_t kCacheLine = 64;
constexpr size_t kLongestFolded = 176;

// The ICRC starts from all ones and covers eight 0xff bytes before the packet. That is the same as
// starting from zero with four, which leading zeros can then pad to whole chunks.
constexpr uint32_t kFromZero = 0xffffffff;
constexpr size_t kLeadingOnes = 4;

// kBefore bytes that come before the packet, and then the bits of the packet that count as ones.
constexpr size_t kBefore = 2 * sizeof(__m512i);
using Mask = std::array<uint8_t, kBefore + kLongestFolded + kChunkSize>;

constexpr Mask MaskWith(size_t ip_size, std::initializer_list<size_t> ip_bytes) {
  constexpr size_t kBthVariantByte = udp::kSize + 4;
  Mask mask{};
  for (size_t i = 1; i <= kLeadingOnes; ++i) mask[kBefore - i] = 0xff;
  for (const size_t at : ip_bytes) mask[kBefore + at] = 0xff;
  for (const size_t at : {udp::kChecksum, udp::kChecksum + 1, kBthVariantByte}) {
    mask[kBefore + ip_size + at] = 0xff;
  }
  return mask;
}

constexpr Mask kIpv4Mask =
    MaskWith(ipv4::kSize, {ipv4::kTos, ipv4::kTtl, ipv4::kChecksum, ipv4::kChecksum + 1});
constexpr Mask kIpv6Mask = [] {
  Mask mask = MaskWith(ipv6::kSize, {1, 2, 3, ipv6::kHopLimit});
  mask[kBefore] = 0x0f;  // The version stays.
  return mask;
}();

constexpr size_t MaskedSize(bool is_v4) {
  return (is_v4 ? ipv4::kSize : ipv6::kSize) + udp::kSize + 8;
}

// CRC-32's polynomial and the quotient of x^64 by it, both with their bits reversed.
constexpr int64_t kPolynomial = 0x1db710641, kQuotient = 0x1f7011641;

// x^exponent modulo the polynomial, in the same form.
consteval int64_t PowerOfX(int exponent) {
  int64_t power = int64_t{1} << 32;
  for (; exponent != 0; --exponent) {
    power >>= 1;
    if ((power & 1) != 0) power ^= kPolynomial;
  }
  return power;
}

// Loaded from `lead` bytes before its middle, it moves a chunk up behind that many zeros.
constexpr auto kMoveUp = [] {
  std::array<uint8_t, 2 * kChunkSize> order{};
  for (size_t i = 0; i < order.size(); ++i) order[i] = i < kChunkSize ? 0x80 : i - kChunkSize;
  return order;
}();

// From 96 bits to the CRC, by Barrett's reduction.
[[gnu::target("pclmul,sse4.1")]] uint32_t Reduce(__m128i sum) {
  const __m128i low_word = _mm_cvtsi32_si128(-1);
  const __m128i divisor = _mm_set_epi64x(kQuotient, kPolynomial);
  sum = _mm_clmulepi64_si128(sum & low_word, _mm_cvtsi64_si128(PowerOfX(64)), 0x00) ^
        _mm_srli_si128(sum, 4);
  const __m128i quotient = _mm_clmulepi64_si128(sum & low_word, divisor, 0x10) & low_word;
  return ~_mm_extract_epi32(sum ^ _mm_clmulepi64_si128(quotient, divisor, 0x00), 1);
}

// Masks each chunk as it is folded in. For headers this takes a third of the time of a masked copy
// and a call to ISA-L. `size` is a multiple of 4.
[[gnu::target("pclmul,sse4.1"), gnu::flatten]] uint32_t FoldMasked(const uint8_t* packet,
                                                                   size_t size,
                                                                   const Mask& whole_mask) {
  const size_t lead = kChunkSize - size % kChunkSize;
  const __m128i step = _mm_set_epi64x(PowerOfX(128 - 32), PowerOfX(128 + 32));
  const uint8_t* mask = &whole_mask[kBefore];
  __m128i sum =
      _mm_shuffle_epi8(LoadRaw<__m128i>(packet), LoadRaw<__m128i>(&kMoveUp[kChunkSize - lead])) |
      LoadRaw<__m128i>(mask - lead);
  for (size_t at = kChunkSize - lead; at < size; at += kChunkSize) {
    sum = _mm_clmulepi64_si128(sum, step, 0x00) ^ _mm_clmulepi64_si128(sum, step, 0x11) ^
          (LoadRaw<__m128i>(packet + at) | LoadRaw<__m128i>(mask + at));
  }
  return Reduce(_mm_clmulepi64_si128(sum, step, 0x10) ^ _mm_srli_si128(sum, 8));
}

// For each half of each chunk of two wide vectors, what carries it to 8 bytes past the last chunk.
constexpr auto kToEnd = []() consteval {
  std::array<int64_t, kBefore / 8> factors{};
  for (size_t i = 0; i < factors.size(); ++i) factors[i] = PowerOfX(64 * (factors.size() - i) - 32);
  return factors;
}();

// Loaded from n words in, it rotates 32 words so that the first n come last.
constexpr auto kWordOrder = [] {
  std::array<uint32_t, kBefore / 2> order{};
  for (size_t i = 0; i < order.size(); ++i) order[i] = i;
  return order;
}();

// The same as FoldMasked in a third of the instructions, if the packet and its leading ones fit in
// two wide vectors. It is moved up to end where they do.
[[gnu::target("avx512f,vpclmulqdq,pclmul"), gnu::flatten]] uint32_t FoldWide(const uint8_t* packet,
                                                                             size_t size,
                                                                             const Mask& mask) {
  const uint32_t words = size / 4, present = (1U << words) - 1;
  const __m512i low = _mm512_maskz_loadu_epi32(present, packet);
  const __m512i high =
      size > sizeof low ? _mm512_maskz_loadu_epi32(present >> 16, packet + sizeof low) : __m512i{};
  __m512i sum{};
  for (const size_t at : {size_t{0}, sizeof sum}) {
    // The places before the packet wrap round to the zeros after it.
    const __m512i order = _mm512_loadu_si512(&kWordOrder[words + at / 4]);
    const __m512i bytes =
        _mm512_permutex2var_epi32(low, order, high) | _mm512_loadu_si512(&mask[size + at]);
    const __m512i factors = _mm512_loadu_si512(&kToEnd[at / 8]);
    sum ^= _mm512_clmulepi64_epi128(bytes, factors, 0x00) ^
           _mm512_clmulepi64_epi128(bytes, factors, 0x11);
  }
  const __m256i half =
      __builtin_shufflevector(sum, sum, 0, 1, 2, 3) ^ __builtin_shufflevector(sum, sum, 4, 5, 6, 7);
  return Reduce(_mm256_castsi256_si128(half) ^ _mm256_extracti128_si256(half, 1));
}

// ISA-L reads the rest of a long packet, from the first cache line past the masked bytes. Drivers
// that align the payload thus give it whole lines, and no tail to fold singly.
template <auto kFold>
uint32_t FoldedIcrc(Bytes packet) {
  const bool is_v4 = packet[0] >> 4 == 4;
  size_t folded = packet.size();
  if (folded > kLongestFolded) {
    const size_t masked = MaskedSize(is_v4);
    folded = masked + -reinterpret_cast<uintptr_t>(packet.data() + masked) % kCacheLine;
  }
  folded &= ~size_t{3};
  const Mask& mask = is_v4 ? kIpv4Mask : kIpv6Mask;
  const uint32_t icrc =
      (folded + kLeadingOnes <= kBefore ? kFold : FoldMasked)(packet.data(), folded, mask);
  return ExtendIcrc(icrc, packet.subspan(folded));
}

}  // namespace

uint32_t PortableIcrc(Bytes packet) {
  const bool is_v4 = packet[0] >> 4 == 4;
  const size_t masked = MaskedSize(is_v4);
  Mask start = is_v4 ? kIpv4Mask : kIpv6Mask;
  for (size_t at = 0; at < masked; ++at) start[kBefore + at] |= packet[at];
  return ExtendIcrc(ExtendIcrc(kFromZero, {&start[kBefore - kLeadingOnes], kLeadingOnes + masked}),
                    packet.subspan(masked));
}

uint32_t NarrowIcrc(Bytes packet) {
  return __builtin_cpu_supports("pclmul") ? FoldedIcrc<FoldMasked>(packet) : PortableIcrc(packet);
}

uint32_t Icrc(Bytes packet) {
  const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("vpclmulqdq");
  return wide ? FoldedIcrc<FoldWide>(packet) : NarrowIcrc(packet);
}

}  // namespace spraynic
