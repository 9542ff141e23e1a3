#include "lib/wire/frame.h"

namespace spraynic {

uint32_t TxFrame::envelope_size() const {
  const uint8_t* ip = &header[ip_offset];
  return ip_offset + (ip[0] >> 4 == 4 ? ipv4::kSize + PortHeaderSize(ip[ipv4::kProtocol])
                                      : ipv6::kSize + PortHeaderSize(ip[ipv6::kNextHeader]));
}

// Encrypting straight into another core's ring is slower than this extra copy, with or without
// prefetching, since the cipher's stores then wait for their lines.
void TxFrame::WriteSealed(uint8_t* out) const {
  alignas(64) std::array<uint8_t, kLongestHeaders + kMaxFrameSize> buffer;
  const uint32_t envelope = envelope_size();
  uint8_t* text = &buffer[kLongestHeaders];
  uint8_t* tss = text - Sealer::kHeaderSize;
  uint8_t* start = tss - envelope;
  std::memcpy(start, header.data(), envelope);
  sealer->Seal(start + ip_offset, tss, Bytes(header).first(header_size).subspan(envelope),
               {payload, payload_size}, text);
  std::memcpy(out, start, size());
}

void TxFrame::SealInto(uint8_t* storage) {
  WriteSealed(storage);
  const uint32_t clear_size = envelope_size() + Sealer::kHeaderSize;
  std::memcpy(header.data(), storage, clear_size);
  payload = storage + clear_size;
  payload_size = size() - clear_size;
  header_size = clear_size;
  trailer = TrailerKind::kNone;
}

}  // namespace spraynic
