// A queue of frames from one process to one other, in shared memory.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

#include "drivers/local/shared_file.h"
#include "lib/base/nanos.h"
#include "lib/wire/frame.h"

namespace spraynic {

inline constexpr uint32_t kRingBytes = 512 << 10;  // A power of two.

// All zeros is an empty ring. Positions and indices run freely and wrap at 2^32.
struct Ring {
  static constexpr uint32_t kLine = 64;
  static constexpr uint32_t kMinRecord = 2 * kLine;
  static constexpr uint32_t kMaxRecord = kMaxFrameSize + 2 * kLine;
  static constexpr uint32_t kEntryCount = kRingBytes / kMinRecord;

  // Entries lie apart from the frames, so that the reader can start to fetch a whole burst at once
  // instead of finding each frame through a cache miss on the one before.
  struct Entry {
    // Where the next record starts. Records fill whole cache lines.
    uint32_t end() const {
      return (position + std::max<uint32_t>(size, kLine + 1) + kLine - 1) & -kLine;
    }

    Nanos arrival;
    uint32_t position;
    uint16_t size;
    uint8_t port;
    bool delayed;  // Whether the reader must keep it until `arrival`.
  };

  uint8_t* At(uint32_t position) { return &records[position % kRingBytes]; }

  // Two lines each, because processors fetch lines in pairs.
  alignas(2 * kLine) std::atomic<uint32_t> published_entries;
  alignas(2 * kLine) std::atomic<uint32_t> released_position;
  alignas(2 * kLine) std::array<Entry, kEntryCount> entries;
  // The last record runs on past the end, so that no frame is split.
  std::array<uint8_t, kRingBytes + kMaxRecord> records;
};

class RingWriter {
 public:
  explicit RingWriter(Mapping mapping) : mapping_(std::move(mapping)) {}

  // Looks at the reader's position only if fewer than `wanted` bytes are known to be free.
  uint32_t FreeBytes(uint32_t wanted) {
    if (known_free() < wanted) released_ = ring().released_position.load(std::memory_order_acquire);
    return known_free();
  }
  uint32_t released_position() const { return released_; }

  // Where to write a frame so that its byte `aligned_byte` starts a cache line; null if the ring is
  // full. This sets the entry's position.
  uint8_t* Append(Ring::Entry entry, uint32_t aligned_byte) {
    entry.position = position_ + (-aligned_byte % Ring::kLine);
    const uint32_t length = entry.end() - position_;
    if (FreeBytes(length) < length) [[unlikely]]
      return nullptr;
    position_ += length;
    ring().entries[appended_++ % Ring::kEntryCount] = entry;
    return ring().At(entry.position);
  }

  void Publish() { ring().published_entries.store(appended_, std::memory_order_release); }

 private:
  Ring& ring() const { return *reinterpret_cast<Ring*>(mapping_.get()); }
  uint32_t known_free() const { return kRingBytes - (position_ - released_); }

  Mapping mapping_;
  uint32_t appended_ = 0;
  uint32_t position_ = 0;
  uint32_t released_ = 0;
};

class RingReader {
 public:
  explicit RingReader(Mapping mapping) : mapping_(std::move(mapping)) {}

  // Looks at the writer's index only if fewer than `wanted` frames are known to be there.
  uint32_t Available(uint32_t wanted = 1) {
    if (published_ - taken_ < wanted)
      published_ = ring().published_entries.load(std::memory_order_acquire);
    return published_ - taken_;
  }

  // One of those available. It and its bytes are valid until Release.
  const Ring::Entry& Take() {
    const Ring::Entry& entry = ring().entries[taken_++ % Ring::kEntryCount];
    position_ = entry.end();
    return entry;
  }
  Bytes BytesOf(const Ring::Entry& entry) const { return {ring().At(entry.position), entry.size}; }

  void Release() {
    if (std::exchange(released_, position_) == position_) return;
    ring().released_position.store(position_, std::memory_order_release);
  }

 private:
  Ring& ring() const { return *reinterpret_cast<Ring*>(mapping_.get()); }

  Mapping mapping_;
  uint32_t published_ = 0;
  uint32_t taken_ = 0;
  uint32_t position_ = 0;
  uint32_t released_ = 0;
};

}  // namespace spraynic
