#include "lib/wire/icrc.h"

#include <immintrin.h>

#include <array>
#include <initializer_list>

#include "lib/wire/crc_folding.h"
#include "lib/wire/ip.h"

namespace spraynic {
namespace {

using Crc32 = CrcFolding<kCrc32Polynomial>;

constexpr size_t kChunkSize = sizeof(__m128i);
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

// Loaded from n bytes before its middle, it moves a chunk up behind n zeros.
constexpr auto kMoveUp = [] {
  std::array<uint8_t, 2 * kChunkSize> order{};
  for (size_t i = 0; i < order.size(); ++i) order[i] = i < kChunkSize ? 0x80 : i - kChunkSize;
  return order;
}();

// Masks each chunk as it is folded in. For headers this takes a third of the time of a masked copy
// and a call to ISA-L. `size` is a multiple of 4.
[[gnu::target("pclmul,sse4.1"), gnu::flatten]] uint32_t FoldMasked(const uint8_t* packet,
                                                                   size_t size,
                                                                   const Mask& whole_mask) {
  const size_t zeros = kChunkSize - size % kChunkSize;
  const __m128i step = Crc32::Step<kChunkSize>();
  const uint8_t* mask = &whole_mask[kBefore];
  __m128i sum =
      _mm_shuffle_epi8(LoadRaw<__m128i>(packet), LoadRaw<__m128i>(&kMoveUp[kChunkSize - zeros])) |
      LoadRaw<__m128i>(mask - zeros);
  for (size_t at = kChunkSize - zeros; at < size; at += kChunkSize) {
    sum = _mm_clmulepi64_si128(sum, step, 0x00) ^ _mm_clmulepi64_si128(sum, step, 0x11) ^
          (LoadRaw<__m128i>(packet + at) | LoadRaw<__m128i>(mask + at));
  }
  return ~Crc32::Reduce(_mm_clmulepi64_si128(sum, step, 0x10) ^ _mm_srli_si128(sum, 8));
}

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
    sum ^= Carry(bytes, _mm512_loadu_si512(&Crc32::kToEnd<kBefore>[at / 8]));
  }
  return ~Crc32::Reduce(sum);
}

// Of a long packet it takes the masked bytes, and as many more as leave whole vectors.
template <auto kFold>
uint32_t FoldedIcrc(Bytes packet, ptrdiff_t lead) {
  const bool is_v4 = packet[0] >> 4 == 4;
  size_t folded = packet.size();
  if (folded > kLongestFolded) {
    const size_t masked = MaskedSize(is_v4);
    folded = masked + (folded - masked) % sizeof(__m512i);
  }
  folded &= ~size_t{3};
  const Mask& mask = is_v4 ? kIpv4Mask : kIpv6Mask;
  const uint32_t icrc =
      (folded + kLeadingOnes <= kBefore ? kFold : FoldMasked)(packet.data(), folded, mask);
  return ExtendIcrc(icrc, packet.subspan(folded), lead);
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
  return __builtin_cpu_supports("pclmul") ? FoldedIcrc<FoldMasked>(packet, 0)
                                          : PortableIcrc(packet);
}

uint32_t Icrc(Bytes packet, ptrdiff_t lead) {
  return HasWideFolding() ? FoldedIcrc<FoldWide>(packet, lead) : NarrowIcrc(packet);
}

}  // namespace spraynic
