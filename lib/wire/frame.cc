#include "lib/wire/frame.h"

namespace spraynic {

uint32_t TxFrame::envelope_size() const {
  const uint8_t* ip = &header[ip_offset];
  return ip_offset + (IpVersionOf(ip) == 4 ? ipv4::kSize + PortHeaderSize(ip[ipv4::kProtocol])
                                           : ipv6::kSize + PortHeaderSize(ip[ipv6::kNextHeader]));
}

[[gnu::flatten]] void TxFrame::HeaderCrcs(std::span<const TxFrame> frames, uint32_t* crcs) {
  const TxFrame& first = frames.front();
  if (first.trailer == TrailerKind::kIcrc) {
    return IcrcOfEach(Bytes(first.header).first(first.header_size).subspan(first.ip_offset),
                      sizeof first, {crcs, frames.size()});
  }
  if (first.trailer != TrailerKind::kCrc32c || !__builtin_cpu_supports("sse4.2")) {
    for (const TxFrame& frame : frames) *crcs++ = frame.HeaderCrc();
    return;
  }
  const size_t ip_offset = first.ip_offset, size = first.header_size;
  for (const TxFrame& frame : frames) {
    const uint8_t* start = SourceAddressIn(&frame.header[ip_offset]);
    *crcs++ = ExtendCrc32cByWords(kCrc32cStart, {start, frame.header.data() + size});
  }
}

void TxFrame::WriteAll(std::span<const TxFrame> frames, const uint32_t* header_crcs,
                       uint8_t* const* outs) {
  const TxFrame& first = frames.front();
  const size_t header_size = first.header_size, payload_size = first.payload_size;
  const size_t pad_size = first.pad_size();
  const bool has_crc = first.has_crc();
  if (first.sealed()) {
    for (const TxFrame& frame : frames) frame.WriteSealed(*outs++);
  } else if (payload_size == 0 && has_crc) {
    for (const TxFrame& frame : frames) {
      uint8_t* out = *outs++;
      StoreRaw<uint32_t>(out + header_size, frame.TailOf(*header_crcs++, {}));
      std::memcpy(out, frame.header.data(), header_size);
    }
  } else if (first.CopiesForFree()) {
    for (const TxFrame& frame : frames) {
      uint8_t* out = *outs++;
      std::memcpy(out, frame.header.data(), header_size);
      out += header_size;
      StoreRaw(out + payload_size, frame.TailWithCopy(*header_crcs++, out, /*streams=*/false));
    }
  } else {
    // This order is the quickest: see "What the hot path depends on" in docs/architecture.md.
    for (const TxFrame& frame : frames) {
      uint8_t* out = *outs++;
      const uint64_t tail = has_crc ? frame.Tail(*header_crcs++) : 0;
      if (payload_size != 0) std::memcpy(out + header_size, frame.payload, payload_size);
      std::memcpy(out, frame.header.data(), header_size);
      if (!has_crc) continue;
      out += header_size + payload_size;
      StoreRaw<uint32_t>(out, tail);
      StoreRaw<uint32_t>(out + pad_size, tail >> 8 * pad_size);
    }
  }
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
               payload_bytes(), text);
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
