// Frames as they pass between a NIC and its driver.
#pragma once

#include <array>
#include <cstdint>

#include "lib/base/bytes.h"
#include "lib/base/nanos.h"
#include "lib/wire/icrc.h"
#include "lib/wire/route.h"

namespace spraynic {

inline constexpr uint32_t kMaxPathMtu = 4096;
// Ethernet, SRv6 with an SRH, IPv6, UDP, the BTH and the longest extension come to 174 bytes.
inline constexpr uint32_t kLongestHeaders = 192;

constexpr uint32_t PadSize(uint32_t payload_size) { return -payload_size & 3; }

// An outgoing frame in two pieces: its headers, and a payload that is still in the program's
// memory. The driver joins them where the frame is going, so the payload is copied once.
struct TxFrame {
  // A payload this short is put with the headers, where it costs no copy or CRC call of its own.
  static constexpr size_t kMaxInlinePayload = 64;
  static constexpr size_t kMaxHeaderSize = kLongestHeaders + kMaxInlinePayload;

  uint32_t pad_size() const { return PadSize(payload_size); }
  uint32_t size() const { return header_size + payload_size + pad_size() + kIcrcSize; }

  uint32_t HeaderIcrc() const {
    return Icrc({&header[ip_offset], size_t{header_size} - ip_offset});
  }

  // It reads the payload where it lies, which is twice as fast as reading back the copy. A program
  // that changes those bytes meanwhile spoils the frame, so retransmissions carry a snapshot.
  uint32_t FinishIcrc(uint32_t header_icrc) const {
    static constexpr std::array<uint8_t, 3> kPad{};
    return ExtendIcrc(ExtendIcrc(header_icrc, {payload, payload_size}), {kPad.data(), pad_size()});
  }

  // Writes size() bytes: the headers, the payload, its padding and the ICRC.
  void WriteTo(uint8_t* out) const { WriteTo(out, HeaderIcrc()); }

  // HeaderIcrc is one long chain of multiplications, so a driver gains by starting it early.
  void WriteTo(uint8_t* out, uint32_t header_icrc) const {
    std::memcpy(out, header.data(), header_size);
    out += header_size;
    if (payload_size != 0) {
      std::memcpy(out, payload, payload_size);
      Store32(out + payload_size, 0);
    }
    StoreIcrc(out + payload_size + pad_size(), FinishIcrc(header_icrc));
  }

  // The MAC addresses are left for the driver. It may also rewrite what a switch would.
  alignas(64) std::array<uint8_t, kMaxHeaderSize> header;
  const uint8_t* payload;  // Valid until Driver::Transmit returns.
  uint32_t payload_size;
  uint16_t header_size;
  uint16_t ip_offset;  // Of the inner IP header, where the ICRC starts.
  NextHop next_hop;
  uint8_t port;
};

inline constexpr uint32_t kMaxFrameSize = kLongestHeaders + kMaxPathMtu + kIcrcSize;

struct RxFrame {
  Bytes bytes;
  // When the frame reached the port, if the driver knows, and otherwise when it was fetched.
  Nanos arrival = 0;
  uint8_t port = 0;
};

}  // namespace spraynic
