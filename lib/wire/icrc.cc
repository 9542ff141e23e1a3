#include "lib/wire/icrc.h"

#include <isa-l/crc.h>

#include <algorithm>
#include <array>

#include "lib/wire/ip.h"

namespace spraynic {
namespace {

// Stands for the local routing header of InfiniBand.
constexpr size_t kLeadingOnes = 8;
constexpr size_t kBthVariantByte = 4;
// Headers and a short payload fit, so that a small packet takes one call into ISA-L.
constexpr size_t kMaskedSize = 128;

}  // namespace

uint32_t Icrc(Bytes packet) {
  alignas(64) std::array<uint8_t, kMaskedSize> masked;
  const size_t copied = std::min(packet.size(), kMaskedSize - kLeadingOnes);
  std::memset(masked.data(), 0xff, kLeadingOnes);
  uint8_t* ip = masked.data() + kLeadingOnes;
  std::memcpy(ip, packet.data(), copied);

  uint8_t* udp_header = nullptr;
  if (packet[0] >> 4 == 4) {
    ip[ipv4::kTos] = 0xff;
    ip[ipv4::kTtl] = 0xff;
    Store16(ip + ipv4::kChecksum, 0xffff);
    udp_header = ip + ipv4::kSize;
  } else {
    Store32(ip, ipv6::FirstWord(0xff, 0xfffff));
    ip[ipv6::kHopLimit] = 0xff;
    udp_header = ip + ipv6::kSize;
  }
  Store16(udp_header + udp::kChecksum, 0xffff);
  udp_header[udp::kSize + kBthVariantByte] = 0xff;

  return ExtendIcrc(ExtendIcrc(0, {masked.data(), kLeadingOnes + copied}), packet.subspan(copied));
}

uint32_t ExtendIcrc(uint32_t icrc, Bytes more) {
  return more.empty() ? icrc : crc32_gzip_refl(icrc, more.data(), more.size());
}

}  // namespace spraynic
