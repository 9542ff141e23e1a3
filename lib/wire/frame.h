// Frames as they pass between a NIC and its driver.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "lib/base/bytes.h"
#include "lib/base/nanos.h"
#include "lib/wire/crc32c.h"
#include "lib/wire/icrc.h"
#include "lib/wire/route.h"

namespace spraynic {

inline constexpr uint32_t kMaxPathMtu = 4096;
// Ethernet, SRv6 with an SRH, IPv6, UDP and the headers of a UET atomic come to 190 bytes.
inline constexpr uint32_t kLongestHeaders = 192;

inline constexpr std::array<uint8_t, kMaxPathMtu> kBlankPayload{};

// UET's encryption.
class Sealer {
 public:
  static constexpr uint32_t kHeaderSize = 16, kTagSize = 16;

  virtual ~Sealer() = default;

  // Writes the TSS header, with a new nonce, at `tss`, which ends an envelope whose inner IP header
  // is at `ip`. Then writes `headers` and `payload`, encrypted, and the tag to `out`.
  virtual void Seal(const uint8_t* ip, uint8_t* tss, Bytes headers, Bytes payload,
                    uint8_t* out) = 0;
};
inline constexpr uint32_t kLongestProtection = Sealer::kHeaderSize + Sealer::kTagSize;

// What ends a frame: the padding and ICRC of MRC and RoCEv2, UET's CRC or its tag, or nothing.
// Each value is the most that it adds to a frame.
enum class TrailerKind : uint8_t {
  kIcrc = kIcrcSize + 3,
  kCrc32c = kCrc32cSize,
  kTag = kLongestProtection,
  kNone = 0,
};

constexpr uint32_t PadSize(uint32_t payload_size) { return -payload_size & 3; }

// An outgoing frame in two pieces: its headers, and a payload that is still in the program's
// memory. The driver joins them where the frame is going, so the payload is copied once. A sealed
// frame is encrypted on the way, and until then both pieces are in the clear.
struct TxFrame {
  // A payload this short is put with the headers, where it costs no copy or CRC call of its own.
  static constexpr size_t kMaxInlinePayload = 64;
  static constexpr size_t kMaxHeaderSize = kLongestHeaders + kMaxInlinePayload;

  Bytes payload_bytes() const { return {payload, payload_size}; }
  uint32_t pad_size() const { return PadSize(payload_size) & static_cast<uint32_t>(trailer); }
  bool sealed() const { return trailer == TrailerKind::kTag; }
  bool has_crc() const { return trailer == TrailerKind::kIcrc || trailer == TrailerKind::kCrc32c; }
  // Of what follows the payload, and of a sealed frame's TSS header.
  uint32_t tail_size() const { return static_cast<uint32_t>(trailer) & (-payload_size | ~3U); }
  // Of what comes before the transport's headers.
  uint32_t envelope_size() const;
  uint32_t size() const { return header_size + payload_size + tail_size(); }

  uint32_t HeaderCrc() const {
    const uint8_t* ip = &header[ip_offset];
    const uint8_t* end = header.data() + header_size;
    if (trailer == TrailerKind::kIcrc) return Icrc({ip, end});
    return has_crc() ? ExtendCrc32c(kCrc32cStart, {SourceAddressIn(ip), end}) : 0;
  }

  // Whether it goes to the same next hop, with parts of the same sizes.
  bool HasShapeOf(const TxFrame& other) const {
    constexpr size_t kSize = offsetof(TxFrame, port) - offsetof(TxFrame, payload_size);
    return std::memcmp(&payload_size, &other.payload_size, kSize) == 0 && trailer == other.trailer;
  }
  // The HeaderCrc of each of some frames that have one shape.
  static void HeaderCrcs(std::span<const TxFrame> frames, uint32_t* crcs);

  // If has_crc(): the padding and the CRC, as the first tail_size() bytes in memory. It reads the
  // payload where it lies, which is twice as fast as reading back the copy. A program that changes
  // those bytes meanwhile spoils the frame, so retransmissions carry a snapshot.
  uint64_t Tail(uint32_t header_crc) const { return TailOf(header_crc, payload_bytes()); }
  uint64_t TailOf(uint32_t header_crc, Bytes data) const {
    if (trailer == TrailerKind::kCrc32c) return htobe32(~ExtendCrc32c(header_crc, data, lead));
    static constexpr std::array<uint8_t, 3> kPad{};
    const uint32_t pad = PadSize(data.size());
    return uint64_t{ExtendIcrc(ExtendIcrc(header_crc, data, lead), {kPad.data(), pad})} << 8 * pad;
  }

  // Whether TailWithCopy may be used.
  bool CopiesForFree() const { return has_crc() && SideCopy::IsFree(payload_size); }
  // The Tail, and a copy of the payload. `streams` is SideCopy's.
  uint32_t TailWithCopy(uint32_t header_crc, uint8_t* to, bool streams) const {
    const SideCopy copy{to, payload_bytes(), lead, streams};
    return trailer == TrailerKind::kCrc32c ? htobe32(~PayloadCrc32c(header_crc, copy.from, copy))
                                           : ~PayloadCrc32(~header_crc, copy.from, copy);
  }

  // Copies no more of the header than is in use.
  void CopyFrom(const TxFrame& original) {
    constexpr size_t kFields = offsetof(TxFrame, sealer) + sizeof(void*) - kMaxHeaderSize;
    std::memcpy(static_cast<void*>(&payload), static_cast<const void*>(&original.payload), kFields);
    std::memcpy(header.data(), original.header.data(), original.header_size);
  }

  // Writes size() bytes.
  void WriteTo(uint8_t* out) const { WriteTo(out, HeaderCrc()); }

  // HeaderCrc is one long chain of multiplications, so a driver gains by starting it early.
  void WriteTo(uint8_t* out, uint32_t header_crc) const { WriteAll({this, 1}, &header_crc, &out); }
  // The same for some frames that have one shape.
  static void WriteAll(std::span<const TxFrame> frames, const uint32_t* header_crcs,
                       uint8_t* const* outs);

  // Each copy has a nonce of its own.
  void WriteSealed(uint8_t* out) const;
  // Encrypts it now, so that all copies are the same. It then points into `storage`.
  void SealInto(uint8_t* storage);

  // The MAC addresses are left for the driver. It may also rewrite what a switch would.
  alignas(64) std::array<uint8_t, kMaxHeaderSize> header;
  const uint8_t* payload;  // Valid until Driver::Transmit returns.
  uint32_t payload_size;
  uint16_t header_size;
  uint16_t ip_offset;  // Of the inner IP header, which the CRC covers.
  NextHop next_hop;
  uint8_t port;
  TrailerKind trailer = TrailerKind::kIcrc;
  Sealer* sealer;      // Of a sealed frame.
  ptrdiff_t lead = 0;  // From its payload to one that will soon be sent: see payload_crc.h.
};

inline constexpr uint32_t kMaxFrameSize = kLongestHeaders + kMaxPathMtu + kLongestProtection;

struct RxFrame {
  Bytes bytes;
  // When the frame reached the port, if the driver knows, and otherwise when it was fetched.
  Nanos arrival = 0;
  uint8_t port = 0;
};

}  // namespace spraynic
