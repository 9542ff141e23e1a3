// The connections that a workload needs, and the bytes that cross them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "lib/workload/workload.h"

namespace spraynic::gen::flows {

// A flow goes as Writes-with-Immediate of at most this size.
inline constexpr uint32_t kChunkBytes = 64 << 10;

// One QP at each end carries all the flows from one host to another.
struct Pair {
  size_t buffer_bytes() const { return size_t{slots} * slot_bytes; }
  size_t SlotOffset(uint64_t chunk) const { return chunk % slots * slot_bytes; }

  uint32_t source;
  uint32_t destination;
  // The destination's buffers, used in rotation. As many chunks may be in flight.
  uint32_t slots = 0;
  uint32_t slot_bytes = 0;
};

// In order of source, and then of destination.
std::vector<Pair> PairsOf(const workload::Workload& workload);

// The hosts that send or receive, in order.
std::vector<uint32_t> HostsOf(std::span<const Pair> pairs);

// Every chunk is a window on one block of bytes, so that senders fill nothing. The window moves
// with the pair and the chunk, so that stale, misplaced and misdelivered data show as wrong bytes.
class Payload {
 public:
  explicit Payload(uint64_t seed);

  std::span<uint8_t> block() { return block_; }
  // For the pair's chunk number `chunk`. At least kChunkBytes follow.
  const uint8_t* Of(const Pair& pair, uint64_t chunk) const;

 private:
  std::vector<uint8_t> block_;
};

}  // namespace spraynic::gen::flows
