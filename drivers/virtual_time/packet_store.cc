#include "drivers/virtual_time/packet_store.h"

#include <algorithm>
#include <cstring>

namespace spraynic {

// The packet that was freed last is the likeliest to be in cache.
PacketId PacketStore::Take() {
  if (!spare_.empty()) {
    const PacketId id = spare_.back();
    spare_.pop_back();
    return id;
  }
  if (count_ % kChunkSize == 0)
    chunks_.push_back(std::make_unique_for_overwrite<Packet[]>(kChunkSize));
  if (!blank_payloads_) whole_frames_.emplace_back();
  return count_++;
}

PacketId PacketStore::Add(TxFrame& frame) {
  const PacketId id = Take();
  Packet& packet = (*this)[id];
  packet.header_size = frame.header_size;
  packet.size = frame.size();
  packet.start = 0;
  packet.tail_size = frame.tail_size();
  packet.is_copy = packet.spoiled = false;
  if (blank_payloads_) {
    frame.payload = kBlankPayload.data();
    std::memcpy(packet.bytes.data(), frame.header.data(), frame.header_size);
    if (frame.has_crc()) {
      const uint64_t tail = frame.Tail(frame.HeaderCrc());
      std::memcpy(&packet.bytes[frame.header_size], &tail, packet.tail_size);
    }
  } else {
    whole_frames_[id].resize(frame.size());
    frame.WriteTo(whole_frames_[id].data());
  }
  return id;
}

PacketId PacketStore::Duplicate(PacketId id) {
  const PacketId copy = Take();
  (*this)[copy] = (*this)[id];
  if (!blank_payloads_) whole_frames_[copy] = whole_frames_[id];
  return copy;
}

std::span<uint8_t> PacketStore::Assemble(PacketId id, size_t bench) {
  const Packet& packet = (*this)[id];
  uint8_t* const headers = BytesOf(id) + packet.start;
  // A trimmed frame has not even a tail.
  const int payload_size = packet.size - packet.header_size - packet.tail_size;
  if (!blank_payloads_ || payload_size <= 0) return {headers, packet.size};

  while (bench >= benches_.size()) benches_.push_back(std::make_unique<Bench>());
  auto& [bytes, soiled] = *benches_[bench];
  std::ranges::fill(soiled, 0);
  uint8_t* const payload = &bytes[Bench::kPayloadOffset];
  uint8_t* const tail = payload + payload_size;
  std::memcpy(payload - packet.header_size, headers, packet.header_size);
  std::memcpy(tail, headers + packet.header_size, packet.tail_size);
  soiled = {packet.spoiled ? payload : tail, tail + packet.tail_size};
  return {payload - packet.header_size, packet.size};
}

}  // namespace spraynic
