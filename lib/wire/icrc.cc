#include "lib/wire/icrc.h"

#include <array>
#include <initializer_list>

#include "lib/wire/ip.h"

namespace spraynic {
namespace {

// The headers are masked into a copy that is written, and read by ISA-L, in whole chunks. A load
// that spanned two fresh stores would wait for every earlier store, and those include cache misses
// on the frame before.
using Chunk = uint64_t __attribute__((vector_size(16)));
constexpr size_t kChunkSize = sizeof(Chunk);
constexpr size_t kCacheLine = 64;
constexpr size_t kLongestCopy = 176;

// The ICRC starts from all ones and covers eight 0xff bytes before the packet. That is the same as
// starting from zero with four, which leading zeros can then pad to whole chunks.
constexpr uint32_t kFromZero = 0xffffffff;
constexpr size_t kLeadingOnes = 4;

// One chunk that comes before the packet, and then the bits of the packet that count as ones.
using Mask = std::array<uint8_t, kLongestCopy + 2 * kChunkSize>;

constexpr Mask MaskWith(size_t ip_size, std::initializer_list<size_t> ip_bytes) {
  constexpr size_t kBthVariantByte = udp::kSize + 4;
  Mask mask{};
  for (size_t i = 1; i <= kLeadingOnes; ++i) mask[kChunkSize - i] = 0xff;
  for (const size_t at : ip_bytes) mask[kChunkSize + at] = 0xff;
  for (const size_t at : {udp::kChecksum, udp::kChecksum + 1, kBthVariantByte}) {
    mask[kChunkSize + ip_size + at] = 0xff;
  }
  return mask;
}

constexpr Mask kIpv4Mask =
    MaskWith(ipv4::kSize, {ipv4::kTos, ipv4::kTtl, ipv4::kChecksum, ipv4::kChecksum + 1});
constexpr Mask kIpv6Mask = [] {
  Mask mask = MaskWith(ipv6::kSize, {1, 2, 3, ipv6::kHopLimit});
  mask[kChunkSize] = 0x0f;  // The version stays.
  return mask;
}();

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

// The start of the packet, moved up behind `lead` zero bytes.
Chunk FirstChunk(const uint8_t* packet, size_t lead) {
  const unsigned __int128 moved = LoadRaw<unsigned __int128>(packet) << 1 << (8 * lead - 1);
  return Chunk{static_cast<uint64_t>(moved), static_cast<uint64_t>(moved >> 64)};
}

}  // namespace

uint32_t Icrc(Bytes packet) {
  // The rest of a long packet is read where it lies, from the first cache line past the masked
  // bytes. Drivers that align the payload thus give ISA-L whole lines, and no tail to fold singly.
  const bool is_v4 = packet[0] >> 4 == 4;
  const size_t masked = (is_v4 ? ipv4::kSize : ipv6::kSize) + udp::kSize + 8;
  const size_t to_line = -reinterpret_cast<uintptr_t>(packet.data() + masked) % kCacheLine;
  const size_t copied =
      (packet.size() <= kLongestCopy ? packet.size() : masked + to_line) & ~size_t{3};
  const size_t lead = kChunkSize - copied % kChunkSize;
  const uint8_t* mask = &(is_v4 ? kIpv4Mask : kIpv6Mask)[kChunkSize - lead];

  std::array<Chunk, kLongestCopy / kChunkSize + 1> copy;
  copy[0] = FirstChunk(packet.data(), lead) | LoadRaw<Chunk>(mask);
  for (size_t at = kChunkSize; at < lead + copied; at += kChunkSize) {
    copy[at / kChunkSize] = LoadRaw<Chunk>(&packet[at - lead]) | LoadRaw<Chunk>(mask + at);
  }
  const uint32_t icrc =
      ExtendIcrc(kFromZero, {reinterpret_cast<const uint8_t*>(copy.data()), lead + copied});
  return ExtendIcrc(icrc, packet.subspan(copied));
}

}  // namespace spraynic
