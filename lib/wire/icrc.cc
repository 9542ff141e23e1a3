#include "lib/wire/icrc.h"

#include <immintrin.h>

#include <array>
#include <initializer_list>
#include <utility>

#include "lib/wire/crc_avx512.h"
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
constexpr size_t kBefore = 2 * kCrcVector;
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

const Mask& MaskOf(const uint8_t* packet) {
  return IpVersionOf(packet) == 4 ? kIpv4Mask : kIpv6Mask;
}
size_t MaskedSize(const uint8_t* packet) {
  return (IpVersionOf(packet) == 4 ? ipv4::kSize : ipv6::kSize) + udp::kSize + 8;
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
                                                                   size_t size) {
  const size_t zeros = kChunkSize - size % kChunkSize;
  const __m128i step = Crc32::Step<kChunkSize>();
  const uint8_t* mask = &MaskOf(packet)[kBefore];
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

// The first `size` bytes of a packet, masked, and moved up to end where two vectors do.
struct WideHeader {
  static bool Holds(size_t size) { return size % 4 == 0 && size + kLeadingOnes <= kBefore; }

  [[SPRAYNIC_WIDE]] WideHeader(const uint8_t* packet, size_t size) {
    const uint32_t words = size / 4, present = (1U << words) - 1;
    const __m512i low = _mm512_maskz_loadu_epi32(present, packet);
    const __m512i high = size > kCrcVector
                             ? _mm512_maskz_loadu_epi32(present >> 16, packet + kCrcVector)
                             : __m512i{};
    // The places before the packet wrap round to the zeros after it.
    const uint32_t* order = &kWordOrder[words];
    const uint8_t* mask = &MaskOf(packet)[size];
    first =
        _mm512_permutex2var_epi32(low, _mm512_loadu_si512(order), high) | _mm512_loadu_si512(mask);
    second = _mm512_permutex2var_epi32(low, _mm512_loadu_si512(order + kCrcVector / 4), high) |
             _mm512_loadu_si512(mask + kCrcVector);
  }

  __m512i first, second;
};

// The same as FoldMasked in a third of the instructions, for what a WideHeader holds.
[[SPRAYNIC_WIDE, gnu::flatten]] uint32_t FoldWide(const uint8_t* packet, size_t size) {
  const WideHeader header(packet, size);
  const int64_t* to_end = Crc32::kToEnd<kBefore>.data();
  return ~Crc32::Reduce(Carry(header.first, _mm512_loadu_si512(to_end)) ^
                        Carry(header.second, _mm512_loadu_si512(to_end + kCrcVector / 8)));
}

[[SPRAYNIC_WIDE, gnu::flatten]] void FoldEach(const uint8_t* packet, size_t size, size_t stride,
                                              std::span<uint32_t> icrcs) {
  for (uint32_t& icrc : icrcs) icrc = FoldWide(std::exchange(packet, packet + stride), size);
}

// Of a long packet: the masked bytes, and as many more as leave whole vectors.
size_t HeadSize(Bytes packet) {
  const size_t masked = MaskedSize(packet.data());
  return masked + (packet.size() - masked) % kCrcVector;
}

// Its head goes straight into the payload's sum. The size is a multiple of 4.
template <typename Reader, typename Aside>
[[SPRAYNIC_WIDE, gnu::flatten]] uint32_t FoldLong(Bytes packet, size_t head, Aside aside) {
  using Lanes = CrcLanes<kCrc32Polynomial>;
  const WideHeader header(packet.data(), head);
  return ~Lanes::Fold(Lanes::Advance<1>(header.first, header.second),
                      Reader{packet.data() + head, aside}, (packet.size() - head) / kCrcVector);
}

}  // namespace

uint32_t PortableIcrc(Bytes packet) {
  const size_t masked = MaskedSize(packet.data());
  Mask start = MaskOf(packet.data());
  for (size_t at = 0; at < masked; ++at) start[kBefore + at] |= packet[at];
  return ExtendIcrc(ExtendIcrc(kFromZero, {&start[kBefore - kLeadingOnes], kLeadingOnes + masked}),
                    packet.subspan(masked));
}

uint32_t NarrowIcrc(Bytes packet, ptrdiff_t lead) {
  if (!__builtin_cpu_supports("pclmul")) return PortableIcrc(packet);
  const size_t folded =
      (packet.size() > kLongestFolded ? HeadSize(packet) : packet.size()) & ~size_t{3};
  return ExtendIcrc(FoldMasked(packet.data(), folded), packet.subspan(folded), lead);
}

uint32_t Icrc(Bytes packet, ptrdiff_t lead) {
  if (!HasWideFolding() || packet.size() % 4 != 0) [[unlikely]]
    return NarrowIcrc(packet, lead);
  return WideHeader::Holds(packet.size())
             ? FoldWide(packet.data(), packet.size())
             : FoldLong<PrefetchingReader>(packet, HeadSize(packet), lead);
}

bool CopyAndCheckIcrc(const SideCopy& copy, Bytes packet) {
  const Bytes covered = packet.first(packet.size() - kIcrcSize);
  const uint32_t icrc = LoadIcrc(packet.last(kIcrcSize).data());
  if (covered.size() % 4 == 0 && covered.size() > kLongestFolded) {
    const size_t head = HeadSize(covered);
    const Bytes payload = covered.subspan(head);
    if (CopyingReader::CanMake(copy, payload.size())) {
      return FoldLong<CopyingReader, const SideCopy&>(covered, head, copy) == icrc;
    }
    if (copy.IsHiddenBy(payload.size())) {
      return ~PayloadCrc32(~FoldMasked(covered.data(), head), payload, copy) == icrc;
    }
  }
  copy.MakeAlone();
  return Icrc(covered, copy.lead) == icrc;
}

void IcrcOfEach(Bytes first, size_t stride, std::span<uint32_t> icrcs) {
  const uint8_t* packet = first.data();
  if (HasWideFolding() && WideHeader::Holds(first.size()))
    return FoldEach(packet, first.size(), stride, icrcs);
  for (uint32_t& icrc : icrcs) icrc = Icrc({std::exchange(packet, packet + stride), first.size()});
}

}  // namespace spraynic
