// The frames that are on their way through a virtual network.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "lib/fabric/frame_view.h"
#include "lib/wire/frame.h"

namespace spraynic {

using PacketId = uint32_t;

// All that a switch reads of a frame with uSIDs is in the first cache line.
struct alignas(64) Packet {
  uint16_t header_size;
  uint16_t size;
  uint8_t start;      // Of the frame in its bytes. It moves when a switch removes a header.
  uint8_t tail_size;  // Of the padding and CRC.
  uint8_t port;       // By which it reaches its host.
  bool is_copy : 1;   // Of a multicast frame.
  bool spoiled : 1;   // A bit is to be flipped when it is read.
  // If payloads are blank, the headers and then the tail.
  std::array<uint8_t, TxFrame::kMaxHeaderSize + 2 * kIcrcSize> bytes;
  uint32_t copy_for;  // The host that such a copy is for.
  uint32_t uplink;    // The queue of the host's link, if it may be paused.
};

class PacketStore {
 public:
  // See DriverInfo::blank_payloads. The CRC is then that of the headers and a payload of zeros.
  explicit PacketStore(bool blank_payloads) : blank_payloads_(blank_payloads) {}

  Packet& operator[](PacketId id) { return chunks_[id / kChunkSize][id % kChunkSize]; }

  PacketId Add(TxFrame& frame);
  PacketId Duplicate(PacketId id);
  void Remove(PacketId id) { spare_.push_back(id); }

  // For switches. What they do to the view lasts only if it is given to Update.
  FrameView ViewOf(PacketId id) {
    Packet& packet = (*this)[id];
    return {BytesOf(id) + packet.start, packet.header_size, packet.size};
  }
  void Update(PacketId id, const FrameView& view) {
    Packet& packet = (*this)[id];
    packet.start = view.bytes - BytesOf(id);
    packet.header_size = view.header_size;
    packet.size = view.size;
  }

  // The frame in one piece. One with a blank payload is put together on bench number `bench`, and
  // lasts until that is used again.
  std::span<uint8_t> Assemble(PacketId id, size_t bench);

 private:
  static constexpr uint32_t kChunkSize = 1 << 12;

  struct Bench {
    static constexpr size_t kPayloadOffset = TxFrame::kMaxHeaderSize;

    alignas(64) std::array<uint8_t, kPayloadOffset + kMaxPathMtu + 2 * kIcrcSize> bytes{};
    std::span<uint8_t> soiled;  // What may not be zeros, from the payload on.
  };

  uint8_t* BytesOf(PacketId id) {
    return blank_payloads_ ? (*this)[id].bytes.data() : whole_frames_[id].data();
  }
  PacketId Take();

  const bool blank_payloads_;
  std::vector<std::unique_ptr<Packet[]>> chunks_;
  PacketId count_ = 0;
  std::vector<PacketId> spare_;
  std::vector<std::vector<uint8_t>> whole_frames_;  // Unless payloads are blank.
  std::vector<std::unique_ptr<Bench>> benches_;
};

}  // namespace spraynic
